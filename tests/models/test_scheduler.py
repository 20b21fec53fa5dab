"""The tuned path, against `generate`, on tiny networks with random weights. It uses a GPU if there is one."""

import dataclasses
import random

import pytest

from harvest.errors import RejectedError, TransientError
from harvest.models import local, open_model
from harvest.models.chat import Decoding, Image
from harvest.models.local import generation
from harvest.models.local.devices import TUNED_CUDA, Device
from harvest.models.ranking import ranking_request
from support.networks import PATIENCE, ask_at_random, generated, picture, question, random_questions, tiny

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
from harvest.models.local import decoder, scheduler  # noqa: E402

WORDS = [f"w{number}" for number in range(200)]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setenv(TUNED_CUDA, "1")

    def open_tiny(kind, precision="float32", **changes):
        monkeypatch.setattr(local, "pick_device", lambda: Device(DEVICE, precision, 5))
        return open_model(f"local:{tiny(tmp_path / kind, kind, **changes)}")

    return open_tiny


def spy(monkeypatch, owner, name, measure):
    """Gives a list that gets a measure of each call's arguments."""
    seen, real = [], getattr(owner, name)

    def spying(*arguments, **named):
        seen.append(measure(*arguments, **named))
        return real(*arguments, **named)

    monkeypatch.setattr(owner, name, spying)
    return seen


def prefilled(monkeypatch, model):
    return spy(monkeypatch, model._generator._path._decoder, "prefill", lambda inputs, *_: inputs.shape[1])


@pytest.mark.parametrize("kind", generation.TUNED_MODELS)
def test_greedy_tokens_are_those_of_generate_as_requests_come_and_go(opened, kind):
    model, questions = opened(kind), random_questions(1, 16, WORDS, 14)
    made, rows = ask_at_random(model, questions, seed=2)
    assert made == [generated(model, asked) for asked in questions]
    assert set(rows) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("seed", range(3))
def test_a_small_cache_changes_no_token(opened, monkeypatch, seed):
    """Spans are overwritten, replies outgrow them, prompts are read in parts, and one exceeds the cache."""
    monkeypatch.setattr(scheduler, "MAX_CACHE_TOKENS", 150)
    monkeypatch.setattr(scheduler, "RESERVED_TOKENS", 3)
    monkeypatch.setattr(scheduler, "FRAMES_PER_ROW", 0)
    monkeypatch.setattr(decoder, "MAX_CHUNK_TOKENS", 16)
    model, questions = opened("qwen3_vl"), random_questions(seed, 20, WORDS, 14)
    questions.insert(12, question("w3 w4 " * 80))
    prompts = prefilled(monkeypatch, model)
    assert ask_at_random(model, questions, seed)[0] == [generated(model, asked) for asked in questions]
    assert len(prompts) > len(questions) and model._generator._path._cache.capacity > 160


def test_samples_are_those_of_the_plain_path(opened, monkeypatch):
    questions = [
        dataclasses.replace(asked, decoding=Decoding(10, temperature=2.0, top_p=0.9, seed=seed))
        for seed, asked in enumerate(random_questions(0, 6, WORDS, 1))
    ]
    tuned = opened("llama")
    made, _ = ask_at_random(tuned, questions, seed=0)
    monkeypatch.setattr(generation, "TUNED_MODELS", ())
    monkeypatch.setattr(local, "_GENERATORS", {})
    plain = open_model(f"local:{tuned._folder}")
    texts = [plain.chat(asked, PATIENCE).text for asked in questions]
    assert texts == [tuned._generator._tokenizer.decode(tokens).strip() for tokens in made]


@pytest.mark.parametrize("kind", ["qwen3_vl", "idefics3"])
def test_an_episode_that_keeps_four_frames_encodes_each_once(opened, monkeypatch, kind):
    model, frames = opened(kind), [picture((15 * step, 0, 90)) for step in range(15)]
    encoded = spy(monkeypatch, model._generator._network, "get_image_features", lambda **_: 1)
    prepared = spy(monkeypatch, model._generator._tokenizer, "prepare_image", lambda image: image)
    for step in range(15):
        reply = model.chat(asked := question("w1 w2", *frames[max(0, step - 3) : step + 1]), PATIENCE)
    assert len(encoded) == 15 and prepared == frames
    assert reply.text == model._generator._tokenizer.decode(generated(model, asked)).strip()


