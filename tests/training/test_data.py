"""What reaches a training set, and what a trained model is then allowed to be tested on. None needs torch."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest

from harvest.campaign import train as training
from harvest.campaign.sealed import run_sealed_test
from harvest.campaign.train import grpo
from harvest.campaign.train.work import read_search_runs
from harvest.config import ModelSpec, read_config
from harvest.errors import InputError
from harvest.models.trained import TRAINED_TASKS, trained_tasks
from harvest.training.base import BaseWeights
from harvest.training.judging import MeasuredJudge
from ledger.reader import open_snapshot
from ledger.records import Rollout, Stop
from splits import Split, Suite, open_seal, read_split, write_split
from support.campaigns import configure, session
from support.judged import spec_in
from support.judging import calibration_of
from support.training import command, played_campaign, train

pytestmark = pytest.mark.slow
SETTINGS = {"backbone": {"model": "support.world.SharedWords:none", "temperature": 1}, "budget": {}}


def ids(suite):
    return {task for _, task in suite}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Has runs of all three splits."""
    folder = played_campaign(tmp_path_factory.mktemp("train"), 1, ("search", "validation"), **SETTINGS)
    with session(folder) as opened:
        opened.ledger.add(Stop(campaign=1, reason="operator", selected=opened.campaign.seed))
        run_sealed_test(opened)
    calibration_of(spec_in(folder), kind="single").write(folder / "teacher.json")
    return folder


@pytest.fixture
def folder(played, tmp_path):
    return shutil.copytree(played, tmp_path / "campaign")


@pytest.fixture
def jobs(folder, monkeypatch):
    """The jobs that the trainers are given. They write no weights, and the base is the stand-in backbone."""
    (base := folder / "base").mkdir()
    (base / "config.json").write_text(json.dumps({TRAINED_TASKS: ["learned-earlier"]}))
    given = []

    def run_job(job, place):
        given.append(job)
        (place / "weights").mkdir(parents=True)
        return {}

    def find_base(spec, _):
        return BaseWeights(ModelSpec(SETTINGS["backbone"]["model"]), base, is_ranker=False)

    class AnyDevice:
        precision, free_memory = "float32", staticmethod(lambda: None)

    for module in (training, grpo):
        monkeypatch.setattr(module, "run_job", run_job)
    for name, value in {"MIN_EXAMPLES": 1, "MIN_TASKS": 1, "MIN_OF_EACH_VERDICT": 0}.items():
        monkeypatch.setattr(training, name, value)
    monkeypatch.setattr(training, "find_base", find_base)
    monkeypatch.setattr(training, "require_libraries", lambda: None)
    monkeypatch.setattr(BaseWeights, "require_room", lambda *_, **__: None)
    monkeypatch.setattr(BaseWeights, "device", AnyDevice)
    return given


def test_no_validation_or_sealed_task_reaches_any_training_set(folder, jobs):
    """A second split swaps a search task with a validation task, and another with a sealed one."""
    old, sealed = read_split(folder / "split"), list(open_seal(folder / "split"))
    search, validation = list(old.search), list(old.validation)
    search[0], validation[0], search[1], sealed[1] = validation[0], search[0], sealed[1], search[1]
    shutil.rmtree(folder / "split")
    write_split(Split(*(Suite(tuple(part)) for part in (search, validation, sealed))), folder / "split")
    with session(folder, new=True) as opened:
        opened.runner.watched = False  # the stored runs of a guessed domain all happened to fail
        opened.runs(opened.campaign.seed, opened.tasks.search, "search", "search")
    with open_snapshot(folder / "state") as reader:
        before = reader.read(Rollout)
    allowed = ids(old.search) & ids(search)
    assert len(allowed) == 2 and len({run.task_id for run in before}) == 12
    assert {run.split for run in before if run.score == 1} == {"search", "validation", "test"}

    for method, *options in (
        ["sft", "--hold-out", "0.5"],
        ["head"],
        ["judge", "--judge", "teacher.json", "--base", "local:base"],
        ["grpo", "--epochs", "1", "--repeats", "6"],
    ):
        if method == "judge":
            with (folder / "harvest.toml").open("a") as file:
                teacher = json.loads((folder / "teacher.json").read_text())["design"]["model"]
                file.write(f'[prices]\n"{teacher}" = {{ input = 0, output = 0 }}\n')
        card = train(folder, "--method", method, *options, out=method)
        examples = [*(job := jobs.pop()).examples, *job.held_out]
        with open_snapshot(folder / "state") as reader:
            task_of = {run.id: run.task_id for run in reader.read(Rollout)}
        assert examples and {task_of[each.rollout] for each in examples} <= allowed, method
        assert set(card["tasks"]) == {each.task_id for each in job.examples}
        assert trained_tasks([f"local:{method}"], folder) == {*card["tasks"], "learned-earlier"}
    assert {task_of[name] for name in task_of.keys() - {run.id for run in before}} == allowed  # GRPO's own


