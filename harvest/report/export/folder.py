"""The export on disk. It appears whole, and replaces nothing but an earlier export."""

import contextlib
import hashlib
import json
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from harvest.errors import InputError
from harvest.report.export.rows import FORMAT, ExportRow, Manifest

MANIFEST = "export.json"
TABLES = ("train", "groups", "grounding")
_OURS = {MANIFEST, "README.md", "images", *(f"{table}.jsonl" for table in TABLES)}


class ExportFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.rows: Counter[str] = Counter()
        self.images: set[str] = set()
        self._frames: dict[str, Path] = {}
        (folder / "images").mkdir(parents=True)
        for table in TABLES:
            (folder / f"{table}.jsonl").touch()

    def name_for(self, frame: Path | None) -> str:
        """By content. The frame is copied only once a row that names it is added."""
        assert frame is not None
        name = f"images/{hashlib.sha256(frame.read_bytes()).hexdigest()[:32]}{frame.suffix}"
        self._frames[name] = frame
        return name

    def add(self, table: str, rows: Iterable[ExportRow]) -> None:
        with (self._folder / f"{table}.jsonl").open("a", encoding="ascii") as file:
            for row in rows:
                # Escaped, since some readers of lines also part them at U+2028 and the like.
                file.write(json.dumps(row.model_dump(mode="json", exclude_none=True)) + "\n")
                self.rows[table] += 1
                for name in set(row.images) - self.images:
                    shutil.copyfile(self._frames[name], self._folder / name)  # a link could alter a rollout
                    self.images.add(name)

    def describe(self, manifest: Manifest) -> None:
        """The README's header is how Hugging Face `datasets` finds the tables. It refuses an empty one."""
        (self._folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        configs = "".join(
            f"- config_name: {table}\n  data_files: {table}.jsonl\n" for table in TABLES if self.rows[table]
        )
        (self._folder / "README.md").write_text(
            f"---\nconfigs:\n{configs}---\n\nRuns of search tasks, exported by Harvest in format "
            f"{manifest.format}. The paths under `images` count from this folder.\n",
            encoding="utf-8",
        )


@contextlib.contextmanager
def drafting(out: Path) -> Iterator[ExportFolder]:
    out = out.resolve()
    _require_no_newer(out / MANIFEST)
    names = {entry.name for entry in out.iterdir()} if out.is_dir() else set()
    if names and not (MANIFEST in names and names <= _OURS):
        raise InputError(
            f"{out} holds {min(names - _OURS or names)}, which is no part of an export. "
            "Give --out a new or empty folder."
        )
    draft = out.with_name(f".{out.name}-{uuid.uuid4().hex[:8]}")
    try:
        yield ExportFolder(draft / "new")
        if out.exists():
            out.rename(draft / "old")
        (draft / "new").rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _require_no_newer(manifest: Path) -> None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # a damaged export is replaced
        if (written := json.loads(manifest.read_bytes())["format"]) > FORMAT:
            raise InputError(
                f"{manifest} has format {written}, newer than this Harvest writes. Upgrade Harvest, or give "
                "--out another folder."
            )
