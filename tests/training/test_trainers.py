"""Every method through the real TRL and PEFT, on tiny networks. `nox -s train` runs these."""

import gc
import json
import os
import shutil
import subprocess
import sys
import weakref

import pytest

from harvest.models import open_model
from harvest.models.chat import Decoding
from harvest.models.machine import Memory
from harvest.models.ranking import ranking_request
from harvest.models.trained import trained_tasks
from harvest.training.card import copy_base_files
from harvest.training.examples import Example, ImageFile, Turn
from harvest.training.job import FitJob, run_job
from support.campaigns import configure, session
from support.judged import spec_in
from support.judging import calibration_of
from support.networks import picture, question, tiny
from support.training import command, played_campaign, tiny_ranker, train

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("HARVEST_TEST_TRAINERS"), reason="`nox -s train` runs it"),
]
BACKBONE = {"model": "local:base", "temperature": 1, "constrain_ranking": True}
SETTINGS = {"backbone": BACKBONE, "search": {"repeats": 3}, "environment": {"options.trouble": "none"}}
SETTINGS["rollouts"] = {"pause_when_broken": False}  # random weights fail many runs in a row
LAMP = ("Turn the blue lamp switch on, and then you may press Go.", ["go", "blue lamp", "stop"])


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    tiny_ranker((folder := tmp_path_factory.mktemp("trainers")) / "base")
    return played_campaign(folder, 6, **SETTINGS)


@pytest.fixture
def folder(played, tmp_path, monkeypatch):
    monkeypatch.setattr("harvest.campaign.train.MIN_EXAMPLES", 8)
    return shutil.copytree(played, tmp_path / "campaign")


def best_option(folder, name):
    scores = open_model(f"local:{folder / name}").rank(*LAMP).scores
    return LAMP[1][scores.index(max(scores))]


@pytest.mark.parametrize("pooling", [False, True])
def test_a_ranker_learns_and_remembers_its_tasks_when_trained_further(folder, pooling):
    import transformers

    tiny_ranker(folder / "first", pooling)
    card = train(folder, "--base", "local:first", "--learning-rate", 0.01, "--epochs", 6, "--hold-out", 0.2)
    assert card["loss_after"] < card["loss_before"] and best_option(folder, "trained") == "blue lamp"
    assert card["tasks"][0] in (folder / "trained/README.md").read_text()
    assert not (folder / "trained.unfinished").exists()
    assert (
        train(folder, "--base", "local:first", "--learning-rate", 0.01, "--epochs", 6, "--hold-out", 0.2)
        == card
    )

    again = train(folder, "--base", "local:trained", "--epochs", 1, "--hold-out", 0.3, out="again")
    assert set(again["tasks"]) < set(card["tasks"])
    transformers.AutoModel.from_pretrained(folder / "again").save_pretrained(folder / "resaved")
    assert trained_tasks(["local:resaved"], folder) == set(card["tasks"])


def test_an_interrupted_training_ends_with_the_same_weights(folder, monkeypatch):
    train(folder, out="whole")

    def interrupt(self, args, state, control, **_):
        if state.global_step == 5:
            raise OSError("Stopped.")

    with monkeypatch.context() as patched:
        patched.setattr("harvest.training.fit.trainers._ShowProgress.on_step_end", interrupt)
        assert command(folder, "train", "--out", "trained").exit_code == 1
    assert not (folder / "trained").exists()
    assert "Resuming after step 4" in command(folder, "train", "--out", "trained").stderr
    assert len({(folder / name / "model.safetensors").read_bytes() for name in ("whole", "trained")}) == 1


