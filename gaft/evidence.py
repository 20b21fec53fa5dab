"""Lays out one task's runs side by side, with key pictures, within a budget of characters and images."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from gaft.endings import Ending
from gaft.errors import InvalidArgumentError
from gaft.facts import RunFacts, analyse_task
from gaft.key_pictures import Divergences, EvidenceImage, choose_images, choose_key_steps, round_robin
from gaft.languages.idioms import essential_code
from gaft.replies import read_reply, sentences
from gaft.run import Step
from gaft.signals import Signal

MIN_CHARS = 1000
# The default budget grows with the number of steps, between these bounds.
USUAL_CHARS, CHARS_PER_STEP, MAX_CHARS = 24_000, 800, 120_000
MAX_DETAILS = 3
# A longer line is a script or a dump, and is shortened whatever the budget.
MAX_LINE_CHARS = 4000
# Any less of a line is not worth reading.
MIN_LINE_CHARS = 60
KEY_STEP_SHARE = 4
"""How many times as much reasoning a key step keeps as another."""
_CUT = " … "


@dataclass(frozen=True)
class EvidencePack:
    """One task's runs as text and key pictures, with a sentence on each thing that did not fit."""

    body: str
    images: tuple[EvidenceImage, ...]
    images_left_out: tuple[str, ...]
    text_left_out: tuple[str, ...]

    @property
    def left_out(self) -> tuple[str, ...]:
        return self.images_left_out + self.text_left_out

    @property
    def text(self) -> str:
        """The body and then `left_out`, so that its reader knows what is missing."""
        return " ".join([f"{self.body}\n\nLeft out: pictures of most steps.", *self.left_out])


@dataclass(frozen=True)
class _Line:
    """One line about a step. When room is short, reasoning is cut first, then intent, and never an action."""

    label: str
    text: str = ""
    kind: Literal["reasoning", "intent", "action"] = "action"


