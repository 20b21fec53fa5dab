"""Whole campaigns on a paid backbone."""

import pytest
from click.testing import CliRunner

from harvest import Campaign
from harvest.campaign.estimate import estimate_cost, estimate_text
from harvest.campaign.frozen_config import read_config_with_gate
from harvest.campaign.search import search
from harvest.campaign.status import open_ledger, read_spending, spending_text
from harvest.cli import cli
from harvest.config import read_config
from harvest.errors import BudgetError, InputError, OutageError
from harvest.report import write_report
from ledger.records import Fault, Rollout, Stop
from support import services
from support.campaigns import configure, make_campaign, session
from support.services import KEY, Fails, Says

service = services.service
SWALLOWS_ERRORS = """
import os, urllib.request

class Agent:
    def reset(self): pass

    def predict(self, instruction, obs):
        said = ""
        for _ in range(2):
            request = urllib.request.Request(
                os.environ["OPENAI_BASE_URL"] + "/chat/completions",
                b'{"messages": [{"role": "user", "content": "?"}]}',
                {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
            )
            try:
                said += urllib.request.urlopen(request, timeout=float(PATIENCE)).read().decode()
            except OSError as error:
                said += str(error)
        return said, ["DONE"]
"""
PAID = {  # $0.10 a call, and so $0.20 a rollout
    "backbone": {"model": "openai:m", "max_tokens": 100},
    "prices": {'"openai:m".input': 0, '"openai:m".output': 1000},
}


def run(folder, **budget):
    configure(folder, **PAID, budget=budget)
    with session(folder) as opened:
        return search(opened, opened.open_roles())


@pytest.mark.slow
def test_each_cap_is_a_clean_stop_and_spoiled_episodes_count(tmp_path, service):
    make_campaign(tmp_path, SWALLOWS_ERRORS.replace("PATIENCE", "600"))
    service.script, service.usual = [Says(), Fails(403, f"Not {KEY}")], Says(f"Hello {KEY}")
    with pytest.raises(BudgetError, match="3 rollouts"):
        run(tmp_path, rollouts=3)
    with pytest.raises(BudgetError, match=r"\$0.80 of \$0.85"):
        run(tmp_path, dollars=0.85)
    with open_ledger(tmp_path) as reader:
        assert [reader.count(kind) for kind in (Rollout, Fault, Stop)] == [3, 1, 0]
        assert {rollout.usage.calls for rollout in reader.read(Rollout)} == {2}
        spending = read_spending(reader, 1)
    assert (spending.dollars, spending.cap_reached) == (pytest.approx(0.8), "dollars")
    assert "backbone (openai:m): 8 calls" in spending_text(spending)
    assert "buys 0 of the 4 attempts" in estimate_text(estimate_cost(tmp_path))
    with pytest.raises(BudgetError, match="hours"):
        run(tmp_path, hours=spending.hours)

    assert run(tmp_path, dollars=100).stop
    with open_ledger(tmp_path) as reader:
        spending = read_spending(reader, 1)
        assert spending.dollars == pytest.approx(0.2 * reader.count(Rollout) + 0.2)
        assert spending.cap_reached is None
        write_report(reader, tmp_path / "state", tmp_path / "report.html")
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_harness_that_swallows_its_own_time_out_is_not_scored_for_a_hung_provider(tmp_path, service):
    make_campaign(
        tmp_path,
        SWALLOWS_ERRORS.replace("PATIENCE", "0.05"),
        **PAID,
        models={'"openai:m".timeout_seconds': 0.1},
    )
    service.usual = "hang"
    with pytest.raises(OutageError, match="no answer"), session(tmp_path) as opened:
        opened.runs(opened.campaign.seed, opened.tasks.search[:1], "search", "")
    with open_ledger(tmp_path) as reader:
        assert reader.count(Rollout) == 0


