"""A search strategy of a user's own, chosen by its dotted path."""

import json
import re

import pytest

from harvest import Campaign
from harvest.plugins import Decision, InputError, Prediction, Proposal, Workload
from support.campaigns import harvest, make_campaign
from support.version1 import EDITS

pytestmark = pytest.mark.slow


class BestOfN:
    """Makes N independent patches of the seed, and picks the one that scores best on validation."""

    gated = False

    def __init__(self, settings):
        self.samples, self.repeats = settings.options["samples"], settings.repeats

    def step(self, steps):
        history = steps.history()
        if len(history.attempts) >= self.samples and not history.undecided:
            return "sampled"
        brief = steps.diagnose(history.campaign.seed, round=1)
        if (plan := steps.plan(brief)) is None:
            return "no_ideas"
        if patch := steps.patch(brief, plan):
            gain = steps.score(patch.harness, "validation") - steps.score(plan.base, "validation")
            decision = Decision(
                attempt=plan.attempt,
                decision="promote" if gain > 0 else "reject",
                reason=f"Validation changed by {gain:+.0%}.",
                charged=True,
                rollouts=len(steps.tasks.validation),
                validation_change=gain,
            )
            steps.record(decision)
        return None

    def best(self, history):
        best = max(history.promotions, key=lambda attempt: attempt.decision.validation_change, default=None)
        return best.patch.harness if best else history.campaign.seed

    def estimate(self, search_tasks, validation_tasks, history):
        made = sum(bool(attempt.decision) for attempt in history.attempts) if history else 0
        baseline = search_tasks * self.repeats + validation_tasks
        return Workload(baseline, attempt_rollouts=validation_tasks, attempts=self.samples - made)


class ThreeEdits:
    """An Engineer whose edits stop repeated actions always, then for one validation task, then never."""

    CONDITIONS = ("True", "'amber' in instruction", "False")

    def plan(self, brief, folder):
        prediction = Prediction(id="P1", statement="Fewer repeats.", tasks=(brief.view.tasks[0].card.id,))
        change = self.CONDITIONS[len(brief.attempts)]
        return Proposal(
            title="Remember", modes=(), mechanism="M", change=change, locations=(), predictions=(prediction,)
        )

    def patch(self, brief, plan, folder, failure):
        source = (folder / "agent.py").read_text()
        for old, new in EDITS["Remember actions"]:
            source = source.replace(
                old, new.replace("not in self.done", f"not in self.done * ({plan.change})")
            )
        (folder / "agent.py").write_text(source)
        (folder / "HARNESS.md").write_text(plan.change)


class NamesNoHarness(BestOfN):
    def best(self, history):
        return "the good one"


class AllInOneStep(BestOfN):
    def step(self, steps):
        while (reason := super().step(steps)) is None:
            pass
        return reason


class NeverDecides(BestOfN):
    def step(self, steps):
        steps.plan(steps.diagnose(steps.history().campaign.seed, round=1))


class GatesTwoPatchesOfTheSeed(BestOfN):
    gated = True

    def step(self, steps):
        if len((history := steps.history()).attempts) == 2:
            return "done"
        brief = steps.diagnose(history.campaign.seed, round=1)
        if (plan := steps.plan(brief)) is None:
            return "no_ideas"
        if patch := steps.patch(brief, plan):
            assert steps.gate(plan, patch) == steps.gate(plan, patch)
        return None


def campaign_with(folder, strategy="BestOfN", **settings):
    search = {"strategy": f"{__name__}.{strategy}", "options.samples": 3}
    return Campaign(make_campaign(folder, search=search, **settings))


def dry_run(folder):
    estimate = json.loads(harvest(folder, "run", "--dry-run", "--json").stdout)
    return estimate["baseline_rollouts"], estimate["attempt_rollouts"], estimate["most_attempts"]


@pytest.mark.heavy
def test_status_dry_run_and_report_are_right_for_it(tmp_path):
    campaign = campaign_with(tmp_path, budget={"rollouts": 21}, roles={"engineer": f"{__name__}.ThreeEdits"})
    assert dry_run(tmp_path) == (12, 4, 3)

    # The cap stops it in its third attempt. The second was promoted last, and the first is better.
    paused = campaign.run()
    first, second, _ = (row["harness"] for row in campaign.sql("FROM attempts ORDER BY attempt"))
    changes = [(attempt.decision, attempt.validation_change) for attempt in paused.attempts]
    assert changes == [("promote", 0.75), ("promote", 0.25), (None, None)]
    assert (paused.stop_reason, paused.harness) == ("budget", first) and first != second
    assert dry_run(tmp_path) == (0, 4, 1)

    settings = tmp_path / "harvest.toml"
    settings.write_text(settings.read_text().replace("rollouts = 21", ""))
    finished = campaign.run()
    assert (finished.stop_reason, finished.harness, finished.rollouts) == ("sampled", first, 12 + 4 * 3)
    assert "stopped, as its strategy ended it (sampled)" in harvest(tmp_path, "status").stdout

    campaign.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "1 change promoted, not yet tested" in page and f"→ <code>{first[:8]}</code>" in page
    assert re.findall(r'class="badge[^>]*>(\w+)', page) == ["selected", "promoted", "rejected"] * 2
    assert campaign.test().gain == 0.75


@pytest.mark.heavy
def test_the_best_harness_is_recorded_when_a_cap_ends_a_step(tmp_path):
    roles = {"engineer": f"{__name__}.ThreeEdits"}
    campaign = campaign_with(tmp_path, "AllInOneStep", budget={"rollouts": 21}, roles=roles)
    assert campaign.run().harness == campaign.sql("FROM attempts WHERE attempt = 1")[0]["harness"]


def test_the_engineer_does_not_repeat_a_promoted_patch_on_the_same_harness(tmp_path):
    first, *others = campaign_with(tmp_path, "GatesTwoPatchesOfTheSeed").run().attempts
    assert first.decision == "promote" and first.title not in [attempt.title for attempt in others]


def test_a_step_that_makes_no_progress_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"NeverDecides\.step recorded nothing"):
        campaign_with(tmp_path, "NeverDecides").run()


@pytest.mark.parametrize(
    ("strategy", "message"),
    [("NamesNoHarness", "no harness of this campaign"), ("Missing", "Cannot load the search strategy")],
)
def test_a_faulty_strategy_is_named_before_any_rollout(tmp_path, strategy, message):
    with pytest.raises(InputError, match=message):
        campaign_with(tmp_path, strategy).run()
    assert Campaign(tmp_path).status().rollouts == 0
