"""Finds actions that are not what the agent said that it would do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import shorten

from gaft.actions import Action, ActionKind, Element, Point, same_place
from gaft.detectors.words import comments, quoted_values
from gaft.languages import parse_actions
from gaft.replies import actions_of, read_reply, stated_code
from gaft.run import Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import StepFacts

# Two dead clicks near each other may both be on one disabled control.
MIN_PLACES_TRIED = 3
APART_PIXELS = 40
_NAME = r"[\"“'\u2018]([^\"“”'\u2018\u2019\n]{1,80})[\"”'\u2019](?!\w)"
_CLICKS = re.compile(
    rf"\b(?:click|tap|press)(?:ing)?(?: on)?(?: the)?(?: button| link)? {_NAME}", re.IGNORECASE
)
_TYPES = re.compile(rf"\b(?:type|typing|write)(?: in)? {_NAME}", re.IGNORECASE)
_FIELD = re.compile(rf"\b(?:into|in)(?: the)? {_NAME}", re.IGNORECASE)
_ENDINGS = (ActionKind.done, ActionKind.fail)
_TEXT_KINDS = (ActionKind.type, ActionKind.select)


def detect_actions_not_as_said(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal each turn whose action differs from the call in its reply, or from what its words name."""
    missed, code = dict(_misses_of_one_target(steps)), ""
    for _, group in groupby(run.steps, key=lambda step: step.turn):
        turn = list(group)
        step, sent = turn[0], [action for each in turn for action in each.actions]
        if not sent or any(action.kind is ActionKind.code for action in sent):
            continue
        previous, code = code, stated_code(step)
        if code and code == previous and sent[-1].kind is ActionKind.fail:
            continue  # giving up on a repeated call is a guard at work, and the fault lies earlier
        if code and (difference := _difference_from_call(actions_of(code), sent, turn)):
            detail = f"The reply says `{shorten(code, 160)}`, but {difference}."
            yield Signal(SignalKind.not_as_said, step.number, detail, code)
        elif signal := _difference_from_words(step, sent):
            yield signal
        elif step.number in missed:
            yield Signal(SignalKind.not_as_said, step.number, missed[step.number])


def _difference_from_call(said: Sequence[Action], sent: Sequence[Action], turn: Sequence[Step]) -> str | None:
    """Say how what was sent falls short of the call. A harness may add actions, and convert coordinates."""
    step = turn[0]
    if any(each.error for each in turn[:-1]) or (turn[-1].error and len(said) > len(sent)):
        return None  # a refusal ends a turn early
    for wanted in said:
        if wanted.kind in _ENDINGS:
            answers = [each.text for each in sent if each.kind is wanted.kind]
            if wanted.text.strip() and answers and not any(_holds(each, wanted.text) for each in answers):
                return f"the answer that was sent is {shorten(answers[-1], 80)!r}"
        elif wanted.kind in (ActionKind.wait, ActionKind.look, ActionKind.move):
            continue
        elif not (alike := [each for each in sent if each.kind is wanted.kind]):
            # Another input may be the same one in other words, as Enter is for a typed line break.
            if len(sent) < len(said) or not any(each.inputs for each in turn):
                return f"no {wanted.kind} action was sent"
        elif wanted.kind in _TEXT_KINDS and not any(_holds(each.text, wanted.text) for each in alike):
            return f"the text that was sent is {shorten(alike[0].text, 80)!r}"
        elif wanted.kind is ActionKind.scroll and all(each.amount * wanted.amount < 0 for each in alike):
            return "the scroll went the other way"
        elif wanted.kind is ActionKind.click and all(each.clicks < wanted.clicks for each in alike):
            return "a single click was sent"
        elif (target := _stated_target(wanted, step)) and not any(_hits(each, target) for each in alike):
            return f'it missed the {target.role} "{target.name}" and went to {_place_of(alike[0])}'
    return None


def _holds(sent: str, wanted: str) -> bool:
    return " ".join(wanted.split()) in " ".join(sent.split())


def _stated_target(action: Action, step: Step) -> Element | None:
    """Return the control that a call names by its id, or by a point that is its very centre."""
    controls = (each for each in step.elements if each.interactive)
    if action.element:
        return next((each for each in controls if each.id == action.element.id), None)
    if action.point and not action.relative:
        return next(
            (each for each in controls if each.showing and same_place(each.centre, action.point)), None
        )
    return None