def test_a_dry_run_says_what_is_known_and_touches_nothing(tmp_path):
    make_campaign(tmp_path, **PAID, budget={"rollouts": 70, "dollars": 9})
    estimate = estimate_cost(tmp_path)
    assert (estimate.baseline_rollouts, estimate.attempt_rollouts, estimate.test_rollouts) == (16, 16, 16)
    assert estimate.attempts_bought == {"rollouts": 2, "dollars": None}
    assert not (tmp_path / "state").exists()
    configure(tmp_path, backbone=PAID["backbone"], budget={"dollars": 9})
    with pytest.raises(InputError, match="cannot be enforced"):
        estimate_cost(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "gate", "expected"),
    [
        ({}, None, (16, 16, 4)),
        ({"gate": "staged"}, None, (12, 16, 4)),
        ({}, "staged", (12, 16, 4)),
        ({"strategy": "population", "children": 2, "rerun_every": 0}, None, (12, 12, 2)),
    ],
)
def test_a_dry_run_has_the_baseline_and_attempts_of_the_strategy_and_gate(tmp_path, settings, gate, expected):
    estimate = estimate_cost(make_campaign(tmp_path, search=settings), gate=gate)
    assert (estimate.baseline_rollouts, estimate.attempt_rollouts, estimate.most_attempts) == expected
    with session(tmp_path, config=read_config_with_gate(tmp_path, gate)) as opened:
        opened.baselines.run_both_splits(opened.campaign.seed)
        assert opened.ledger.count(Rollout) == estimate.baseline_rollouts
    assert estimate_cost(tmp_path).baseline_rollouts == 0


def test_a_dry_run_does_not_take_a_command_engineer_for_free(tmp_path):
    estimate = estimate_cost(make_campaign(tmp_path, roles={"engineer": "command:my-agent --fix"}))
    assert estimate.role_dollars_per_attempt is None
    assert "command: cost unknown" in estimate_text(estimate)


@pytest.mark.parametrize(("key", "role"), [(KEY, "anthropic:claude-sonnet-5"), ("", "builtin")])
def test_init_uses_the_papers_model_if_there_is_a_key(tmp_path, key, role):
    CliRunner().invoke(cli, ["init", str(tmp_path), "--quick"], env={"ANTHROPIC_API_KEY": key})
    config = read_config(tmp_path)
    assert {config.roles.analyst, config.roles.clusterer, config.roles.engineer, config.roles.validator} == {
        role
    }
    assert estimate_cost(tmp_path).caps.dollars == 25
    assert KEY not in (tmp_path / "harvest.toml").read_text()


@pytest.mark.parametrize("name", ["key_variable", "api_key"])
def test_a_key_pasted_into_the_settings_is_refused_and_not_shown(tmp_path, name):
    configure(tmp_path, models={f'"openai:m".{name}': KEY})
    with pytest.raises(InputError, match="environment variable") as raised:
        read_config(tmp_path)
    assert KEY not in str(raised.value)


@pytest.mark.slow
def test_a_new_campaign_after_a_cap_has_a_budget_of_its_own(tmp_path):
    campaign = Campaign(make_campaign(tmp_path, budget={"rollouts": 2}))
    first, second = campaign.run(), campaign.run(new=True)
    assert [(each.campaign, each.rollouts) for each in (first, second)] == [(1, 2), (2, 2)]


def test_a_first_dry_run_prices_the_roles_and_warns_of_a_cap_that_they_alone_would_pass(tmp_path):
    roles = dict.fromkeys(("analyst", "engineer"), "anthropic:claude-sonnet-5")
    estimate = estimate_cost(make_campaign(tmp_path, **PAID, roles=roles, budget={"dollars": 0.1}))
    first, later, attempt = (work.dollars for _, work in estimate.roles)
    assert first > 0 and attempt > 0
    assert estimate.roles_at_most.dollars == pytest.approx(first + later + 4 * attempt)
    assert estimate.branch_rollouts == 60 and "the cap may end the search" in estimate_text(estimate)
