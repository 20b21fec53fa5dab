"""Signals of inputs that went wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from textwrap import shorten

from gaft.actions import Action, ActionKind, Point, same_place
from gaft.run import Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import StepFacts

# Agent S3 sleeps for exactly this long when it cannot evaluate its own plan.
UNPARSED_SLEEP = 1.333
MAX_PLACES_NAMED = 4

_CLEARING_KEYS = frozenset({"backspace", "delete", "del"})
_COMMAND_KEYS = frozenset({"ctrl", "command", "cmd", "meta"})
_CARET_KEYS = frozenset({"home", "end", "left", "right"})


def had_no_effect(facts: StepFacts) -> bool:
    """Whether an input left the screen as it was. Ending the run is an effect, and a mere move needs none."""
    pressed = any(action.kind is not ActionKind.move for action in facts.step.inputs)
    # A download or a dialog shows in the environment's answer, and not on the screen.
    return pressed and facts.changed is False and not (facts.step.ends_run or facts.step.feedback)


def detect_failed_inputs(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal inputs that were off the screen, were refused or changed nothing."""
    for facts in steps:
        step = facts.step
        if facts.off_screen:
            screen = f"{facts.size.width}x{facts.size.height} " if facts.size else ""
            yield Signal(
                SignalKind.off_screen,
                step.number,
                f"Aiming at {_format_points(step)} leaves the {screen}screen.",
            )
        if step.error:
            reason = shorten(step.error, 160).rstrip(".")
            yield Signal(SignalKind.refused, step.number, f"The environment refused the action: {reason}.")
        elif had_no_effect(facts):
            target = next((action.element for action in step.inputs if action.element), None)
            where = (f" on {target}" if target else "") + (
                f" at {_format_points(step)}" if step.points else ""
            )
            yield Signal(
                SignalKind.no_effect, step.number, f"The input{where} changed nothing on the screen."
            )


def _format_points(step: Step) -> str:
    names = list(dict.fromkeys(map(str, step.points)))
    if len(names) > MAX_PLACES_NAMED:
        names[MAX_PLACES_NAMED - 1 :] = [f"{len(names) - MAX_PLACES_NAMED + 1} other places"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def detect_unparsed_plans(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal turns whose plan became no action."""
    acting = {step.turn for step in run.steps if step.actions}
    for step in run.steps:
        if step.actions == (Action(ActionKind.wait, seconds=UNPARSED_SLEEP),):
            detail = f"The plan became a sleep of {UNPARSED_SLEEP} seconds, so nothing was done."
            yield Signal(SignalKind.unparsed_plan, step.number, detail)
        elif step.turn not in acting and step.text.strip() and not step.error:
            detail = "The answer had words but no action, so nothing was done."
            yield Signal(SignalKind.unparsed_plan, step.number, detail)


def detect_retyped_fields(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal typing into a field that still holds earlier text."""
    fields, url = _FieldTracker(), ""
    for step in (facts.step for facts in steps if not facts.step.error):
        if step.url != url:
            fields, url = _FieldTracker(), step.url
        for action in step.inputs:
            if earlier := fields.apply_action(action, step.number):
                detail = f"Text goes into {earlier.place} again, with step {earlier.step}'s text not cleared."
                yield Signal(SignalKind.retyped, step.number, detail)


@dataclass(frozen=True)
class _TypedText:
    """Text that a step typed at a place."""

    place: Point
    step: int
    text: str


@dataclass
class _FieldTracker:
    """Follows the keyboard focus by where the agent clicked, and remembers which places hold text."""

    pointer: Point | None = None
    focus: Point | None = None
    just_clicked: bool = False
    entries: list[_TypedText] = field(default_factory=list)

    def apply_action(self, action: Action, step: int) -> _TypedText | None:
        """Apply one action. Return the entry that it typed on top of, if any."""
        if action.point is not None:
            self.pointer = None if action.relative else action.point
        if action.kind is ActionKind.type:
            if action.element is not None:  # it focuses the field by itself
                self.focus, self.just_clicked = action.point, True
            if action.replaces:
                self._clear_focused_field()
            return self._type_text(action.text, step)
        if action.kind is ActionKind.click:
            self.focus, self.just_clicked = self.pointer, True
            if action.clicks > 1:
                self._clear_focused_field()
        elif action.kind is ActionKind.hotkey:
            self._press_keys({key.lower() for key in action.keys})
        elif action.kind in (ActionKind.scroll, ActionKind.navigate, ActionKind.tab):
            # Other fields now lie at the places remembered.
            self.entries.clear()
        elif action.kind is not ActionKind.move:
            # A drag, a held key or unread code may have selected the text, or moved the focus.
            self._clear_focused_field()
            self.focus = None
        return None

    def _type_text(self, text: str, step: int) -> _TypedText | None:
        if self.focus is None or not text:
            return None
        earlier = next((entry for entry in self.entries if same_place(entry.place, self.focus)), None)
        # New words straight after the last ones only continue them.
        continues = earlier is not None and not self.just_clicked and earlier.text != text
        self._clear_focused_field()
        self.entries.append(_TypedText(self.focus, step, text))
        self.just_clicked = False
        if "\n" in text or "\t" in text:
            self.focus = None
        return None if continues else earlier

    def _press_keys(self, keys: set[str]) -> None:
        selects = ("a" in keys and keys & _COMMAND_KEYS) or ("shift" in keys and keys & _CARET_KEYS)
        if selects or keys & _CLEARING_KEYS:
            self._clear_focused_field()
        elif not keys <= _CARET_KEYS:
            self.focus = None

    def _clear_focused_field(self) -> None:
        self.entries = [entry for entry in self.entries if not same_place(entry.place, self.focus)]
