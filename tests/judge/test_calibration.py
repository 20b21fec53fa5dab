import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from gaft import Run, RunStatus, Step, parse_actions
from harvest.errors import InputError
from harvest.judge import Judge
from harvest.judge.calibration import read_calibration
from harvest.judge.measuring import JudgedRun, calibrate, rate_over_tasks, select_labelled_runs
from harvest.judge.verdict import JudgeDesign, Scores, Verdict
from ledger.records import Usage
from support.judging import calibration_of, honest, moves
from support.scripted import Scripted

JUDGE = Judge(JudgeDesign(model="m:m"), None)


def judged(task, score, verdict, last="DONE", progress=None):
    step = Step(1, 1, "", last, parse_actions(last), None, None, False, None)
    run = Run(Path(str(task)), str(task), "d", "Do it.", RunStatus.scored, score, (step,), None, None, None)
    scores = (
        None
        if progress is None
        else dict.fromkeys(Scores.model_fields, 0) | {"completion_progress": progress}
    )
    return JudgedRun(
        run, Verdict(verdict=verdict, reward=None, reason="Why.", scores=scores), Usage(calls=2, dollars=0.5)
    )


def values(rates):
    return [rate.value for _, rate in rates]


def test_rates_baselines_cost_and_disagreements():
    runs = [
        judged("a", 1, "success"),
        judged("b", 1, "abstain"),
        judged("c", 0, "failure", last="FAIL"),
        judged("d", 0, "failure"),
        judged("e", 0, "failure"),
        judged("f", 0.9, "success"),
    ]
    calibration, _ = calibrate(JUDGE, runs)
    assert values(calibration.judge) == pytest.approx([1 / 2, 3 / 4, 5 / 8, 5 / 6])
    assert values(calibration.always_fail) == [0, 1, 0.5, 1]
    assert values(calibration.believe_the_agent) == [1, 0.25, 0.625, 1]
    assert (calibration.cost.calls.value, calibration.cost.dollars.value, calibration.fit) == (2, 0.5, None)
    assert [(each.task, each.verdict) for each in calibration.disagreements] == [("d/f", "success")]


def test_abstaining_on_failures_earns_no_failure_recall():
    calibration, _ = calibrate(JUDGE, [judged(n, n % 2, "abstain") for n in range(40)])
    assert calibration.judge.failure_recall.value == calibration.judge.coverage.value == 0


def test_repeats_of_a_task_do_not_narrow_an_interval():
    once = rate_over_tasks((str(task), True) for task in range(20))
    assert once.low == pytest.approx(0.025 ** (1 / 20))
    assert rate_over_tasks((str(task % 20), True) for task in range(2000)) == once


def test_the_lower_bound_holds_when_tasks_differ():
    rng, above = random.Random(0), 0
    for _ in range(400):
        chances = [rng.betavariate(0.4, 0.1) for _ in range(25)]  # a mean of 0.8
        above += (
            rate_over_tasks((str(t), rng.random() < p) for t, p in enumerate(chances) for _ in range(3)).low
            > 0.8
        )
    assert above <= 0.025 * 400


@pytest.mark.slow
def test_a_fit_corrects_a_lenient_judge_and_is_measured_on_other_tasks(tmp_path):
    rng = random.Random(0)
    runs = [judged(n // 2, n % 2, "success", progress=rng.randrange(40) + 60 * (n % 2)) for n in range(160)]
    calibration, after = calibrate(JUDGE, runs)
    fitted = {example.task for example in calibration.fit.examples}
    assert len(fitted) + calibration.tasks == 80 and calibration.failures == calibration.tasks
    assert calibration.judge.failure_recall.value == calibration.judge.success_recall.value == 1
    assert "overrules" in after[0].verdict.reason and after[0].verdict.reward < 0.1

    # What the held-out runs scored cannot reach the fit.
    flipped = [
        run
        if f"d/{run.run.task_id}" in fitted
        else replace(run, run=replace(run.run, score=1 - run.run.score))
        for run in runs
    ]
    other, _ = calibrate(JUDGE, flipped)
    assert other.fit == calibration.fit and other.judge.balanced_accuracy.value == 0

    calibration.write(tmp_path / "c.json")
    with read_calibration(tmp_path / "c.json").open_judge(Scripted(honest)).open_episode() as episode:
        for step in moves("pyautogui.click(1, 1)", lamps=[0, 1]):
            episode.add(step)
        assert 0.9 < episode.verdict("Light it.", 1).reward < 1


def test_only_runs_that_a_verifier_scored_are_labelled():
    good = [judged("a", 1, "success").run, judged("b", 0, "failure").run]
    others = [replace(good[1], **change) for change in ({"status": RunStatus.crashed}, {"steps": ()})]
    assert select_labelled_runs(good + others) == good
    with pytest.raises(InputError, match="successes and failures"):
        select_labelled_runs(good[:1] + others)


def test_runs_that_gave_up_earn_a_scorer_no_failure_recall():
    """This judge passes every run that does not say FAIL, so a patch that never says it would win."""
    runs = [judged("a", 1, "success"), judged("b", 0, "success")]
    runs += [judged(n, 0, "failure", last="FAIL") for n in range(40)]
    assert calibrate(JUDGE, runs)[0].judge.failure_recall.low > 0.8
    assert select_labelled_runs([each.run for each in runs]) == [runs[0].run, runs[1].run]
    assert len(select_labelled_runs([each.run for each in runs], "reviewer")) == 42


def test_a_calibration_lapses_when_a_prompt_changes(tmp_path):
    (prompts := tmp_path / "prompts/judge").mkdir(parents=True)
    calibration = calibration_of("m:m")
    assert calibration.open_judge(None, tmp_path).design == calibration.design
    (prompts / "standard.jinja").write_text("Anything goes.")
    with pytest.raises(InputError, match="other prompts"):
        calibration.open_judge(None, tmp_path)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("", "is empty"), ("[]", "not a calibration"), (json.dumps({"format": 2}), "Upgrade")],
)
def test_a_bad_calibration_file_names_the_fix(tmp_path, content, complaint):
    (tmp_path / "c.json").write_text(content)
    with pytest.raises(InputError, match=complaint):
        read_calibration(tmp_path / "c.json")