def test_an_interrupted_training_does_not_go_on_with_tasks_that_are_now_held_out(folder, jobs, monkeypatch):
    def interrupt(*_):
        raise InputError("Stopped.")

    monkeypatch.setattr(training, "run_job", interrupt)
    assert "Stopped." in command(folder, "train", "--out", "trained").stderr
    assert "began with epochs = 3" in command(folder, "train", "--out", "trained", "--epochs", "1").stderr
    old, sealed = read_split(folder / "split"), open_seal(folder / "split")
    shutil.rmtree(folder / "split")
    write_split(Split(sealed, old.validation, old.search), folder / "split")
    assert "now held out" in command(folder, "train", "--out", "trained").stderr
    assert not (folder / "trained").exists()


def test_tests_leave_out_what_a_backbone_was_trained_on_wherever_it_is_copied(folder, monkeypatch):
    sealed = sorted(ids(open_seal(folder / "split")))
    (folder / "copy").mkdir()
    (folder / "copy/config.json").write_text(json.dumps({TRAINED_TASKS: sealed[:3]}))
    (folder / "copy/model.gguf").touch()
    for spec in (
        "local:copy",
        "vllm:copy+adapter",
        "llamacpp:copy/model.gguf",
        "llamacpp:copy:Q8_0",
        "openai:copy",
    ):
        arms = ("--backbone", SETTINGS["backbone"]["model"], "--backbone", spec, "--allow", "seen-tasks")
        assert json.loads(command(folder, "compare", "--dry-run", "--json", *arms).stdout)["tasks"] == 1

    monkeypatch.setattr("harvest.models.trained.LOCAL_PROVIDERS", ("support.world.SharedWords",))
    configure(folder, backbone={"model": "support.world.SharedWords:copy"})
    with session(folder, new=True) as opened:
        opened.ledger.add(Stop(campaign=2, reason="operator", selected=opened.campaign.seed))
        result = run_sealed_test(opened)
    assert (result.tasks, result.seen_tasks) == (1, 3)
    (folder / "copy/config.json").write_text(json.dumps({TRAINED_TASKS: sealed}))
    refused = command(folder, "compare", "--dry-run", "--max-steps", "1", "--max-steps", "2")
    assert refused.exit_code == 2 and "trained on every one" in refused.stderr


def test_a_groups_advantages_count_crashes_and_step_labels(folder):
    with open_snapshot(folder / "state") as reader:
        rollouts, runs = read_search_runs(reader, folder, read_config(folder))
    passed = next(run for run in rollouts if run.score == 1)
    crash = passed.model_copy(update={"id": "crash", "status": "crashed", "score": 0})
    examples = runs.advantages([passed, crash], {passed.id: 1, "crash": 0}, ranking=True)
    assert {(each.rollout, each.advantage) for each in examples} == {(passed.id, 1)}
    assert not runs.advantages([passed, passed], {passed.id: 1}, ranking=True)

    class Labelling(MeasuredJudge):
        """Finds fault with the first run's step alone."""

        def verdicts(self, runs, progress):
            from harvest.judge.verdict import StepLabel, Verdict

            labels = [StepLabel(step=1, label=label) for label in ("wrong_action", "neutral")]
            return [Verdict(verdict="success", reward=1, reason="", labels=(each,)) for each in labels]

    with session(folder) as opened:
        group = [passed, passed.model_copy(update={"id": "tidier"})]
        base, runs = BaseWeights(ModelSpec(""), folder, True), replace(runs, left_out=Counter())
        data = grpo._with_advantages(opened, group, runs, base, Labelling(None, None))
    assert {(each.rollout, round(each.advantage)) for each in data.examples} == {
        (passed.id, -1),
        ("tidier", 1),
    }
    assert data.scores == (1, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--repeats", "4"], "--repeats is not for --method sft"),
        (["--method", "judge"], "needs a teacher and a student"),
        (["--method", "grpo", "--judge", "teacher.json"], "Only a seeking judge labels steps"),
        (["--learning-rate", "nan"], "must be a number"),
        ([], "Harvest cannot train support.world.SharedWords:none"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(played, monkeypatch, options, message):
    monkeypatch.setattr(training, "require_libraries", lambda: None)
    result = command(played, "train", "--out", "refused", *options)
    assert result.exit_code == 2 and message in result.stderr and not list(played.glob("refused*"))


def test_refusals_name_the_extra_the_missing_data_and_a_folder_in_use(folder, jobs, monkeypatch):
    monkeypatch.setattr(training, "MIN_EXAMPLES", 20)
    assert "too little to train on" in command(folder, "train", "--out", "few").stderr
    assert "is not empty" in command(folder, "train", "--out", "harness").stderr
    monkeypatch.undo()
    monkeypatch.setattr("harvest.training.base.LIBRARIES", ("no_such_library",))
    assert "the `train` extra" in command(folder, "train", "--out", "few").stderr
    assert not jobs and not list(folder.glob("few*"))
