"""Signals: patterns in a run that point at a cause of failure. None depends on the score."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class SignalKind(StrEnum):
    """The patterns that a program can recognise in a run."""

    repeat = "repeat", "repeats an action it has already tried"
    stall = "stall", "carries on while the screen stays the same"
    cycle = "cycle", "goes back and forth between two actions or screens"
    no_effect = "no_effect", "sends an input that changes nothing"
    retyped = "retyped", "types into a filled field without clearing it"
    off_screen = "off_screen", "points outside the screen"
    wrong_scale = "wrong_scale", "gives coordinates on another scale than the screen's"
    unparsed_plan = "unparsed_plan", "writes a plan that becomes no action"
    refused = "refused", "sends an action that the environment refuses"
    unaddressed = "unaddressed", "finishes with part of the instruction untouched"
    off_topic = "off_topic", "acts on something that the instruction does not mention"
    lookalike = "lookalike", "describes different places in the same words"
    typed_link = "typed_link", "types a name that the page offers as a link"
    stray_entry = "stray_entry", "fills in a field that the instruction does not name"
    unsubmitted = "unsubmitted", "finishes with a form filled in and not sent"
    done_after_no_effect = "done_after_no_effect", "declares success after an input that changed nothing"
    gave_up = "gave_up", "gives up on a task not known to be infeasible"
    crashed = "crashed", "crashes before the run ends"
    invalid_python = "invalid_python", "writes an action that is not valid Python"
    unlogged_turns = "unlogged_turns", "spends turns that produce no logged action"
    only_scrolls = "only_scrolls", "does nothing but scroll until the run ends"
    resized = "resized", "aims as before after the screen has changed size"
    not_as_said = "not_as_said", "sends another action than the one that it described"
    bad_argument = "bad_argument", "sends an action with an empty or malformed argument"
    undone = "undone", "reaches the goal and then undoes it"

    description: str
    """A short general phrase, fit to label a failure mode."""

    def __new__(cls, value: str, description: str = "") -> Self:
        kind = str.__new__(cls, value)
        kind._value_ = value
        kind.description = description
        return kind

    @property
    def label(self) -> str:
        """`description` with a capital first letter."""
        return self.description[0].upper() + self.description[1:]

    @property
    def rests_on_words(self) -> bool:
        """Whether it depends on what the agent says. The others rest on actions and screens alone."""
        return self in _FROM_WORDS

    @property
    def is_cause(self) -> bool:
        """Whether it is a mechanical fault that can fail a run by itself. The others are symptoms."""
        return self in _CAUSES


_CAUSES = frozenset(
    {
        SignalKind.resized,
        SignalKind.wrong_scale,
        SignalKind.not_as_said,
        SignalKind.unparsed_plan,
        SignalKind.bad_argument,
        SignalKind.invalid_python,
        SignalKind.refused,
        SignalKind.crashed,
        SignalKind.undone,
    }
)
_FROM_WORDS = frozenset(
    {
        SignalKind.unparsed_plan,
        SignalKind.unaddressed,
        SignalKind.off_topic,
        SignalKind.lookalike,
        SignalKind.not_as_said,
    }
)


@dataclass(frozen=True)
class Signal:
    """One occurrence of a pattern. `step` is a step's number, or 0 in a run that has no steps."""

    kind: SignalKind
    step: int
    detail: str
    correction: str | None = None
    """The action that the step should have been, where the pattern itself shows that."""
