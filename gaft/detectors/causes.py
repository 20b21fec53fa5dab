"""Signals of mechanical causes: a screen that changed size, a bad argument, and work that was undone."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import shorten

from gaft.actions import Action, ActionKind, Element, Point, control_at, same_actions
from gaft.detectors.words import quoted_values
from gaft.endings import Ending, find_ending
from gaft.languages import has_bad_arguments, parse_actions
from gaft.pixels import Size
from gaft.run import Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import StepFacts

# After a resize, one dead click is ordinary.
MIN_DEAD_CLICKS = 2
# A box or a switch changes less of the screen than this, and a menu more.
TOGGLE_FRACTION = 0.002
# What a program leaves where a value should be, and what a second round of escaping or encoding leaves.
_NO_VALUE = re.compile(r"\A\s*(?:None|null|undefined|NaN|\[object Object\]|\{\{?[a-z_]*\}\}?|%s)\s*\Z")
_MANGLED = re.compile(
    r"\\n\Z|\\u[0-9a-f]{4}|&(?:amp|quot|#39|#x27);|\ufffd|\u00c3[\u0080-\u00bf]|\u00e2\u20ac"
)
_CHORD_AS_KEY = re.compile(r"(?:ctrl|control|alt|shift|cmd|command)[+ -]\S.*")
_UNDO_KEYS = (("ctrl", "z"), ("command", "z"))
_TOGGLES = ("checkbox", "switch")


def detect_stale_size(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal steps that aim as if the screen still had its first size: the first, and each that misses."""
    old = next((facts.size for facts in steps if facts.size), None)
    aimed = [facts for facts in steps if facts.size not in (None, old) and _aims_by_position(facts.step)]
    if old is None or not aimed:
        return
    outside = [f for f in aimed if f.off_screen and all(_is_within(point, old) for point in f.step.points)]
    dead = [facts for facts in aimed if facts.changed is False]
    if not outside and len(dead) < max(MIN_DEAD_CLICKS, len(aimed) / 2):
        return
    for facts in aimed:
        if (new := facts.size) and (facts is aimed[0] or facts in outside or facts in dead):
            detail = (
                f"The screen went from {old.width}x{old.height} to {new.width}x{new.height}. Of the "
                f"{len(aimed)} steps that then aimed, {len(outside)} left it and {len(dead)} did nothing."
            )
            yield Signal(SignalKind.resized, facts.step.number, detail, rescaled(facts.step, old, new))


def rescaled(step: Step, old: Size, new: Size) -> str | None:
    """Return the step's source with its positions converted from one size of screen to another."""
    return step.with_points(
        lambda x, y: Point(*new.nearest_pixel(x * new.width / old.width, y * new.height / old.height))
    )


def _aims_by_position(step: Step) -> bool:
    return bool(step.points) and not any(action.element for action in parse_actions(step.source))


def _is_within(point: Point, size: Size) -> bool:
    return 0 <= point.x < size.width and 0 <= point.y < size.height


