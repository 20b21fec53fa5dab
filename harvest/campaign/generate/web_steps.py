"""Turns what a person or an agent did on a web page into steps that name their controls."""

import contextlib
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from urllib.parse import urlsplit

from gaft import Action, ActionKind, Element
from harvest.campaign.generate.application import (
    TYPED_PASSWORD,
    NamedStep,
    RecordedStep,
    mistyped,
    neighbour_of,
    target_of,
)
from harvest.campaign.generate.documents import Document, TaskError
from harvest.envs.web.taskfile import RefusedActionError, WebSolutionStep
from harvest.masking import Masker

_HIDDEN = "•" * 8
"""The value that a filled password field shows."""
_NO_STEP = (ActionKind.scroll, ActionKind.move, ActionKind.wait, ActionKind.look)
_LEAVE_A_FIELD = ("enter", "return", "\n", "escape", "esc", "up", "down")
_LIST_INPUTS = (ActionKind.hotkey, ActionKind.type, *_NO_STEP)
"""What leaves an open list open."""
MAX_VALUE_SHOWN = 2000


def relative_address(address: str, url: str) -> str:
    """Return an address as a link from the application's `url`, whichever host and port it was seen on."""
    parts, base = urlsplit(address), urlsplit(url).path.rpartition("/")[0] + "/"
    if parts.scheme not in ("", "http", "https"):
        return ""
    return parts._replace(scheme="", netloc="", path=parts.path.removeprefix(base)).geturl()


