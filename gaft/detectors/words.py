"""Signals in the agent's words, compared with the instruction and with its other words."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from gaft.actions import ActionKind, same_place
from gaft.run import Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import Ending, StepFacts, find_ending
from gaft.vocabulary import content_words, has_word_spaces, mentions, quoted_values_and_names

_COMMENT = re.compile(r"(?:^|\s)#(.*)")


def detect_unaddressed_values(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal the instruction's values that a finished run never typed or mentioned."""
    # A run that was cut short never claimed to have finished.
    if find_ending(run) not in (Ending.done, Ending.environment):
        return
    said = [part for step in run.steps for part in (step.text, *_COMMENT.findall(step.source)) if part]
    # A silent agent may have clicked any of the values.
    if not said or not run.instruction or not has_word_spaces(run.instruction):
        return
    aimed_at = [action.element.name for step in run.steps for action in step.inputs if action.element]
    record = "\n".join([*said, *map(_typed_text, run.steps), *aimed_at, run.answer or ""])
    for value in quoted_values_and_names(run.instruction):
        if not mentions(record, value):
            detail = f'The run ended although "{value}" from the instruction was never typed or mentioned.'
            yield Signal(SignalKind.unaddressed, run.steps[-1].number, detail)


def detect_off_topic_steps(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    wanted = content_words(run.instruction) if run.instruction and has_word_spaces(run.instruction) else set()
    for step in _described_steps(run):
        words = content_words(step.text)
        if wanted and words and not words & wanted:
            detail = "The agent's words for this step share no content word with the instruction."
            yield Signal(SignalKind.off_topic, step.number, detail)


def detect_lookalike_descriptions(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal different places that the agent describes in the same words."""
    places: dict[str, list[Step]] = {}
    for step in _described_steps(run):
        if step.point is None:
            continue
        earlier = places.setdefault(" ".join(step.text.split()), [])
        if any(same_place(other.point, step.point) for other in earlier):
            continue
        if earlier:
            first = earlier[0]
            detail = f"The same words describe {step.point} here and {first.point} in step {first.number}."
            yield Signal(SignalKind.lookalike, step.number, detail)
        earlier.append(step)


def _described_steps(run: Run) -> Iterator[Step]:
    """Yield the first input of each turn, since the steps of a turn share one text."""
    acting = (step for step in run.steps if step.inputs and step.text.strip())
    for _, turn in groupby(acting, key=lambda step: step.turn):
        yield next(turn)


def _typed_text(step: Step) -> str:
    """Return the text that a step sent, in one piece even if it went key by key, and any code not read."""
    pieces = []
    for action in step.inputs:
        key = action.keys[0] if action.kind is ActionKind.hotkey and len(action.keys) == 1 else ""
        pieces.append(key if len(key) == 1 else f" {action.text} " if action.text else " ")
    return "".join(pieces)