def test_grpo_raises_a_rankers_score_and_a_cap_costs_no_episode(folder):
    options = ("--method", "grpo", "--epochs", 4, "--limit", 32, "--learning-rate", 0.01)
    configure(folder, **SETTINGS, budget={"rollouts": 72 + 40})
    assert "has used its" in command(folder, "train", "--out", "trained", *options).stderr
    configure(folder, **SETTINGS, budget={"rollouts": 72 + 128 + 5})
    card = train(folder, *options)
    assert card["episodes"] == 128 and card["scores"][-1] > card["scores"][0] + 0.2

    configure(folder, **SETTINGS)
    shutil.copytree(folder / "harness", folder / "edit")
    (folder / "edit/NOTES.md").write_text("Changed.")
    arms = ["--backbone=local:base", "--backbone=local:trained", "--harness=seed", "--harness=edit"]
    shown = command(folder, "compare", "--repeats", 1, *arms).stdout.partition("Harness or weights?")[2]
    assert "the weights add" in shown and "played 72 episodes" in shown and "128 new episodes" in shown


def test_grpo_plays_a_chat_model_through_the_harness_and_lets_go_of_each_rounds_weights(folder):
    tiny(folder / "chat", "llama", initializer_range=0.02)
    card = train(folder, "--method", "grpo", "--base", "local:chat", "--epochs", 2, "--limit", 12)
    assert len(card["scores"]) == 2 and trained_tasks(["local:trained"], folder) == set(card["tasks"])
    assert (folder / "trained/model.safetensors").read_bytes() != (
        folder / "chat/model.safetensors"
    ).read_bytes()
    (model := open_model(f"local:{folder / 'trained'}")).chat(question("w1"), 60)
    network = weakref.ref(model._generator._network)
    model.unload()
    gc.collect()
    assert network() is None


def coloured(folder, colour, reply, **more):
    (path := folder / f"{colour}.png").write_bytes(picture(colour).data)
    turn = Turn(speaker="user", parts=("w1 ", ImageFile(path=path)))
    return Example(task_id=colour, rollout=colour, turns=(turn,), reply=reply, **more)


def replies(job, place):
    copy_base_files(job.base, place / "weights", "float32", set())
    model = open_model(f"local:{place / 'weights'}")
    return [model.chat(question("w1 ", picture(each), max_tokens=1), 60).text for each in ("red", "blue")]


def margin(job, place):
    """How far the logits prefer w7 for the red picture and w8 for the blue, over the other way round."""
    copy_base_files(job.base, place / "weights", "float32", set())
    generator = open_model(f"local:{place / 'weights'}")._generator
    w7, w8 = generator._tokenizer.hf_tokenizer.convert_tokens_to_ids(["w7", "w8"])
    asked = (generator._tokenizer.prepare(question("w1 ", picture(each))) for each in ("red", "blue"))
    red, blue = (generator._network(**inputs).logits[0, -1] for inputs in asked)
    return (red[w7] - red[w8] + blue[w8] - blue[w7]).item()


@pytest.mark.parametrize("kind", ["idefics3", "qwen3_vl"])
def test_lora_teaches_a_vision_model_to_answer_by_the_picture(tmp_path, kind):
    examples = (coloured(tmp_path, "red", "w7"), coloured(tmp_path, "blue", "w8"))
    common = {"base": tiny(tmp_path / "base", kind), "is_ranker": False, "learning_rate": 0.01}
    job = FitJob(objective="sft", examples=examples, held_out=examples, epochs=20, **common)
    result = run_job(job, tmp_path / "sft")
    assert result.loss_after < result.loss_before / 2 and replies(job, tmp_path / "sft") == ["w7", "w8"]

    swapped = [
        coloured(tmp_path, colour, reply, complete=False, advantage=1 if reply == better else -1)
        for colour, better in (("red", "w8"), ("blue", "w7"))
        for reply in ("w7", "w8")
    ]
    previous, margins = tmp_path / "sft", [margin(job, tmp_path / "sft")]
    for number in range(2):
        job = FitJob(objective="grpo", previous=previous, examples=(*swapped, *swapped, *swapped), **common)
        run_job(job.model_copy(update={"learning_rate": 0.0003}), previous := tmp_path / f"round-{number}")
        margins.append(margin(job, previous))
    assert margins[0] > margins[1] > margins[2]


