"""The local desktop, for generating its tasks. Whatever a model writes for it runs inside a guest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gaft import Action, ActionKind, Element, parse_actions
from harvest.campaign.generate.application import (
    NamedStep,
    RecordedStep,
    Trial,
    blank_task,
    mistyped,
    neighbour_of,
    target_of,
)
from harvest.campaign.generate.documents import Document, TaskError, read_as_file
from harvest.envs.desktop.environment import DesktopEnvironment, task_of
from harvest.envs.desktop.home import Files
from harvest.envs.desktop.taskfile import TaskFile, read_tasks
from harvest.envs.desktop.verifier import (
    _open_workbook,
)  # its file is part of the fingerprint, so the name stays
from harvest.masking import Masker
from harvest.records import Observation, StepResult

_SETTINGS = ".config/glib-2.0/settings/keyfile"
_NO_STEP = (ActionKind.move, ActionKind.wait, ActionKind.look, ActionKind.done)
MAX_TEXT_BYTES, MAX_CELLS = 20_000, 2000


class DesktopApplication:
    """An Application."""

    KIND, REQUEST, CHECKS = "desktop", "request", "verifier"
    START_KEYS: tuple[str, ...] = ("fixtures", "setup")

    def __init__(self, options: Mapping[str, Any]) -> None:
        # Steps name their controls, which only the accessibility tree has.
        self._desktop = DesktopEnvironment({**options, "accessibility": True})
        self._desktop.fingerprint()  # raises if the desktop is not installed
        self.mask, self.secrets = Masker(), list[str]()

    def close(self) -> None:
        self._desktop.close()

    def validate(self, document: Document) -> None:
        _read(document)

    def refusal(self, document: Document) -> str | None:
        for step in (step for task in _read(document) for step in (*task.reference, *task.near_miss)):
            if step.bash is not None or any(
                a.kind is ActionKind.code for a in parse_actions(step.action or "")
            ):
                return "steps may use only the mouse and the keyboard, and no bash or other code"
        return None

    def why_unproved(self, document: Document) -> str | None:
        for number, task in enumerate(tasks := _read(document), 1):
            if problems := self._desktop.prove_file(("", "the task"), task, None, twice=True).problems:
                return f"with row {number}, " * (len(tasks) > 1) + "; ".join(problems)
        return None

    def describe_data(self) -> str:
        (listed,) = self.query(["grep -h -m2 -e ^Name= -e ^Exec= /usr/share/applications/*.desktop"])
        return f"Its applications:\n{listed}"

    def query(self, queries: Sequence[str]) -> list[str]:
        self.start(blank_task(self))
        results = [self._desktop.run_script("bash", query) for query in queries]
        return [result.output + result.error for result in results]

    def start(self, document: Document) -> Observation:
        return self._desktop.reset(task_of(("", "the task"), _read(document)[0]))

    def step(self, action: str) -> StepResult:
        return self._desktop.step(action)

    def try_reference(self, document: Document) -> Trial:
        stopped_at, before, after = self._run_reference(document)
        last = self._desktop.observe()
        lines = (
            f"{e.role} {e.name!r}" + f", value={e.value[:200]!r}" * bool(e.value) + ", checked" * e.checked
            for e in last.elements
            if e.showing and (e.name or e.value)
        )
        changes = [
            *_file_checks(before, after),
            *({"file": _SETTINGS, "line": s} for s in _new_settings(before, after)),
        ]
        return Trial(stopped_at, "\n".join(lines), last.screenshot, "\n".join(f"{c!r:.600}" for c in changes))

    def start_at(self, url: str) -> Document:
        return {}

    def name_steps(self, recording: Sequence[RecordedStep], request: str) -> list[NamedStep]:
        steps: list[NamedStep] = []
        for recorded in recording:
            actions = [action for action in recorded.actions if action.kind not in _NO_STEP]
            named = [_name_action(action, recorded.before) for action in actions]
            # Only the first action saw the recorded screen.
            if None in named or any(action.point for action in actions[1:]):
                named = [NamedStep({"action": recorded.source})]
            for each in filter(None, named):
                goes_on = steps and "type" in each.step and "type" in steps[-1].step
                steps.append(_typing(steps.pop().step["type"] + each.step["type"]) if goes_on else each)
        return steps

    def propose_checks(self, document: Document) -> list[Document]:
        stopped_at, before, after = self._run_reference(document)
        if stopped_at:
            raise TaskError(f"the recorded steps, run again, stop at {stopped_at}")
        settings = [{"file": _SETTINGS, "matches": f"^{re.escape(s)}$"} for s in _new_settings(before, after)]
        return list(_file_checks(before, after)) or settings

    def _run_reference(self, document: Document) -> tuple[str | None, Files, Files]:
        self._desktop.start_task(task_of(("", "the task"), task := _read(document)[0]))
        before = self._desktop.files()
        return self._desktop.run_steps(task.reference), before, self._desktop.files()


def _read(document: Document) -> list[TaskFile]:
    return list(read_as_file(document, read_tasks).values())


def _name_action(action: Action, elements: Sequence[Element]) -> NamedStep | None:
    if action.kind is ActionKind.type:
        return _typing(action.text)
    if action.kind is ActionKind.hotkey and not any(key in "+ \n\t" for key in action.keys):
        return NamedStep({"press": "+".join(action.keys)})
    control = target_of(action, elements) if action.kind is ActionKind.click else None
    if control is None or action.button != "left" or action.clicks > 2 or not control.name:
        return None
    # A step clicks the middle of the last control of that name, and in a text the place matters.
    named = [e for e in elements if e.interactive and e.showing and e.name == control.name]
    if named[-1:] != [control] or control.role in ("text", "textbox"):
        return None
    verb, other = "click" if action.clicks == 1 else "double_click", neighbour_of(control, elements)
    return NamedStep({verb: control.name}, {verb: other.name} if other else None)


def _typing(text: str) -> NamedStep:
    return NamedStep({"type": text}, {"type": mistyped(text)})


def _file_checks(before: Files, after: Files) -> Iterator[Document]:
    """Yield a check for each file or folder that changed, other than the hidden ones."""
    for path in sorted({*before, *after}):
        if path.startswith(".") or "/." in path or before.get(path) == (content := after.get(path)):
            continue
        if content is None:
            yield {"file": path, "absent": True}
        elif content and (same := [name for name, old in before.items() if old == content]):
            yield {"file": path, "same_as": same[0]}
        elif path.endswith(".xlsx"):
            yield from _sheet_checks(path, content)
        elif path.endswith("/") or len(content) > MAX_TEXT_BYTES or b"\0" in content:
            yield {"file": path}
        else:
            yield {"file": path, "text": content.decode("utf-8-sig", "replace")}


def _sheet_checks(path: str, content: bytes) -> list[Document]:
    checks: list[Document] = [{"file": path}]
    if (books := _open_workbook(content)) is None:
        return checks
    for sheet, source in zip(books[0].worksheets, books[1].worksheets, strict=True):
        if sheet.max_row * sheet.max_column > MAX_CELLS:
            continue
        check: Document = {"file": path, "sheet": sheet.title}
        rows = [["" if cell is None else cell for cell in row] for row in sheet.iter_rows(values_only=True)]
        if all(type(cell) in (str, int, float) for row in rows for cell in row):
            check["rows"] = rows
        cells = [cell for row in source.iter_rows() for cell in row if cell.value is not None]
        formulas = [cell.coordinate for cell in cells if re.match(r"=.*[A-Z]\$?[0-9:]", str(cell.value))]
        bold = [cell.coordinate for cell in cells if cell.font.b]
        checks.append(
            check | {key: found for key, found in (("formulas", formulas), ("bold", bold)) if found}
        )
    return checks[1:] or checks


def _new_settings(before: Files, after: Files) -> list[str]:
    old, new = (files.get(_SETTINGS, b"").decode(errors="replace").splitlines() for files in (before, after))
    return [line for line in new if "=" in line and line not in old]