def test_only_what_follows_a_known_beginning_is_computed(opened, monkeypatch):
    model, beginning = opened("qwen3_vl"), ("w1 w2 w3 ", picture("red"))
    prompts = prefilled(monkeypatch, model)
    first = model.chat(question(*beginning, "w4"), PATIENCE)
    model.chat(question(*beginning, "w5 w6 w7"), PATIENCE)
    model.chat(question(beginning[0], picture("blue"), "w4"), PATIENCE)
    # After the words come "assistant" and ":". Before the picture are "user", ":", the words and a marker.
    assert prompts == [first.tokens.input, 3 + 2, first.tokens.input - 6]


@pytest.mark.parametrize(
    ("error", "kind"),
    [(IndexError("No."), IndexError), (torch.OutOfMemoryError("out of memory"), TransientError)],
)
def test_a_failed_prompt_spoils_neither_the_cache_nor_its_next_try(opened, monkeypatch, error, kind):
    model, asked = opened("llama"), question("w1 w2 w3 w4")
    layer = model._generator._network.model.layers[1]

    def fail(*_):
        raise error

    with layer.mlp.register_forward_pre_hook(fail), pytest.raises(kind):
        model.chat(asked, PATIENCE)
    assert ask_at_random(model, [asked], seed=0)[0] == [generated(model, asked)]


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [("gemma", {}, "its architecture, gemma"), ("mistral", {"sliding_window": 4}, "its sliding window")],
)
def test_another_model_takes_the_plain_path_and_says_so_once(opened, capsys, kind, changes, cause):
    model, asked = opened(kind, **changes), question("w1 w2 w3 w4 w5")
    texts = {model.chat(asked, PATIENCE).text for _ in range(2)}
    assert texts == {model._generator._tokenizer.decode(generated(model, asked)).strip()}
    assert capsys.readouterr().err.count(f"takes the plain path, which is slower, because of {cause}") == 1


def test_what_cannot_be_answered_says_why(opened):
    model = opened("qwen3_vl")
    for asked, cause in [
        (question("w1 " * 2000), "takes 2000"),
        (question(Image(b"no picture")), "cannot be read"),
        (question(picture("red", (2000, 8))), "aspect ratio"),
        (question("<|image_pad|>", picture("red")), "cannot read this conversation"),
    ]:
        with pytest.raises(RejectedError, match=cause):
            model.chat(asked, PATIENCE)
    with pytest.raises(TransientError, match="timed out"):
        model.chat(question("w1"), 0)


def test_on_a_gpu_the_tuned_path_is_opt_in(monkeypatch):
    devices = [Device(name, "float32", 8) for name in ("cpu", "cuda", "mps")]
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.delenv(TUNED_CUDA, raising=False)
    assert [device.runs_tuned_path for device in devices] == [True, False, False]
    monkeypatch.setenv(TUNED_CUDA, "1")
    assert [device.runs_tuned_path for device in devices] == [True, True, False]


@pytest.mark.parametrize("kind", ["llama", "gemma"])
def test_a_ranking_is_a_short_list_of_distinct_options(opened, kind):
    model = opened(kind)
    for seed in range(8):
        count = random.Random(seed).randint(1, 9)
        reply = model.chat(
            ranking_request("w1", WORDS[:count], Decoding(4096, 5.0, seed=seed), constrained=True), PATIENCE
        )
        named = [int(number) for number in reply.text.split(",")]
        assert reply.ending == "complete" and len(set(named)) == len(named) <= 5
        assert set(named) <= set(range(1, count + 1))


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a CUDA GPU")
@pytest.mark.parametrize("kind", generation.TUNED_MODELS)
def test_compiled_graphs_in_half_precision_choose_what_the_network_ranks_high(opened, monkeypatch, kind):
    """Rounding may flip a close choice, so each token is scored by the network in float32."""
    torch.compiler.reset()
    monkeypatch.setattr(scheduler, "RESERVED_TOKENS", 6)
    model, questions = opened(kind, "bfloat16"), random_questions(1, 16, WORDS, 14)
    made, _ = ask_at_random(model, questions, seed=2)
    assert model._generator._path._decoder._graphs and not decoder._COMPILE_ERRORS
    reference, ranks = type(model._generator._network).from_pretrained(model._folder, dtype=torch.float32), []
    for asked, tokens in zip(questions, made, strict=True):
        inputs = model._generator._tokenizer.prepare(asked)
        length = inputs["input_ids"].shape[1]
        forced = reference.generate(
            **inputs,
            max_new_tokens=len(tokens),
            prefix_allowed_tokens_fn=lambda _, so_far, tokens=tokens, n=length: [tokens[len(so_far) - n]],
            output_logits=True,
            return_dict_in_generate=True,
        )
        ranks += [
            int((logits[0] > logits[0, t]).sum()) for logits, t in zip(forced.logits, tokens, strict=True)
        ]
    assert ranks.count(0) > 0.7 * len(ranks) and max(ranks) < 30
