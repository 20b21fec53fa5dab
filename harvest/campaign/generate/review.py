"""Decides whether a proposed task is kept, and writes it beside the user's own without touching those."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from harvest.campaign.generate.application import Application
from harvest.campaign.generate.documents import Document, TaskError, map_values, parse_document, slug, to_toml
from harvest.campaign.generate.duplicates import Outline, outline_of
from harvest.envs.task_files import FORMAT, TASK_FIX, rows_by_task_id
from harvest.envs.task_folders import holds_web_tasks, read_task_folder
from harvest.errors import InputError
from harvest.formatting import counted
from harvest.progress import note
from harvest_core.files import read_toml
from harvest_core.records import FrozenModel
from splits import Suite

Cause = Literal["invalid", "not_allowed", "duplicate", "unproved"]


class Outcome(FrozenModel):
    """What became of one proposal. It has either a `file` and its `tasks`, or a `cause` and a `reason`."""

    name: str
    file: str | None = None
    """Relative to the output folder."""
    tasks: int = 0
    cause: Cause | None = None
    reason: str | None = None
    text: str = ""

    def announce(self) -> None:
        kept = f"kept     {self.file}: {counted(self.tasks, 'task')}"
        note(kept if self.file else f"dropped  {self.name}: {self.reason}")


def task_files_in(folder: Path) -> list[Path]:
    paths = sorted([*folder.glob("[!.]*.toml"), *folder.glob("[!.]*/[!.]*.toml")])
    return [path.absolute() for path in paths]


class Reviewer:
    """Keeps a proposal if it is valid, new and proved."""

    def __init__(self, application: Application, out: Path, others: Iterable[Path]) -> None:
        """`others` are further folders, whose tasks a new one must not repeat either."""
        self._application, self.out = application, out.absolute()
        self._outlines: dict[Path, Outline] = {}
        self._names: set[str] = set()
        for folder in {self.out, *others}:
            if paths := task_files_in(folder):
                if holds_web_tasks(folder) != (application.KIND == "web"):
                    raise InputError(
                        f"{folder} holds no {application.KIND} tasks, but others. Choose another."
                    )
                read_task_folder(folder)  # raises if a file is wrong
            for path in paths:
                self._remember(path, read_toml(path, TASK_FIX))

    def duplicate_of(self, document: Document, apart_from: Collection[Path] = ()) -> Path | None:
        outline = outline_of(document)
        alike = (path for path, other in self._outlines.items() if outline.resembles(other))
        return next((path for path in alike if path not in apart_from), None)

    def review(
        self, domain: str, name: str, document: Document, origin: str, variant_of: Path | None = None
    ) -> Outcome:
        """Return the outcome, but write nothing. The task may resemble the file that it is a variant of."""
        application, rows = self._application, document.get("parameters")
        name = self._free_name(slug(name, "task"), len(rows) if isinstance(rows, list) else 0)
        head = {"format": FORMAT, "group": name}
        document = map_values(head | document, lambda _, v: application.mask(v) if isinstance(v, str) else v)
        text = f"# {origin}, and proved by `harvest tasks generate`. Read it before use.\n{to_toml(document)}"

        def dropped(cause: Cause, reason: str) -> Outcome:
            return Outcome(name=name, cause=cause, reason=application.mask(reason), text=text)

        try:
            application.validate(document)
            Suite.of({(domain := slug(domain, "general")): [name]})
        except (TaskError, InputError) as error:
            return dropped("invalid", str(error))
        requests = outline_of(document).requests
        if len(set(requests)) < len(requests):
            return dropped("duplicate", "two rows of its parameters give the same request")
        if other := self.duplicate_of(document, [variant_of] if variant_of else []):
            return dropped("duplicate", f"it is nearly the same task as {other.stem}")
        if reason := application.why_unproved(document):
            return dropped("unproved", reason)
        return Outcome(name=name, file=f"{domain}/{name}.toml", tasks=len(requests), text=text)

    def write(self, outcome: Outcome) -> None:
        """Write a kept task, unless its file is there: an interrupted command may have got that far."""
        if outcome.file is None:
            return
        (path := self.out / outcome.file).parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name(f".{path.stem}.partial")).write_text(outcome.text, encoding="utf-8")
        try:
            if not path.exists():
                draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)
        self._remember(path, parse_document(outcome.text))

    def _remember(self, path: Path, document: Document) -> None:
        self._outlines[path] = outline_of(document)
        ids = rows_by_task_id(path.stem, document.get("parameters", []))
        self._names |= {name.casefold() for name in (path.stem, document.get("group", ""), *ids)}

    def _free_name(self, wanted: str, rows: int) -> str:
        """Return a name that no file, task or group has, nor will clash with through its rows."""
        on_disk = {path.stem.casefold() for path in self.out.glob("*/*.toml")}  # the user may be adding some
        name, version = wanted, 1
        while (self._names | on_disk) & {name, *rows_by_task_id(name, [{}] * rows)}:
            name = f"{wanted}-v{(version := version + 1)}"
        return name