def detect_bad_arguments(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal each step with an argument that is empty, of the wrong type, or mangled."""
    for step in run.steps:
        problems = (_argument_problem(action, step, run.instruction or "") for action in step.actions)
        if problem := next(filter(None, problems), None):
            yield Signal(SignalKind.bad_argument, step.number, problem)


def _argument_problem(action: Action, step: Step, instruction: str) -> str | None:
    kind, text = action.kind, action.text
    if kind is ActionKind.code:
        return (
            f"`{shorten(text, 120)}` has arguments that it cannot take." if has_bad_arguments(text) else None
        )
    if action.element and (not action.element.id.strip() or _NO_VALUE.match(action.element.id)):
        return f"The element's id is {action.element.id!r}."
    if chord := next(filter(_CHORD_AS_KEY.fullmatch, action.keys), None):
        return f"{chord!r} is given as the name of one key."
    if kind is ActionKind.scroll and not action.amount:
        return "It scrolls by nothing."
    if kind is ActionKind.done and not text.strip():
        return (
            "The answer is empty."
            if "send_msg_to_user" in step.source and instruction.endswith("?")
            else None
        )
    if kind not in (ActionKind.type, ActionKind.select, ActionKind.navigate, ActionKind.done):
        return None
    if not text:
        return None if _clears_or_focuses(action, step) else f"The text of its {kind} action is empty."
    mangled = _NO_VALUE.match(text) or (kind is ActionKind.type and _MANGLED.search(text))
    if (
        mangled
        and kind is not ActionKind.select
        and mangled[0].strip().casefold() not in instruction.casefold()
    ):
        return f"The text {shorten(text, 80)!r} is a placeholder, or was escaped or encoded once too often."
    if kind is ActionKind.type and text[0] == text[-1] in "\"'" and text[1:-1] in quoted_values(instruction):
        return f"The text {shorten(text, 80)} is typed with the instruction's quotation marks."
    return None


def _clears_or_focuses(action: Action, step: Step) -> bool:
    """Whether an empty text has a purpose: to focus a field, or to empty one that may hold something."""
    if action.element is None:
        return False
    field = next((each for each in step.elements if each.id == action.element.id), None)
    return not action.replaces or "clear" in step.source or field is None or bool(field.value)


def detect_undone_work(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal a step that takes back what the run had achieved, if that is never put right."""
    found = {
        **dict(_screen_reverted(run, steps)),
        **dict(_boxes_reverted(run)),
        **dict(_values_replaced(run)),
    }
    yield from (Signal(SignalKind.undone, number, detail) for number, detail in found.items())


def _values_replaced(run: Run) -> Iterator[tuple[int, str]]:
    """Find a value of the instruction's that was entered in a field, and replaced there by another."""
    entries = [
        (step, action.element, action.text)
        for step in run.steps
        for action in (() if step.error else step.inputs)
        if action.element and action.element.name and (action.replaces or action.kind is ActionKind.select)
    ]
    wanted = quoted_values(run.instruction or "")
    for index, (step, field, text) in enumerate(entries):
        later = entries[index + 1 :]
        if text not in wanted or any(text in other for _, _, other in later):
            continue
        for other, place, new in later:
            stayed = all(each.url == step.url for each in run.steps[step.number : other.number])
            if (place.role, place.name) == (field.role, field.name) and stayed:
                yield other.number, f'Step {step.number} put "{text}" in {field}, and this makes it "{new}".'
                break


def _boxes_reverted(run: Run) -> Iterator[tuple[int, str]]:
    """Find a box that the instruction names, and that the run's clicks leave as it was at first."""
    clicks: dict[tuple[str, Point], list[tuple[Step, Element]]] = defaultdict(list)
    for step in run.steps:
        for action in () if step.error else step.inputs:
            may_toggle = action.kind is ActionKind.click and (
                not action.element or action.element.role in _TOGGLES
            )
            box = control_at(action.point, step.elements) if may_toggle and action.point else None
            if (
                box
                and box.role in _TOGGLES
                and box.name
                and box.name.casefold() in (run.instruction or "").casefold()
            ):
                clicks[box.name, box.centre].append((step, box))
    for (_, first), *later in clicks.values():
        if later and later[-1][1].checked != first.checked:
            yield later[-1][0].number, f'This sets the {first.role} "{first.name}" back to how it began.'


def _screen_reverted(run: Run, steps: Sequence[StepFacts]) -> Iterator[tuple[int, str]]:
    """Find a last change before DONE that brings the screen back, by Undo or a second click on a switch."""
    changes = [facts for facts in steps if facts.changed and facts.step.inputs]
    if len(changes) < 2 or find_ending(run) is not Ending.done:
        return
    work, last = changes[-2:]
    is_small = last.change is not None and last.change.fraction < TOGGLE_FRACTION and last.change.near_action
    flips = is_small and same_actions(work.step.inputs, last.step.inputs)
    is_back = work.screen_before is not None and last.screen_after == work.screen_before
    if is_back and (flips or last.step.inputs[-1].keys in _UNDO_KEYS):
        yield last.step.number, f"This puts the screen back as it was before step {work.step.number}."
