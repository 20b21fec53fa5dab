"""Makes a task from a recording, with no model: its steps, checks, parameters and a near miss."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from harvest.campaign.generate.application import TYPED_PASSWORD, Application, NamedStep, RecordedStep
from harvest.campaign.generate.documents import Document, TaskError, map_values, slug, texts_in, to_toml
from harvest.campaign.generate.review import Outcome, Reviewer
from harvest.campaign.generate.web_checks import sql_literal
from harvest.envs.task_files import FORMAT, TASK_FIX, Fixture, placeholder_names, rows_by_task_id
from harvest.envs.web.taskfile import BUILT_IN
from harvest.errors import InfrastructureError
from harvest.validation import validate_document
from harvest_core.files import read_toml

MAX_NEAR_MISSES = 3
_TAKE_PARAMETERS = ("instruction", "request", "text", "type", "contains", "file")


@dataclass(frozen=True)
class Recording:
    """A request, and how it was met from a starting state."""

    request: str
    steps: Sequence[RecordedStep]
    start: Document
    origin: str
    domain: str = "recorded"
    group: str | None = None
    variant_of: Path | None = None


def starting_state(application: Application, path: Path, task_id: str | None = None) -> Document:
    """Return the keys of a task file that set the starting state, with the parameters that they use."""
    document = read_toml(path, TASK_FIX)
    start = {key: document[key] for key in application.START_KEYS if key in document}
    for files in (start[key] for key in ("files", "fixtures") if isinstance(start.get(key), dict)):
        for name, given in files.items():
            if (fixture := validate_document(Fixture, given, str(path))).source:
                files[name] = {"base64": fixture.with_source_inlined(path).base64}
    rows = document.get("parameters")
    by_id = rows_by_task_id(path.stem, rows if isinstance(rows, list) else [])
    row, used = by_id.get(task_id or "") or next(iter(by_id.values())), placeholder_names(texts_in(start))
    row = {name: value for name, value in row.items() if name in used} if isinstance(row, dict) else {}
    return start | ({"parameters": [row]} if row else {})


def task_from_recording(recording: Recording, application: Application, reviewer: Reviewer) -> Outcome:
    """Propose a task, and try near misses until one proves it. The outcome's text is the last draft."""
    name, draft = slug(re.sub(r'"[^"]*"', "", recording.request), "task", 4), Document()
    try:
        steps = application.name_steps(recording.steps, recording.request)
        if not (reference := [each.step for each in steps]):
            raise TaskError("the recording has no steps")
        writer = _TaskWriter(recording, application, reference)
        application.validate(draft := writer.document({"judge": True}))
        if other := reviewer.duplicate_of(draft, [recording.variant_of] if recording.variant_of else []):
            return Outcome(name=name, cause="duplicate", reason=f"it is nearly the same task as {other.stem}")
        if not (checks := application.propose_checks(draft)):
            raise TaskError("its steps change nothing that a check could read")
    except (TaskError, InfrastructureError) as error:
        text = application.mask(to_toml({key: value for key, value in draft.items() if key != "judge"}))
        return Outcome(name=name, cause="unproved", reason=str(error), text=text)
    writer.choose_parameters(checks)
    for near_miss in islice(_near_misses(steps, recording.request), MAX_NEAR_MISSES):
        document = writer.document({"near_miss": near_miss, application.CHECKS: checks})
        outcome = reviewer.review(recording.domain, name, document, recording.origin, recording.variant_of)
        if outcome.cause != "unproved" or "the near miss" not in str(outcome.reason):
            break
    return outcome


def _near_misses(steps: Sequence[NamedStep], request: str) -> Iterator[list[Document]]:
    """Yield the reference with one mistake in something that the request names, and then cut short."""
    reference = [each.step for each in steps]
    wrong = [
        [*reference[:number], each.mistake, *reference[number + 1 :]]
        for number, each in reversed(list(enumerate(steps)))
        if each.mistake and ("answer" in each.step or _holds(request, _subject(each.step)))
    ]
    yield from wrong[: MAX_NEAR_MISSES - 1]
    yield reference[:-1] or [steps[0].mistake or {"action": "DONE"}]


def _subject(step: Document) -> str:
    """Return what a step types or picks, or else what it clicks."""
    return str(step.get("text", next(iter(step.values())))).strip()


def _whole_words(value: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w{{]){re.escape(value)}(?![\w}}])")


def _holds(text: str, value: str) -> bool:
    return bool(value and _whole_words(value).search(text))


@dataclass
class _TaskWriter:
    """Writes recorded text into a task file, with a placeholder wherever a parameter's value stood."""

    recording: Recording
    application: Application
    reference: list[Document]
    values: dict[str, str] = field(default_factory=dict)

    def choose_parameters(self, checks: list[Document]) -> None:
        """Take each typed or picked value that the request gives and the checks look for."""
        taken = {*BUILT_IN, *self._start_row(), *(name[1:-1] for name in self.application.secrets)}
        for step in (step for step in self.reference if "text" in step or "type" in step):
            value, label = _subject(step), step.get("fill") or step.get("select") or ""
            words = re.findall(r"[a-z][a-z0-9]*", slug(label, "text")) or ["text"]
            name = "_".join(words if len(words) < 3 else words[:1])
            while name in taken:
                name += "2"
            is_secret = any(secret in value for secret in self.application.secrets)
            if _holds(self.recording.request, value) and value not in self.values.values() and not is_secret:
                without = map_values(checks, self._rewrite)
                self.values[name] = value
                if map_values(checks, self._rewrite) == without:
                    del self.values[name]
                taken |= self.values.keys()

    def document(self, more: Document) -> Document:
        recording, request = self.recording, self.application.REQUEST
        written: Document = map_values(
            {request: recording.request, "reference": self.reference} | more, self._rewrite
        )
        row = self._start_row() | {name: _as_number(value) for name, value in self.values.items()}
        head = {"format": FORMAT, request: written[request]} | (
            {"group": recording.group} if recording.group else {}
        )
        return head | recording.start | ({"parameters": [row]} if row else {}) | written

    def _start_row(self) -> Document:
        return dict(self.recording.start.get("parameters", [{}])[0])

    def _rewrite(self, key: str, given: Any) -> Any:
        if key == "rows":
            return next((f"{{{n}}}" for n, v in self.values.items() if _as_number(v) == given), given)
        if not isinstance(given, str):
            return given
        text = self._escape(given)
        for name, value in sorted(self.values.items(), key=lambda pair: -len(pair[1])):
            if key == "sql":
                text = text.replace(sql_literal(self._escape(value)), f"'{{{name}}}'")
            elif key in _TAKE_PARAMETERS:
                text = _whole_words(self._escape(value)).sub(f"{{{name}}}", text)
        return text

    def _escape(self, text: str) -> str:
        """Double the braces of what only looks like a placeholder."""
        if self.application.KIND != "web" and not (self.values or self._start_row()):
            return text  # a desktop task with no parameters has no placeholders
        kept = (*self.application.secrets, TYPED_PASSWORD)
        return re.sub(
            r"\{[A-Za-z_]\w*\}", lambda found: found[0] if found[0] in kept else f"{{{found[0]}}}", text
        )


def _as_number(value: str) -> str | int:
    return int(value) if re.fullmatch(r"[1-9][0-9]{0,14}", value) else value
