import gc
import io
import json
import shutil
import types
from dataclasses import replace
from pathlib import Path

import pytest

from harvest import Campaign
from harvest.campaign.sealed import run_sealed_test
from harvest.campaign.search import search
from harvest.campaign.session import open_session
from harvest.campaign.steps import SearchSteps
from harvest.config import RoleSettings
from harvest.errors import InputError
from harvest.progress import Progress
from harvest.roles import open_roles
from ledger.reader import open_snapshot
from ledger.records import Rollout, SealOpening
from splits import Sizes, Split, Suite, open_seal, read_split, stratified_split, write_split
from support.campaigns import RANKER, configure, make_campaign, session

pytestmark = pytest.mark.slow

BUILTIN = open_roles(RoleSettings())


class Spy:
    """Passes calls on to a role, and keeps what the role was given."""

    def __init__(self, role, given):
        self.role, self.given = role, given

    def __getattr__(self, name):
        method = getattr(self.role, name)

        def call(*arguments):
            self.given.append((name, arguments))
            return method(*arguments)

        return call


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, given = make_campaign(tmp_path_factory.mktemp("campaign")), []
    with session(folder) as opened:
        history = search(
            opened, replace(BUILTIN, **{n: Spy(role, given) for n, role in vars(BUILTIN).items()})
        )
        result = run_sealed_test(opened)
    return types.SimpleNamespace(folder=folder, history=history, result=result, given=given)


def rows(folder, sql):
    with open_snapshot(folder / "state") as reader:
        return list(reader.query(sql).rows)


def test_a_campaign_diagnoses_patches_promotes_and_proves_the_gain(finished):
    assert [(r.search, r.validation) for r in finished.history.rounds] == [(0.25, 0.25), (1, 1)]
    assert [(a.plan.remedy, a.promoted) for a in finished.history.attempts] == [("untried_first", True)]
    assert finished.history.stop.reason == "no_ideas"
    assert (finished.result.seed, finished.result.selected, finished.result.gain) == (0.25, 1, 0.75)


def test_a_mode_keeps_its_identity_so_that_its_shrinking_can_be_queried(finished):
    (sizes,) = rows(finished.folder, "SELECT list(tasks ORDER BY round) FROM modes GROUP BY id")
    assert sizes == ([3, 0],)


def test_the_plan_precedes_the_patch_and_the_patch_its_rollouts(finished):
    sql = """SELECT planned_at < frozen_at, frozen_at < min(r.recorded_at), contains(diff, 'untried_first')
             FROM attempts JOIN rollouts r USING (harness) GROUP BY planned_at, frozen_at, diff"""
    assert rows(finished.folder, sql) == [(True, True, True)]
    assert rows(finished.folder, "SELECT supported, refuted FROM predictions") == [(3, 0)]


def test_every_view_answers(finished):
    assert rows(finished.folder, "SELECT standing, selected FROM harnesses ORDER BY round") == [
        ("seed", False),
        ("promoted", True),
    ]
    assert rows(finished.folder, "SELECT sum(rollouts), sum(dollars) FROM costs") == [(48, None)]  # unpriced
    assert rows(finished.folder, "SELECT count(*), count(mode) FROM findings") == [(6, 6)]


def test_the_users_harness_is_never_written_to(finished):
    def content(folder):
        files = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        return {path.relative_to(folder): path.read_bytes() for path in files}

    assert content(finished.folder / "harness") == content(RANKER)


def reachable(roots):
    seen, stack = {}, list(roots)
    while stack:
        thing = stack.pop()
        if id(thing) not in seen and not isinstance(thing, type):
            seen[id(thing)] = thing
            stack += [] if isinstance(thing, Path) else gc.get_referents(thing)
    return list(seen.values())


def test_no_role_can_reach_a_validation_or_test_trajectory(finished):
    split = read_split(finished.folder / "split")
    hidden = {task for _, task in [*split.validation, *open_seal(finished.folder / "split")]}
    hidden |= {name for (name,) in rows(finished.folder, "SELECT id FROM rollouts WHERE split != 'search'")}
    assert {name for name, _ in finished.given} == {"analyse", "cluster", "plan", "patch", "assess"}

    things = reachable(arguments for _, arguments in finished.given)
    text = " ".join(str(thing) for thing in things if isinstance(thing, str | Path))
    assert all(task in text for _, task in split.search)
    assert not [name for name in hidden if name in text]
    assert not [
        path for path in (finished.folder / "state/rollouts/search").rglob("*") if path.name in hidden
    ]
    # Nor is there a handle that could fetch one: no function, module, ledger or session.
    assert not [thing for thing in things if callable(thing) or isinstance(thing, types.ModuleType)]
    homes = {type(thing).__module__ for thing in things}
    assert not [
        home for home in homes if home.startswith(("harvest.campaign", "harvest.rollout", "ledger.writer"))
    ]


def test_the_validator_sees_no_scores(finished):
    compared = [arguments[1] for name, arguments in finished.given if name == "assess"]
    assert {facts.run.score for c in compared for facts in (c.before | c.after).values()} == {None}


