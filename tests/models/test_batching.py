"""`local:` chat models on the plain path, on tiny networks with random weights."""

import dataclasses
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harvest.config import ModelSettings
from harvest.errors import InputError, RejectedError, TransientError
from harvest.models import open_model
from harvest.models.chat import Image
from harvest.models.local import batching, generation, padded
from harvest.models.local.devices import pick_device
from support.networks import PATIENCE, TEXT, VISION, build, picture, question
from support.services import client, gateway_episode, open_registry

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        "text": build(tmp_path_factory.mktemp("text"), TEXT, None),
        "vision": build(tmp_path_factory.mktemp("vision"), TEXT, VISION),
    }


@pytest.fixture
def served(folders, tmp_path, monkeypatch):
    """On the CPU on any machine, since half precision makes a reply depend on its batch."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(generation, "TUNED_MODELS", ())
    return lambda kind: Watched(open_model(f"local:{shutil.copytree(folders[kind], tmp_path / kind)}"))


class Watched:
    """Notes the rows of each pass through the network, and lets a test act before it."""

    def __init__(self, model):
        self.model, self.rows, self.before = model, [], lambda inputs: None
        model._generator._network.register_forward_pre_hook(self._passing, with_kwargs=True)

    def _passing(self, _, __, inputs):
        self.rows.append(len(inputs["input_ids"]))
        self.before(inputs)

    def ask(self, question):
        try:
            return self.model.chat(question, PATIENCE)
        except Exception as error:
            return error

    def await_queue(self, length):
        end = time.monotonic() + PATIENCE
        while len(self.model._generator._path._queue) < length:
            assert time.monotonic() < end
            time.sleep(0.001)

    def ask_together(self, questions, opener=None):
        """The network is held on an opening request until all the others wait behind it."""
        before, holding = self.before, threading.Event()

        def hold(inputs):
            self.before = before
            holding.set()
            self.await_queue(len(questions))

        self.before, self.rows = hold, []
        with ThreadPoolExecutor(len(questions) + 1) as pool:
            opening = pool.submit(self.ask, opener or question("w1", max_tokens=1))
            assert holding.wait(PATIENCE)
            replies = list(pool.map(self.ask, questions))
        return [opening.result(), *replies] if opener else replies


def mixed():
    return [
        question("w5", picture("red")),
        question("w5", picture("blue")),
        question("w7 w8 w9 " * 9, picture("red"), picture("green"), max_tokens=3),
        question("w20 w21", temperature=1.0, seed=1, max_tokens=12),
        question("w20 w21", temperature=1.0, seed=2, max_tokens=12),
        question("w30", picture("white"), temperature=2.0, top_p=0.5, seed=1),
    ]


@pytest.mark.parametrize("kind", ["text", "vision"])
def test_a_reply_does_not_depend_on_its_batch(served, kind):
    model = served(kind)
    alone = [model.ask(asked) for asked in mixed()]
    assert model.ask_together(mixed()) == alone
    assert max(model.rows) == 6
    assert (alone[2].tokens.output, alone[2].ending) == (3, "cut_off")
    assert alone[3].text != alone[4].text
    assert (alone[0].text != alone[1].text) == (kind == "vision")


def test_a_greedy_reply_is_that_of_plain_generate(served):
    model = served("vision")
    generator, asked = model.model._generator, mixed()[0]
    inputs = generator._tokenizer.prepare(asked)
    made = generator._network.generate(**inputs, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]
    assert model.ask(asked).text == generator._tokenizer.decode(made)


def test_samples_follow_the_temperature_and_top_p():
    def shares(**decoding):
        jobs = [batching.GenerationJob(question("", seed=n, **decoding), {}, 1, 1, 0) for n in range(2000)]
        scores = torch.tensor([[0.1, 0.6, 0.3]]).log().expand(len(jobs), 3)
        sampled = batching.Sampler(jobs, "cpu", [])(None, scores).argmax(1)
        return (sampled.bincount(minlength=3) / len(jobs)).tolist()

    assert shares(temperature=1.0) == pytest.approx([0.1, 0.6, 0.3], abs=0.04)
    assert shares(temperature=0.5) == pytest.approx([1 / 46, 36 / 46, 9 / 46], abs=0.04)
    assert shares(temperature=1.0, top_p=0.8) == pytest.approx([0, 2 / 3, 1 / 3], abs=0.04)
    assert shares(temperature=0) == [0, 1, 0]


def test_a_stop_string_or_the_end_token_ends_only_its_own_reply(served):
    model, asked = served("text"), question("w20 w21", temperature=2.0, seed=3)
    words = model.ask(asked).text.split()
    stopping = dataclasses.replace(asked, stop=("never", f"{words[2]} {words[3]}"))
    stopped, whole = model.ask_together([stopping, asked])
    assert (stopped.text.split(), stopped.ending, whole.text.split()) == (words[:2], "complete", words)
    assert stopped.tokens.output < whole.tokens.output
    model.model._generator._end_tokens.add(
        model.model._generator._tokenizer.hf_tokenizer.convert_tokens_to_ids(words[1])
    )
    ended, other = model.ask_together([asked, question("w5")])
    assert (ended.ending, len(ended.text.split()), other.tokens.output) == ("complete", 2, 8)


def test_a_harness_s_stop_string_reaches_the_model_through_the_gateway(folders, ledger):
    spec = f"local:{folders['text']}"
    with gateway_episode(open_registry(ledger), spec, temperature=0, max_tokens=6) as meter:
        create = client(openai, meter).chat.completions.create
        asked = {"model": "any", "messages": [{"role": "user", "content": "w5"}]}
        whole = create(**asked).choices[0].message.content
        stopped = create(**asked, stop=whole.split()[-1]).choices[0]
        with pytest.raises(openai.BadRequestError, match="must be a string"):
            create(**asked, stop=[1])
    assert stopped.message.content == whole.partition(whole.split()[-1])[0].strip()
    assert stopped.finish_reason == "stop"


def test_running_out_of_memory_halves_the_batch_and_loses_nothing(served, monkeypatch, capsys):
    model = served("vision")
    alone = [model.ask(asked) for asked in mixed()]

    def fill(inputs):
        if len(inputs["input_ids"]) > 2 and len(model.rows) > 2:  # first in mid-reply, then at the prompt
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    model.before = fill
    assert model.ask_together(mixed()) == alone
    assert list(dict.fromkeys(model.rows[1:])) == [6, 3, 1]
    assert "Batches now hold 3" in capsys.readouterr().err
    monkeypatch.setattr(padded, "BATCHES_BEFORE_GROWING", 1)
    model.before = lambda inputs: None
    assert model.ask_together(mixed()) == alone
    assert max(model.rows) > 1


@pytest.mark.parametrize(
    ("error", "kind"), [(IndexError("No."), IndexError), (RuntimeError("MPS out of memory"), TransientError)]
)
def test_one_bad_request_fails_no_other(served, error, kind):
    model = served("text")
    alone = [model.ask(asked) for asked in mixed()]

    def choke(inputs):
        if inputs["input_ids"].shape[1] > 60:
            raise error

    model.before = choke
    *others, failed = model.ask_together([*mixed(), question("w1 " * 70)])
    assert others == alone and isinstance(failed, kind)


def test_a_long_reply_lets_others_in_and_is_unchanged(served, monkeypatch):
    monkeypatch.setattr(padded, "TOKENS_BEFORE_YIELDING", 4)
    model, long = served("vision"), question("w9", picture("red"), temperature=2.0, seed=1, max_tokens=20)
    alone = [model.ask(asked) for asked in (long, *mixed())]
    assert model.ask_together(mixed(), opener=long) == alone
    assert model.rows[:5] == [1, 1, 1, 1, 7]
    assert model.rows[-1] == 1


def test_a_prompt_near_the_limit_cuts_no_other_reply_short(served):
    model, questions = served("text"), [question("w1 " * 93), question("w2")]
    alone = [model.ask(asked) for asked in questions]
    assert model.ask_together(questions) == alone
    assert [reply.tokens.output for reply in alone] == [3, 8]


def test_what_cannot_be_answered_says_why(served):
    model = served("vision")
    for asked, cause in [
        (question("w1 " * 200), "takes 100"),
        (question(Image(b"no picture")), "cannot be read"),
        (question("<image> <image>", picture("red")), "cannot read this conversation"),
    ]:
        with pytest.raises(RejectedError, match=cause):
            model.model.chat(asked, PATIENCE)
    with pytest.raises(TransientError, match="timed out"):
        model.model.chat(question("w1"), 0)
    assert model.rows == []


def test_a_folder_that_is_no_chat_model_says_why(folders, tmp_path):
    folder = shutil.copytree(folders["text"], tmp_path / "model")
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(InputError, match=r"Cannot load .* chat.template"):
        open_model("local:model", folder=tmp_path).chat(question("w1"), PATIENCE)
    (folder / "config.json").write_text(json.dumps([1]))
    with pytest.raises(InputError, match="no readable config"):
        open_model("local:model", folder=tmp_path).fingerprint()


def test_the_weights_are_loaded_once_and_enough_calls_get_through(folders, ledger):
    folder, spec = folders["text"], f"local:{folders['text']}"
    models = open_registry(ledger)
    assert models.client(spec).model._generator is open_model("local:.", folder=folder)._generator
    assert models.client(spec)._slots._value == 32
    models = dataclasses.replace(open_registry(ledger), models={spec: ModelSettings(concurrency=3)})
    assert models.client(spec)._slots._value == 3


@pytest.mark.parametrize(
    ("cuda", "mps", "recent", "expected"),
    [
        (True, False, True, ("cuda", "bfloat16")),
        (True, False, False, ("cuda", "float16")),
        (False, True, True, ("mps", "bfloat16")),
        (False, False, True, ("cpu", "float32")),
    ],
)
def test_the_best_device_is_picked_and_its_precision_is_in_the_fingerprint(
    folders, monkeypatch, cuda, mps, recent, expected
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: recent)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**33, 2**33))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *_: recent)
    assert (pick_device().name, pick_device().precision) == expected
    assert (expected[1] in open_model(f"local:{folders['text']}").fingerprint()) == (cuda or mps)
