"""Signals in the agent's words, and the means to pick out the English words that matter."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

from gaft.actions import same_place
from gaft.endings import Ending, find_ending
from gaft.run import Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import StepFacts

_COMMENT = re.compile(r"(?:^|\s)#(.*)")
_QUOTED = re.compile(r"\"([^\"\n]+)\"|“([^“”\n]+)”|(?<!\w)['\u2018]([^'\u2018\u2019\n]+)['\u2019](?!\w)")
_WORD = re.compile(r"[^\W_]+")
# Keeps an address, a date, a time or a file name in one piece.
_TOKEN = re.compile(r"\w+(?:[.@/:-]\w+)*")
_ORDINAL = re.compile(r"\d+(st|nd|rd|th)")
_SENTENCE_BREAK = re.compile(r"[.!?](?:\s+|$)|\n")

_GRAMMAR = """
    a about all also am an and any are as at be been but by can could do does for from has have i if in into
    is it its me my need now of on onto or our please s should so t that the their them then there these
    this to us want was we which will with would you your
"""
# Nearly every instruction and every step names a gesture or a widget, so sharing one proves nothing.
_INTERFACE = """
    box button checkbox choose click double drag dropdown element enter field icon input item key link menu
    option pick press radio scroll select tap text textarea textbox type write
"""
_COMMON = frozenset((_GRAMMAR + _INTERFACE).split())


def detect_unaddressed_values(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal the instruction's values that a finished run never typed or mentioned."""
    # A run that was cut short never claimed to have finished.
    if find_ending(run) not in (Ending.done, Ending.environment):
        return
    said = [part for step in run.steps for part in (step.text, *comments(step)) if part]
    # A silent agent may have clicked any of the values.
    if not said or not run.instruction or not has_word_spaces(run.instruction):
        return
    aimed_at = [action.element.name for step in run.steps for action in step.inputs if action.element]
    record = "\n".join([*said, *map(_typed_text, run.steps), *aimed_at, run.answer or ""])
    for value in quoted_values_and_names(run.instruction):
        if not re.search(rf"(?<!\w){re.escape(value)}(?!\w)", record, re.IGNORECASE):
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
    for step in (step for step in _described_steps(run) if step.point):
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
    return (next(turn) for _, turn in groupby(acting, key=lambda step: step.turn))


def comments(step: Step) -> list[str]:
    """Return the comments in a step's code, where some agents do all their talking."""
    return _COMMENT.findall(step.source)


def _typed_text(step: Step) -> str:
    """Return the text that a step sent, and any code that was not read."""
    return " ".join(action.text for action in step.inputs)


def quoted_values(text: str) -> list[str]:
    """Return what stands between quotation marks, without the sentence's own punctuation."""
    values = ("".join(groups).strip().rstrip(".,") for groups in _QUOTED.findall(text))
    return [value for value in values if value]


def without_quoted(text: str) -> str:
    return _QUOTED.sub("_", text)


def quoted_values_and_names(instruction: str) -> list[str]:
    """Return the quoted values, then the names: tokens with a digit, or a capital that starts no sentence."""
    found = quoted_values(instruction)
    for sentence in _SENTENCE_BREAK.split(without_quoted(instruction)):
        for index, token in enumerate(_TOKEN.findall(sentence)):
            marked = token if index else token[1:]
            named = any(map(str.isupper, marked)) or any(map(str.isdigit, token))
            if named and len(token) > 1 and token.lower() not in _COMMON and not _ORDINAL.fullmatch(token):
                found.append(token)
    return list(dict.fromkeys(found))


def content_words(text: str) -> set[str]:
    """Return the lower-case, singular words that name a subject. Any quoted word does."""
    words = {word for word in _WORD.findall(text.lower()) if not {word, _singular(word)} & _COMMON}
    words.update(_WORD.findall(" ".join(quoted_values(text)).lower()))
    return set(map(_singular, words))


def has_word_spaces(text: str) -> bool:
    """Whether spaces separate the words, as they do not in Chinese or Japanese."""
    return not any(letter.isalpha() and unicodedata.east_asian_width(letter) == "W" for letter in text)


def _singular(word: str) -> str:
    return word.removesuffix("s") if len(word) > 3 else word