def _hits(action: Action, control: Element) -> bool:
    """Whether the action may have gone to the control. One with no target goes wherever the focus is."""
    if action.element and action.element.id == control.id:
        return True
    if action.point is None or action.relative:
        return action.element is None
    return (
        0 <= action.point.x - control.x <= control.width and 0 <= action.point.y - control.y <= control.height
    )


def _place_of(action: Action) -> str:
    return str(action.element or action.point)


def _words_of(step: Step) -> str:
    return " ".join([read_reply(step).intent, *comments(step)])


def _difference_from_words(step: Step, sent: Sequence[Action]) -> Signal | None:
    """Compare the action with words such as: click "Save", or type "Paris" into the "City" field."""
    words = _words_of(step)
    typed = [each.text for each in sent if each.kind is ActionKind.type]
    texts = _TYPES.findall(words)
    named = any(_holds(each, value) for each in typed for value in (*texts, *quoted_values(words)))
    if len(texts) == 1 and typed and not named:
        detail = f"The agent says that it types {texts[0]!r}, but {shorten(typed[0], 80)!r} was sent."
        return Signal(SignalKind.not_as_said, step.number, detail, _replaced(step, typed[0], texts[0]))
    fields = _FIELD.findall(words) if any(each.kind in _TEXT_KINDS for each in sent) else []
    names = {_label(name) for name in (*_CLICKS.findall(words), *fields)}
    aimed = [
        each
        for each in sent
        if each.kind in (ActionKind.click, *_TEXT_KINDS) and (each.point or each.element)
    ]
    if not names or not aimed or any(a.element and _mentions(words, a.element.name) for a in aimed):
        return None
    meant = [each for each in step.elements if each.interactive and _label(each.name) in names]
    mentioned = [each for each in step.elements if each.interactive and _mentions(words, each.name)]
    if not meant or any(_hits(action, control) for action in aimed for control in (*meant, *mentioned)):
        return None
    detail = f'It names the {meant[0].role} "{meant[0].name}", but the action went to {_place_of(aimed[0])}.'
    correction = _aimed_at(step, meant[0]) if len(meant) == 1 else None
    return Signal(SignalKind.not_as_said, step.number, detail, correction)


def _label(name: str) -> str:
    return " ".join(name.casefold().split()).rstrip(":.,")


def _mentions(words: str, name: str) -> bool:
    return bool(label := _label(name)) and bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", _label(words)))


def _replaced(step: Step, old: str, new: str) -> str | None:
    """Return the step's source with one text argument replaced, if it stands there exactly once."""
    spellings = [each for each in dict.fromkeys((repr(old), f'"{old}"')) if step.source.count(each) == 1]
    return step.source.replace(spellings[0], repr(new)) if spellings else None


def _aimed_at(step: Step, control: Element) -> str | None:
    """Return the step's source with the control as its target."""
    written = [each for each in parse_actions(step.source) if each.point or each.element]
    if len(written) != 1:
        return None
    if written[0].element:
        return _replaced(step, written[0].element.id, control.id) if control.id else None
    return step.with_points(lambda x, y: control.centre) if control.showing else None


def _misses_of_one_target(steps: Sequence[StepFacts]) -> Iterator[tuple[int, str]]:
    """Without elements: one named control is clicked at several places on one screen, and nothing happens."""
    tries: dict[tuple[str, str | None], dict[int, Point]] = defaultdict(dict)
    for facts in steps:
        step = facts.step
        if facts.changed is False and len(step.points) == 1 and not facts.off_screen:
            names = set(_CLICKS.findall(_words_of(step)))
            if len(names) == 1 and not step.elements:
                tries[names.pop(), facts.screen_before][step.number] = step.points[0]
    for (name, _), points in tries.items():
        places: list[Point] = []
        for point in points.values():
            if all(point.distance_to(other) > APART_PIXELS for other in places):
                places.append(point)
        if len(places) >= MIN_PLACES_TRIED:
            detail = (
                f'It says that it clicks "{name}", but tries {len(places)} different places to no effect.'
            )
            yield from ((number, detail) for number in points)