class WebStepNamer:
    """Names one recording's steps. Typing and picking are read from the values that the controls then had."""

    def __init__(self, url: str, mask: Masker, not_secret: Sequence[str]) -> None:
        """A password is written out only if one of the texts `not_secret` holds it."""
        self._url, self._mask, self._not_secret = url, mask, not_secret
        self._steps: list[NamedStep] = []
        self._focus: Element | None = None
        self._open_list: tuple[Element, int] | None = None
        """A drop-down list that a click opened, and the number of steps before that click."""
        self._passwords: list[Document] = []

    def name_all(self, recording: Sequence[RecordedStep]) -> list[NamedStep]:
        for number, recorded in enumerate(recording, 1):
            self._focus = next((e for e in recorded.before if e.focused), None)
            try:
                if not self._name_pick(recorded):
                    for action in recorded.actions:
                        self._name_action(action, recorded)
            except RefusedActionError as error:
                raise TaskError(f"step {number} cannot be written down: {error}") from None
        for step in self._passwords:
            text = self._mask(step["text"])
            step["text"] = text if any(text in known for known in self._not_secret) else TYPED_PASSWORD
        return self._steps

    def _name_pick(self, recorded: RecordedStep) -> bool:
        """Name a choice that the mouse or the keyboard made, in a list that is open or has the focus."""
        box, steps_before = self._open_list or (self._focus, len(self._steps))
        if not all(action.kind in _LIST_INPUTS for action in recorded.actions):
            self._open_list = None
        if (
            box is None
            or box.role != "combobox"
            or any(a.kind is ActionKind.select for a in recorded.actions)
        ):
            return False
        if (value := _value_after(box, recorded)) in (None, box.value):
            return False
        if not _options(box, recorded.after):  # it is no native list, so its options are clicked by name
            return False
        del self._steps[steps_before:]  # they only opened the list and moved in it
        self._open_list = None
        self._select(box, str(value), recorded.after)
        return True

    def _name_action(self, action: Action, recorded: RecordedStep) -> None:
        elements = recorded.before
        control = target_of(action, elements)
        self._focus = control or (None if action.kind is ActionKind.click else self._focus)
        field = self._focus if self._focus and self._focus.role == "textbox" else None
        match action.kind:
            case ActionKind.click if field:
                pass  # `fill` needs no click before it
            case ActionKind.click if control and (action.button, action.clicks) == ("left", 1):
                self._open_list = (control, len(self._steps)) if control.role == "combobox" else None
                other = neighbour_of(control, elements)
                mistake = _named("click", other, elements) if other else None
                self._add(_named("click", control, elements), mistake)
            case ActionKind.select | ActionKind.type if control and _options(control, elements):
                self._select(control, action.text, elements)
            case ActionKind.type if field:
                self._type(field, action, recorded)
            case ActionKind.hotkey if field and action.keys and action.keys[-1].lower() not in _LEAVE_A_FIELD:
                self._edit(field, action, recorded)
            case ActionKind.upload if control:
                self._add(_named("upload", control, elements, action.text.rpartition("/")[2]))
            # Where the record has no elements, clicks go by position, so scrolling matters.
            case kind if kind not in _NO_STEP or (kind is ActionKind.scroll and not elements):
                self._name_without_control(action, recorded)

    def _name_without_control(self, action: Action, recorded: RecordedStep) -> None:
        if action.kind is ActionKind.hotkey:
            self._add({"press": "+".join(action.keys)})
        elif action.kind is ActionKind.navigate and action.text not in ("back", "forward", "reload"):
            self._add({"goto": relative_address(action.text, self._url)})
        elif action.kind is ActionKind.done:
            if action.text:
                self._add({"answer": action.text}, {"answer": "I could not find it."})
        elif len(recorded.actions) == 1:
            self._add({"action": recorded.source})
        else:
            raise RefusedActionError(f"its {action.kind.value} aims at no control that the record names")

    def _select(self, box: Element, label: str, elements: Sequence[Element]) -> None:
        others = [option for option in _options(box, elements) if option not in (label, box.value)]
        step = _named("select", box, elements, label)
        self._take_back(step)
        self._add(step, step | {"text": (others or [box.value])[-1]})

    def _type(self, field: Element, action: Action, recorded: RecordedStep) -> None:
        step = _named("fill", field, recorded.before, "")
        earlier, shown = self._take_back(step), _value_after(field, recorded)
        old = "" if action.replaces else earlier if earlier is not None else field.value.replace(_HIDDEN, "")
        submits = not action.replaces and action.text.endswith("\n") and shown is None
        text = old + (action.text[:-1] if submits else action.text)
        # What was selected is replaced, and the caret need not be at the end.
        if not action.replaces and shown not in (None, _HIDDEN, " ".join(text.split())[:MAX_VALUE_SHOWN]):
            text = str(shown)
        self._fill(step, text, is_password=_HIDDEN in (shown, field.value) or "passw" in field.name.lower())
        if submits:
            self._add({"press": "Enter"})

    def _edit(self, field: Element, action: Action, recorded: RecordedStep) -> None:
        step, shown = _named("fill", field, recorded.before, ""), _value_after(field, recorded)
        if shown == _HIDDEN and action.keys == ("backspace",):
            self._fill(step, (self._take_back(step) or "")[:-1], is_password=True)
        elif shown not in (None, field.value):
            self._take_back(step)
            self._fill(step, str(shown), is_password=shown == _HIDDEN)

    def _fill(self, step: Document, text: str, is_password: bool) -> None:
        step = step | {"text": text}
        self._add(step, None if is_password else step | {"text": mistyped(text)})
        self._passwords += [step] * is_password

    def _take_back(self, step: Document) -> str | None:
        """Remove the last step if it set the same control, and return its text."""
        if self._steps and self._steps[-1].step | {"text": step["text"]} == step:
            return str(self._steps.pop().step["text"])
        return None

    def _add(self, step: Document, mistake: Document | None = None) -> None:
        self._steps.append(NamedStep(step, mistake))


def _named(verb: str, control: Element, elements: Sequence[Element], text: str | None = None) -> Document:
    """Return the step that finds this control by its label. A click can also find it by its id."""
    step: Document = {verb: control.name} | ({} if text is None else {"text": text})
    with contextlib.suppress(RefusedActionError):
        for nth in range(1, len(elements) + 1 if control.name else 0):
            action = WebSolutionStep.model_validate(step | {"nth": nth}).as_action(elements, {})
            if action.partition("(")[2].startswith(repr(control.id)):
                return step | ({"nth": nth} if nth > 1 else {})
    if verb != "click":
        raise RefusedActionError(f"the {control.role} has no label")
    return {"action": f"click({control.id!r})"}


def _value_after(control: Element, recorded: RecordedStep) -> str | None:
    """Return the control's value after the step, or None if it has gone."""
    same = (e for e in recorded.after if (e.id, e.role, e.name) == (control.id, control.role, control.name))
    return next((element.value for element in same if element.focused or element.value), None)


def _options(box: Element, elements: Sequence[Element]) -> list[str]:
    following = list(dropwhile(lambda element: element.id != box.id, elements))[1:]
    return [option.name for option in takewhile(lambda e: e.role == "option" and not e.id, following)]