def pack_evidence(
    runs: Mapping[str, RunFacts],
    *,
    max_images: int = 12,
    max_characters: int | None = None,
    max_width: int = 1280,
) -> EvidencePack:
    """Lay out one task's runs, given by name. Failed runs and their key steps get the budget first.

    Raises ValueError if the runs are not of exactly one task, or the budget is too small to say anything.
    """
    needed = CHARS_PER_STEP * sum(len(facts.steps) for facts in runs.values())
    budget = min(max(USUAL_CHARS, needed), MAX_CHARS) if max_characters is None else max_characters
    if max_images < 0 or budget < MIN_CHARS:
        raise InvalidArgumentError(f"the budget must be at least 0 images and {MIN_CHARS} characters")
    names = list(runs)
    task = analyse_task([*runs.values()])
    divergences = {names[each.run]: (names[each.reference], each.step) for each in task.divergences}
    key_steps = {name: choose_key_steps(name, facts, divergences) for name, facts in runs.items()}
    images, unseen = choose_images(runs, key_steps, max_images, max_width)
    notes = (f"Key pictures not shown: {_shorten(', '.join(unseen), 300)}.",) if unseen else ()
    head = "\n".join(_summary_lines(runs, divergences))
    numbers = range(1, max(len(facts.steps) for facts in runs.values()) + 1)
    key_order = list(dict.fromkeys(number for _, number in round_robin(key_steps)))
    heard: set[tuple[str, str]] = set()
    lines = {number: list(_step_lines(runs, number, heard)) for number in numbers}
    cuts: tuple[str, ...] = ("A … stands for words that were cut, or that were said before.",)

    def blocks(level: int) -> dict[int, str]:
        return {number: _format_block(lines[number], level, number in key_order) for number in numbers}

    def pack(level: int) -> EvidencePack:
        body = _join_blocks(head, blocks(level))
        return EvidencePack(body, images, notes, cuts if _CUT.strip() in body else ())

    levels = range(2 * MAX_LINE_CHARS, MIN_LINE_CHARS - 1, -10)
    if len(pack(levels[-1]).text) <= budget:
        fullest = pack(levels[bisect_left(levels, True, key=lambda level: len(pack(level).text) <= budget)])
        return fullest if len(fullest.text) <= budget else pack(levels[-1])

    # Even terse steps do not all fit. The room held back is for saying which were dropped.
    room = budget - len(replace(pack(levels[-1]), body="", text_left_out=cuts).text) - 260
    head = _shorten(head, room * 2 // 3)
    room -= len(head)
    terse, kept = blocks(levels[-1]), {}
    for number in dict.fromkeys([*key_order, *reversed(numbers)]):
        if len(terse[number]) + 2 <= room:
            kept[number] = terse[number]
            room -= len(terse[number]) + 2
    if dropped := [number for number in numbers if number not in kept]:
        cuts += (f"{len(dropped)} steps not listed: {_shorten(_format_ranges(dropped), 200)}.",)
    return EvidencePack(_join_blocks(head, kept), images, notes, cuts)


def _join_blocks(head: str, blocks: Mapping[int, str]) -> str:
    return "\n\n".join([head, *(blocks[number] for number in sorted(blocks))])


def _format_block(lines: Sequence[_Line], level: int, is_key: bool) -> str:
    """Format a step. Up to MAX_LINE_CHARS, `level` is the room for intent; what is over is for reasoning."""
    spare = max(0, level - MAX_LINE_CHARS) * (KEY_STEP_SHARE if is_key else 1)
    limits = {"action": MAX_LINE_CHARS, "intent": level, "reasoning": spare}
    kept = (line for line in lines if limits[line.kind] >= min(len(line.text), MIN_LINE_CHARS))
    return "\n".join(
        line.label + _shorten(line.text, min(limits[line.kind], MAX_LINE_CHARS)) for line in kept
    )


def _summary_lines(runs: Mapping[str, RunFacts], divergences: Divergences) -> Iterator[str]:
    instruction = next((facts.run.instruction for facts in runs.values() if facts.run.instruction), None)
    yield f"Instruction: {_shorten(instruction or 'not recorded', 2000)}"
    for name, facts in runs.items():
        score = "no score" if facts.run.score is None else f"score {facts.run.score:g}"
        line = f"Run {name}: {score}, {len(facts.steps)} steps, ending {facts.ending}.{_frame_sizes(facts)}"
        if facts.stop.reason and facts.ending is not Ending.crashed:
            line += f" {facts.stop.reason}"
        if name in divergences:
            line += f" It parts from run {divergences[name][0]} at step {divergences[name][1]}."
        if facts.run.answer:
            line += f" Its answer: {_shorten(_one_line(facts.run.answer), 400)}"
        yield line
        for kind in dict.fromkeys(signal.kind for signal in facts.signals):
            found = [signal for signal in facts.signals if signal.kind is kind]
            steps = _format_ranges([signal.step for signal in found])
            yield f"  signal {kind} at step {steps}. {_describe_signals(found)}"


def _frame_sizes(facts: RunFacts) -> str:
    """State the size of the screen on which the run's actions landed, and each change of it."""
    sized = ((step.size, step.step.number) for step in facts.steps if step.size)
    firsts = [next(group) for _, group in groupby(sized, key=lambda pair: pair[0])]
    sizes = [
        f"{w}x{h}" + (f" from step {number}" if at else "") for at, ((w, h), number) in enumerate(firsts)
    ]
    return f" The screen is {_shorten(', then '.join(sizes), 300)}." if sizes else ""


def _describe_signals(signals: Sequence[Signal]) -> str:
    """Describe signals of one kind, giving the steps of each where their details differ."""
    steps: dict[str, list[int]] = {}
    for signal in signals:
        steps.setdefault(signal.detail, []).append(signal.step)
    if len(steps) == 1:
        return signals[0].detail
    described = [f"Step {_format_ranges(numbers)}: {detail}" for detail, numbers in steps.items()]
    more = [f"And {len(described) - MAX_DETAILS} more."] if described[MAX_DETAILS:] else []
    return " ".join([*described[:MAX_DETAILS], *more])


def _step_lines(runs: Mapping[str, RunFacts], number: int, heard: set[tuple[str, str]]) -> Iterator[_Line]:
    """Yield each run's lines for a step. `heard` gains each run's sentences, so that none is shown twice."""
    yield _Line(f"Step {number}")
    seen: dict[tuple[object, ...], str] = {}
    for name, facts in runs.items():
        if number > len(facts.steps):
            continue
        step, effect = facts.steps[number - 1].step, facts.steps[number - 1].effect
        previous = facts.steps[number - 2].step if number > 1 else None
        calls = tuple(_model_lines(step))
        record = step.text, step.source, effect, step.error, step.feedback, tuple(step.notes.items()), calls
        if (twin := seen.setdefault(record, name)) != name:
            yield _Line(f"  {name}: as {twin}")
            continue
        yield _Line(f"  {name}:")
        if step.url and (previous is None or previous.url != step.url):
            yield _Line("    page: ", step.url, "intent")
        yield from calls
        if previous is None or previous.turn != step.turn:
            reply = read_reply(step)
            for label, text in (*reply.notes.items(), ("thought", reply.reasoning)):
                if new := _new_sentences(text, name, heard):
                    yield _Line(f"    {label}: ", new, "reasoning")
            if reply.intent:
                yield _Line("    said: ", reply.intent, "intent")
        yield _Line("    did: ", _one_line(essential_code(step)))
        if targets := [str(each.element) for each in step.actions if each.element and each.element.role]:
            yield _Line("    target: ", ", ".join(targets), "intent")
        if step.feedback:
            yield _Line("    feedback: ", _one_line(step.feedback), "intent")
        yield _Line(f"    screen: {effect}{'; refused: ' if step.error else ''}", step.error or "", "intent")


def _model_lines(step: Step) -> Iterator[_Line]:
    """Yield what the step's model calls gave back, where the step's own words do not already say it."""
    for exchange in step.exchanges:
        if exchange.error:
            yield _Line("    model call failed: ", _one_line(exchange.error), "intent")
        for text in (exchange.text, exchange.calls):
            if text.strip() and _one_line(text) not in _one_line(f"{step.text} {step.source}"):
                yield _Line("    model replied: ", _one_line(text), "reasoning")


def _new_sentences(text: str, run: str, heard: set[tuple[str, str]]) -> str:
    """Return the text with a mark for the sentences that the run has said before, or "" if all are."""
    pieces = []
    for is_old, group in groupby(sentences(text), key=lambda sentence: (run, sentence) in heard):
        pieces.append(_CUT.strip() if is_old else " ".join(group))
    heard.update((run, sentence) for sentence in sentences(text))
    return "" if pieces == [_CUT.strip()] else " ".join(pieces)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _shorten(text: str, limit: int) -> str:
    """Cut out the middle, since a conclusion or a call comes last."""
    if len(text) <= limit:
        return text
    half = max(1, (limit - len(_CUT)) // 2)
    return text[:half] + _CUT + text[-half:]


def _format_ranges(numbers: Sequence[int]) -> str:
    present = set(numbers)
    starts, ends = (sorted(n for n in present if n + side not in present) for side in (-1, 1))
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