def test_the_seal_stays_shut_until_the_search_stops(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        with pytest.raises(InputError, match="only once the search has stopped"):
            run_sealed_test(opened)
        assert opened.ledger.count(SealOpening) == opened.ledger.count(Rollout) == 0


def test_a_moved_campaign_pays_for_nothing_again_and_counts_openings(finished, tmp_path):
    moved = shutil.copytree(finished.folder, tmp_path / "moved")
    with session(moved) as opened:
        assert search(opened, BUILTIN).attempts == finished.history.attempts
        assert run_sealed_test(opened) == finished.result
    with session(moved, new=True) as opened:
        search(opened, BUILTIN)
        assert run_sealed_test(opened).earlier_openings == 1
        assert (opened.ledger.count(Rollout), opened.ledger.count(SealOpening)) == (48, 2)


def test_changed_settings_are_noticed_on_resume(tmp_path):
    with session(make_campaign(tmp_path)):
        pass
    configure(tmp_path, rollouts={"workers": 3}, roles={"analyst": "handoff:desk"})
    with session(tmp_path) as opened:
        assert opened.campaign.id == 1
    configure(tmp_path, backbone={"temperature": 0.5})
    with (
        pytest.raises(InputError, match=r"backbone.temperature \(from 0.0 to 0.5\).*--new"),
        session(tmp_path),
    ):
        pass


def test_a_changed_split_is_noticed_on_resume(tmp_path):
    with session(make_campaign(tmp_path)):
        pass
    first, second = tmp_path / "split" / "search.json", tmp_path / "split" / "validation.json"
    search_tasks, validation_tasks = (json.loads(path.read_text()) for path in (first, second))
    first.write_text(json.dumps(validation_tasks))
    second.write_text(json.dumps(search_tasks))
    with pytest.raises(InputError, match="the split"), session(tmp_path):
        pass


def test_a_campaigns_own_files_are_no_part_of_a_harness_around_them(tmp_path):
    make_campaign(tmp_path, harness={"path": "."})
    shutil.copytree(tmp_path / "harness", tmp_path, dirs_exist_ok=True)
    with session(tmp_path) as opened, opened.workspace.copy_of(opened.campaign.seed) as copy:
        assert {"agent.py", "split", "state", "harvest.toml"} & {path.name for path in copy.iterdir()} == {
            "agent.py"
        }


def test_repeating_an_interrupted_new_campaign_resumes_it(tmp_path):
    make_campaign(tmp_path)
    for _ in range(2):
        with session(tmp_path, new=True) as opened:
            assert opened.campaign.id == 1


@pytest.mark.heavy
def test_faults_in_the_sealed_test_are_stated_and_can_be_retried(tmp_path):
    with session(make_campaign(tmp_path)) as opened:
        search(opened, BUILTIN)
        (tmp_path / "trouble").write_text(f"step {open_seal(tmp_path / 'split').domains['switch'][0]}")
        faulted = run_sealed_test(opened)
    assert (faulted.unresolved, faulted.selected - faulted.seed, faulted.gain) == (4, 0.5, 0.5)
    (tmp_path / "trouble").unlink()
    with session(tmp_path) as opened:
        mended = run_sealed_test(opened)
    assert (mended.unresolved, mended.gain, mended.opening) == (0, 0.75, faulted.opening)


def test_modes_found_under_another_split_reach_no_role(finished, tmp_path):
    moved, given = shutil.copytree(finished.folder, tmp_path / "moved"), []
    first, second = moved / "split" / "search.json", moved / "split" / "validation.json"
    texts = first.read_text(), second.read_text()
    first.write_text(texts[1])
    second.write_text(texts[0])
    with session(moved, new=True) as opened:
        search(opened, replace(BUILTIN, clusterer=Spy(BUILTIN.clusterer, given)))
    assert [len(earlier) for _, (_, earlier) in given] == [0, 1]


def test_a_seed_that_does_not_start_is_refused_before_any_rollout(tmp_path):
    make_campaign(tmp_path, agent="import missing_package")
    with pytest.raises(InputError, match="No module named 'missing_package'"), session(tmp_path):
        pass


def test_sealed_tasks_that_an_earlier_campaign_used_are_named_and_left_out(finished, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "copy")
    old, suite = read_split(folder / "split"), open_seal(folder / "split")
    shutil.rmtree(folder / "split")
    seen, unseen = next(iter(old.search)), next(iter(suite))
    assert seen[0] == unseen[0]
    others = Suite.of({domain: [task] for domain, task in old.search if domain != seen[0]})
    write_split(Split(others, old.validation, Suite.of({seen[0]: [seen[1], unseen[1]]})), folder / "split")
    campaign = Campaign(folder, log=(said := io.StringIO()))
    campaign.run(new=True)
    result = campaign.test()
    assert (result.tasks, result.seen_tasks) == (1, 1) and f"validated on them: {seen[1]}." in said.getvalue()
    # One task, on which both harnesses score alike, cannot give a gain that is certain.
    assert result.interval[0] < result.gain < result.interval[1]


def test_a_domain_that_scores_nothing_is_named_as_a_likely_set_up_fault(tmp_path):
    make_campaign(tmp_path, search={"repeats": 1})
    shutil.rmtree(tmp_path / "split")
    suite = Suite.of({"switch": [f"switch-{number}" for number in range(7)]})
    write_split(stratified_split(suite, Sizes(5, 1, 1), 0), tmp_path / "split")
    with open_session(tmp_path, Progress(said := io.StringIO())) as opened:
        SearchSteps(opened.evidence, opened.ledger, opened.open_roles(), opened.progress).diagnose(
            opened.campaign.seed, 1
        )
    assert "Likely a set-up fault: All 5 scored runs of 5 feasible tasks in switch" in said.getvalue()


def test_the_two_harnesses_take_turns_in_the_sealed_test(finished):
    played = rows(finished.folder, "SELECT harness FROM rollouts WHERE split = 'test' ORDER BY recorded_at")
    assert len(played) == 16 and len(set(played[::2])) == len(set(played[1::2])) == 1 < len(set(played))
