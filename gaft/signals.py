"""Signals: patterns in a run that point at a cause of failure. None depends on the score."""

from dataclasses import dataclass
from enum import StrEnum


class SignalKind(StrEnum):
    """The patterns that a program can recognise in a run."""

    repeat = "repeat"
    stall = "stall"
    cycle = "cycle"
    no_effect = "no_effect"
    retyped = "retyped"
    off_screen = "off_screen"
    wrong_scale = "wrong_scale"
    unparsed_plan = "unparsed_plan"
    refused = "refused"
    unaddressed = "unaddressed"
    off_topic = "off_topic"
    lookalike = "lookalike"
    typed_link = "typed_link"
    stray_entry = "stray_entry"
    unsubmitted = "unsubmitted"
    done_after_no_effect = "done_after_no_effect"
    gave_up = "gave_up"
    crashed = "crashed"

    @property
    def description(self) -> str:
        """A short general phrase, fit to label a failure mode."""
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    SignalKind.repeat: "repeats an action it has already tried",
    SignalKind.stall: "carries on while the screen stays the same",
    SignalKind.cycle: "goes back and forth between two actions or screens",
    SignalKind.no_effect: "sends an input that changes nothing",
    SignalKind.retyped: "types into a filled field without clearing it",
    SignalKind.off_screen: "points outside the screen",
    SignalKind.wrong_scale: "gives coordinates on another scale than the screen's",
    SignalKind.unparsed_plan: "writes a plan that becomes no action",
    SignalKind.refused: "sends an action that the environment refuses",
    SignalKind.unaddressed: "finishes with part of the instruction untouched",
    SignalKind.off_topic: "acts on something that the instruction does not mention",
    SignalKind.lookalike: "describes different places in the same words",
    SignalKind.typed_link: "types a name that the page offers as a link",
    SignalKind.stray_entry: "fills in a field that the instruction does not name",
    SignalKind.unsubmitted: "finishes with a form filled in and not sent",
    SignalKind.done_after_no_effect: "declares success after an input that changed nothing",
    SignalKind.gave_up: "gives up on a task not known to be infeasible",
    SignalKind.crashed: "crashes before the run ends",
}


@dataclass(frozen=True)
class Signal:
    """One occurrence of a pattern. `step` is a step's number, or 0 in a run that has no steps."""

    kind: SignalKind
    step: int
    detail: str