@pytest.mark.parametrize("objective", ["sft", "grpo"])
def test_two_processes_share_a_job(tmp_path, objective):
    """On the CPU, and through PyTorch's launcher, which Accelerate's calls for GPUs."""
    examples = (coloured(tmp_path, "red", "w7"), coloured(tmp_path, "blue", "w8", advantage=-1)) * 5
    base = tiny(tmp_path / "base", "idefics3")
    job = FitJob(objective=objective, base=base, is_ranker=False, examples=examples, learning_rate=0.01)
    (tmp_path / "job.json").write_text(job.model_dump_json())
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "-m",
        "harvest.training.fit",
    ]
    # The launcher listens on every address, so it gets a network with only a loopback.
    apart = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    subprocess.run([*apart, *launch, tmp_path], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert (tmp_path / "result.json").exists()
    assert (tmp_path / "weights/model.safetensors").read_bytes() != (base / "model.safetensors").read_bytes()


def test_a_choice_head_answers_rankings_and_leaves_the_rest_to_the_frozen_model(tmp_path):
    base = tiny(tmp_path / "base", "llama")
    lists = [[f"w{20 + n}", f"w{40 + n}", f"w{60 + n}"] for n in range(20)]
    for n, options in enumerate(lists):
        options[n % 3] = "w5"
    examples = [
        Example(task_id="a", rollout="a", query="w1", options=each, chosen=each.index("w5")) for each in lists
    ]
    job = FitJob(objective="head", base=base, is_ranker=False, examples=examples * 5, learning_rate=1)
    run_job(job, tmp_path / "job")
    copy_base_files(base, out := tmp_path / "job/weights", None, set())
    frozen, headed = open_model(f"local:{base}"), open_model(f"local:{out}")
    asked = ranking_request("w1", ["w90", "w91", "w5", "w92"], Decoding(8))
    assert headed.chat(asked, 60).text.startswith("3, ")
    assert headed.chat(question("w1 w2"), 60) == frozen.chat(question("w1 w2"), 60)

    head = json.loads((out / "choice_head.json").read_text())
    (out / "choice_head.json").write_text(json.dumps(head | {"weights": [0] * len(head["weights"])}))
    unsure = open_model(f"local:{shutil.copytree(out, tmp_path / 'unsure')}")
    assert unsure.chat(asked, 60) == frozen.chat(asked, 60)


def test_a_judge_learns_agreed_verdicts_and_is_calibrated_on_other_tasks(folder):
    with session(folder) as opened:
        opened.runs(opened.campaign.seed, opened.tasks.validation[:12], "validation", "validation")
    with (folder / "harvest.toml").open("a") as file:
        file.write(f'[prices]\n"{spec_in(folder)}" = {{ input = 0, output = 0 }}\n')
    calibration_of(spec_in(folder), kind="single").write(folder / "teacher.json")
    tiny(folder / "student", "idefics3")
    card = train(folder, "--method", "judge", "--judge", "teacher.json", "--base", "local:student")
    assert card["loss_after"] < card["loss_before"]
    assert card["left_out"]["on which the judges and the verifier differ"]  # it fails tasks with no lamp
    options = ("--model", "local:trained", "--prompt", "trained/judge-prompt.txt", "--max-tokens", 1)
    judged = json.loads(command(folder, "judge", "state/rollouts", "--calibrate", "--json", *options).stdout)
    assert judged["runs"] and not {run["task_id"] for run in judged["runs"]} & set(card["tasks"])


def test_too_little_memory_is_refused_at_the_start(folder, monkeypatch):
    monkeypatch.setattr("harvest.models.local.devices.main_memory", lambda: Memory(2**29, 2**30))
    result = command(folder, "train", "--out", "trained")
    assert result.exit_code == 2 and "1.0 GiB of cpu memory, and 0.5 GiB is free" in result.stderr
    assert not list(folder.glob("trained*"))
