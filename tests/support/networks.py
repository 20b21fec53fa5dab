"""Tiny networks with random weights, questions for them, and `generate` as the reference."""

import io
import random
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harvest.models.chat import ChatMessage, ChatRequest, Conversation, Decoding, Image

untrained = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/untrained.py"))
build = untrained["build"]
SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
# Large weights, so that a reply depends on every word and picture, and no two scores are nearly tied.
TEXT = SMALL | {"vocab_size": 300, "max_position_embeddings": 100, "initializer_range": 0.4}
VISION = SMALL | {"image_size": 32, "patch_size": 4, "initializer_range": 0.4}
PATIENCE = 300

_DEEP = TEXT | {
    "hidden_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2000,
}
_QWEN_VISION = {"depth": 2, "num_heads": 2, "patch_size": 4, "initializer_range": 0.4}
_QWEN_WIDTHS = {"hidden_size": 32, "intermediate_size": 32, "out_hidden_size": 64}
_QWEN = {
    "qwen2_vl": {"embed_dim": 32, "hidden_size": 64},
    "qwen2_5_vl": _QWEN_WIDTHS | {"window_size": 16, "fullatt_block_indexes": [1]},
    "qwen3_vl": _QWEN_WIDTHS | {"deepstack_visual_indexes": [0, 1]},
}


def tiny(folder, kind, **changes):
    """Saves a model of that type, with several layers and grouped heads."""
    if kind in _QWEN:
        rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
        text = _DEEP | {"rope_parameters": rope} | ({"head_dim": 16} if kind == "qwen3_vl" else {})
        return untrained["build_qwen"](folder, text, _QWEN_VISION | _QWEN[kind], kind)
    if kind == "idefics3":
        return build(folder, _DEEP, VISION)
    return build(folder, _DEEP | {"sliding_window": None} | changes, None, kind)


def picture(colour, size=(40, 30)):
    import PIL.Image
    import PIL.ImageDraw

    drawn = PIL.Image.new("RGB", size, colour)
    PIL.ImageDraw.Draw(drawn).ellipse((2, 2, size[0] // 2, size[1] - 4), "gray")
    drawn.save(data := io.BytesIO(), "PNG")
    return Image(data.getvalue())


def question(*parts, max_tokens=8, **decoding):
    return ChatRequest(Conversation("", (ChatMessage("user", parts),)), Decoding(max_tokens, **decoding))


def random_questions(seed, count, words, max_tokens):
    """Gives greedy questions of many lengths, most of which begin like an earlier one."""
    source, asked = random.Random(seed), [()]
    pictures = [picture("red"), picture("blue"), picture("green", (24, 56))]
    for _ in range(count):
        added = [" ".join(source.choices(words, k=source.randint(1, 12))) + " ", source.choice(pictures)]
        asked.append((*source.choice(asked)[: source.randint(0, 4)], *added[: source.randint(1, 2)]))
    return [question(*parts, max_tokens=source.randint(1, max_tokens)) for parts in (*asked[1:], asked[1])]


def generated(model, asked):
    """Gives the tokens of `generate` for this question alone."""
    generator = model._generator
    inputs = {
        name: one.to(generator._network.device) for name, one in generator._tokenizer.prepare(asked).items()
    }
    config = generator._network.config
    placeholders = [getattr(config, f"{kind}_token_id", None) for kind in ("image", "video")]
    made = generator._network.generate(
        **inputs,
        max_new_tokens=asked.decoding.max_tokens,
        suppress_tokens=[token for token in placeholders if token] or None,
    )
    return made[0, inputs["input_ids"].shape[1] :].tolist()


def ask_at_random(model, questions, seed):
    """Gives each question's tokens, and each step's number of rows. The seed fixes when each one joins."""
    path, source = model._generator._path, random.Random(seed)
    submit, step, jobs, rows = path.submit, path._decoder.step, {}, []
    everyone = threading.Barrier(len(questions) + 1)

    def hold(job):
        jobs[id(job.request)] = job
        everyone.wait(PATIENCE)

    def join(*_):
        if waiting:
            submit(job := waiting.pop())
            job.future.add_done_callback(join)

    def stepping(batch):
        rows.append(len(batch))
        if source.random() < 0.3:
            join()
        return step(batch)

    path.submit, path._decoder.step = hold, stepping
    with ThreadPoolExecutor(len(questions)) as pool:
        replies = pool.map(lambda asked: model.chat(asked, 10 * PATIENCE), questions)
        everyone.wait(PATIENCE)
        waiting = [jobs[id(asked)] for asked in reversed(questions)]
        join()
        list(replies)
    path.submit, path._decoder.step = submit, step
    return [jobs[id(asked)].generated for asked in questions], rows
