"""Writes an export's files."""

import contextlib
import glob
import hashlib
import json
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from harvest.errors import InputError
from harvest.records import digest
from harvest.report.export.rows import FORMAT, ExportRow, Manifest, Provenance

MANIFEST = "export.json"
TABLES = ("train", "groups", "grounding")
_EXPORT_FILES = {MANIFEST, "README.md", "images", *(f"{table}.jsonl" for table in TABLES)}


class ExportFolder:
    """An export that is being written: its tables, images and manifest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.rows: Counter[str] = Counter()
        self._images: set[str] = set()
        self._seen: set[str] = set()
        self._runs: dict[str, Provenance] = {}
        self._frames: dict[str, Path] = {}
        (folder / "images").mkdir(parents=True)
        for table in TABLES:
            (folder / f"{table}.jsonl").touch()

    def image_name(self, frame: Path | None) -> str:
        """Name a frame by its content. It is copied only once a row that names it is added."""
        assert frame is not None
        name = f"images/{hashlib.sha256(frame.read_bytes()).hexdigest()[:32]}{frame.suffix}"
        self._frames[name] = frame
        return name

    def is_new(self, *content: object) -> bool:
        """Whether this content has not been seen before. It is then remembered."""
        known = len(self._seen)
        self._seen.add(digest(ascii(content)))
        return len(self._seen) > known

    def add_rows(self, table: str, rows: Iterable[ExportRow]) -> None:
        with (self._folder / f"{table}.jsonl").open("a", encoding="ascii") as file:
            for row in rows:
                # Escaped, since some readers of lines also split them at U+2028 and the like.
                file.write(json.dumps(row.model_dump(mode="json", exclude_none=True)) + "\n")
                self.rows[table] += 1
                self._runs[row.provenance.rollout] = row.provenance
                for name in set(row.images) - self._images:
                    shutil.copyfile(self._frames[name], self._folder / name)  # a link could alter a rollout
                    self._images.add(name)

    def write_manifest(self, left_out: dict[str, int]) -> Manifest:
        """Write the manifest, and the README in whose header `datasets` finds the non-empty tables."""
        manifest = Manifest(
            **{table: self.rows[table] for table in TABLES},
            images=len(self._images),
            runs=len(self._runs),
            tasks=tuple(sorted({run.task_id for run in self._runs.values()})),
            judged_runs=sum(not run.verified for run in self._runs.values()),
            left_out=left_out,
        )
        (self._folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        configs = "".join(
            f"- config_name: {table}\n  data_files: {table}.jsonl\n" for table in TABLES if self.rows[table]
        )
        (self._folder / "README.md").write_text(
            f"---\nconfigs:\n{configs}---\n\nRuns of search tasks, exported by Harvest in format "
            f"{manifest.format}. The paths under `images` count from this folder.\n",
            encoding="utf-8",
        )
        return manifest


@contextlib.contextmanager
def replace_export_folder(out: Path) -> Iterator[ExportFolder]:
    """Yield a new export, which replaces `out` if the block succeeds. `out` may hold only an export."""
    out = out.resolve()
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # a damaged export is replaced
        if (written := json.loads((out / MANIFEST).read_bytes())["format"]) > FORMAT:
            raise InputError(
                f"{out / MANIFEST} has format {written}, newer than this Harvest writes. Upgrade Harvest, or "
                "give --out another folder."
            )
    names = {entry.name for entry in out.iterdir()} if out.is_dir() else set()
    if names and not (MANIFEST in names and names <= _EXPORT_FILES):
        raise InputError(
            f"{out} holds {min(names - _EXPORT_FILES or names)}, which is not part of an export. "
            "Give --out a new or empty folder."
        )
    for leftover in out.parent.glob(f".{glob.escape(out.name)}-{'[0-9a-f]' * 8}"):  # of a killed export
        if leftover.is_dir() and {entry.name for entry in leftover.iterdir()} <= {"new", "old"}:
            shutil.rmtree(leftover)
    draft = out.with_name(f".{out.name}-{uuid.uuid4().hex[:8]}")
    try:
        yield ExportFolder(draft / "new")
        if out.exists():
            out.rename(draft / "old")
        (draft / "new").rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
