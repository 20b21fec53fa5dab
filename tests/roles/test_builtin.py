import json

import pytest
from click.testing import CliRunner

from harvest.cli import cli
from harvest.config import read_config
from harvest.envs import open_environment
from harvest.roles.analyst import BuiltinAnalyst
from harvest.roles.clusterer import BuiltinClusterer, build_modes
from harvest.roles.validator import BuiltinValidator
from harvest.roles.verifier import category_of, verification_error
from harvest.roles.view import Comparison
from ledger.records import Finding, Prediction, SignalCheck
from support.evidence import GO, LAMP, evidence, view_of

LOOPS, WORKS, FAIL = [(LAMP, 255), (LAMP, 255)], [(LAMP, 255), (GO, 128)], ("", "FAIL")


@pytest.mark.parametrize(
    ("steps", "signal", "category"),
    [
        (LOOPS, "repeat", "action_no_effect"),
        ([(("click the lamp", "pyautogui.click(900, 10)"), 0)], "off_screen", "grounding_miss"),
        ([(FAIL, 0)], "gave_up", "infeasibility_misjudged"),
        ([*LOOPS, (LAMP, 255), (FAIL, 255)], "repeat", "action_no_effect"),  # FAIL only as the steps ran out
        (WORKS, None, "unknown"),
        ([], None, "unknown"),
    ],
)
def test_the_analyst_names_what_the_facts_show_or_says_unknown(tmp_path, steps, signal, category):
    task = evidence(tmp_path, {"run": (steps, 0.5)})
    (diagnosis,) = BuiltinAnalyst().analyse(view_of(task), task)
    assert verification_error(diagnosis, "h1", task) is None
    assert (diagnosis.signal, category_of(diagnosis, task)) == (signal, category)


def test_giving_up_on_an_infeasible_task_is_right_even_if_it_scored_nothing(tmp_path):
    task = evidence(tmp_path, {"run": ([*LOOPS, (FAIL, 255)], 0)}, feasible=False)
    (diagnosis,) = BuiltinAnalyst().analyse(view_of(task), task)
    assert verification_error(diagnosis, "h1", task) is None and "the right answer" in diagnosis.mechanism
    blames_the_loop = diagnosis.model_copy(update={"step": 2, "signal": "repeat", "outcome": "no_change"})
    assert category_of(diagnosis, task) == category_of(blames_the_loop, task) == "unknown"


def test_the_analyst_does_not_blame_what_a_passing_run_also_did(tmp_path):
    task = evidence(tmp_path, {"bad": ([*LOOPS, (GO, 9)], 0), "good": ([*LOOPS, (LAMP, 0), (GO, 9)], 1)})
    (diagnosis,) = BuiltinAnalyst().analyse(view_of(task), task)
    assert (diagnosis.signal, diagnosis.reference, diagnosis.step) == (None, "good", 3)


def finding(name, task, signal="repeat", category="action_no_effect"):
    account = dict.fromkeys(("harness", "rollout", "outcome", "did", "machine", "mechanism", "domain"), "x")
    return Finding(
        **account,
        id=name,
        task_id=task,
        signal=signal,
        category=category,
        step=1,
        campaign=1,
        round=1,
        dropped=None,
    )


def modes_of(findings, earlier=()):
    return build_modes(BuiltinClusterer().cluster(findings, earlier), findings, earlier, 1, 1)


def test_a_new_mode_needs_two_tasks_and_a_known_one_is_followed_down_to_none():
    assert modes_of([finding("a", "t1"), finding("b", "t1"), finding("c", "t2", "cycle")]) == []
    (mode,) = modes_of([finding("a", "t1"), finding("b", "t2"), finding("c", "t3", None)])
    assert mode.tasks == ("t1", "t2")
    for findings, tasks in (([finding("d", "t2")], ("t2",)), ([], ())):
        assert [(later.id, later.tasks) for later in modes_of(findings, [mode])] == [(mode.id, tasks)]


def test_one_signal_is_one_mode_across_categories_and_keeps_an_id_of_the_first_release():
    findings = [finding("a", "t1", category="grounding_miss"), finding("b", "t2"), finding("c", "t3")]
    (mode,) = modes_of(findings)
    assert (mode.id, mode.category, mode.findings) == ("repeat", "action_no_effect", ("a", "b", "c"))
    for earlier in (mode, mode.model_copy(update={"id": "action_no_effect/repeat"})):
        assert [(later.id, later.tasks) for later in modes_of(findings[:1], [earlier])] == [
            (earlier.id, ("t1",))
        ]


def test_a_mode_holds_only_real_findings_and_each_only_once():
    findings = [finding("a", "t1"), finding("b", "t2")]
    group = (
        BuiltinClusterer().cluster(findings, [])[0].model_copy(update={"findings": ("a", "b", "b", "c", "z")})
    )
    copy = group.model_copy(update={"id": "again"})
    assert [mode.findings for mode in build_modes([group, copy], findings, [], 1, 1)] == [("a", "b")]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (LOOPS, WORKS, "supported"),
        (LOOPS, LOOPS, "refuted"),
        (WORKS, LOOPS, "refuted"),
        (WORKS, WORKS, "inconclusive"),
        (LOOPS, [(FAIL, 0)], "inconclusive"),
    ],
)
def test_the_validator_decides_a_check_from_facts(tmp_path, before, after, verdict):
    old, new = evidence(tmp_path, {"old": (before, 0)}), evidence(tmp_path, {"new": (after, 0)})
    prediction = Prediction(id="P1", statement="", tasks=(), check=SignalCheck(fewer="repeat"))
    assessment = BuiltinValidator().assess(prediction, Comparison(old.card, old.runs, new.runs))
    assert (assessment.verdict, bool(assessment.citations)) == (verdict, verdict == "refuted")


@pytest.mark.slow
@pytest.mark.parametrize("example", ["web", "desktop"])
def test_every_task_of_an_example_describes_its_set_up_without_its_checks(tmp_path, example):
    assert CliRunner().invoke(cli, ["init", str(tmp_path / "c"), "--example", example]).exit_code == 0
    environment = open_environment(read_config(tmp_path / "c").environment)
    names = json.loads((tmp_path / "c" / "split" / "search.json").read_text())
    setups = [environment.describe_task(environment.load_task(d, name)) for d in names for name in names[d]]
    assert all(setup.steps for setup in setups) and any(setup.applications for setup in setups)
    assert "SELECT" not in str(setups)
