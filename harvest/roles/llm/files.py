"""The file operations behind the Engineer's tools."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

from harvest.config import HarnessSettings
from harvest.config.harness import is_test_file
from harvest.roles.experiments import FileChanges
from harvest.roles.line_ends import encode_like
from harvest_core.files import decode

MAX_FILE_BYTES = 1_000_000
MAX_PAGE_CHARS = 24_000
MAX_LISTED = 200
MAX_MATCHES = 60
MAX_MATCH_CHARS = 200


class ToolError(Exception):
    """A tool call cannot be carried out. The model is told why, and goes on."""


class HarnessFiles:
    """Reads and edits a copy of the harness. No path may lead out of it, or through a link."""

    def __init__(self, root: Path, rules: HarnessSettings, new_tests: Collection[str] = ()) -> None:
        """`new_tests` are those that an earlier try at this patch added, which may still be edited."""
        self.root, self._rules = root.resolve(), rules
        self._old_tests = set(filter(is_test_file, self.file_names())).difference(new_tests)

    def new_tests(self) -> list[str]:
        return [name for name in self.file_names() if is_test_file(name) and name not in self._old_tests]

    def file_names(self, folder: str = ".") -> list[str]:
        return [path.relative_to(self.root).as_posix() for path in _walk_files(self._path_of(folder))]

    def list_files(self, folder: str) -> str:
        lines = []
        for name in sorted(self.file_names(folder), key=lambda name: name.count("/")):
            size = self._path_of(name).stat().st_size
            lines.append(f"{name} ({size} bytes{'' if self.is_editable(name) else ', read-only'})")
        return _join_at_most(lines, MAX_LISTED, "files. List a folder to see them")

    def read_text(self, name: str) -> str:
        path = self._path_of(name)
        if not path.is_file():
            raise ToolError(f"There is no file {name}.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{name} is over {MAX_FILE_BYTES:,} bytes.")
        if b"\0" in (data := path.read_bytes()):  # git would show a patch to it as binary
            raise ToolError(f"{name} is not UTF-8 text: it holds a zero byte.")
        try:
            return decode(data).replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise ToolError(f"{name} is not UTF-8 text.") from error

    def text_files(self) -> Iterator[tuple[str, str]]:
        for name in self.file_names():
            try:
                yield name, self.read_text(name)
            except ToolError:
                continue

    def read_page(self, name: str, first_line: int) -> str:
        """Return a file's text from `first_line` on, cut to one page."""
        first_line = max(1, first_line)
        rest = "\n".join(self.read_text(name).split("\n")[first_line - 1 :])
        if len(rest) <= MAX_PAGE_CHARS:
            return rest
        page = rest[:MAX_PAGE_CHARS].rsplit("\n", 1)[0]
        following = first_line + page.count("\n") + 1
        return f"{page}\n[The file goes on at line {following}.]"

    def search(self, query: str) -> str:
        matches = [
            f"{name}:{number}: {line.strip()[:MAX_MATCH_CHARS]}"
            for name, text in self.text_files()
            for number, line in enumerate(text.split("\n"), start=1)
            if query.lower() in line.lower()
        ]
        return _join_at_most(matches, MAX_MATCHES, "matches. Search for something longer")

    def edit(self, name: str, old: str, new: str) -> None:
        """Replace the one occurrence of `old`. Every other byte stays, a byte-order mark included."""
        self.read_text(name)  # refuses what is not a text file
        data = self._path_of(name).read_bytes()
        count = data.count(target := encode_like(old, data))
        if not old or count != 1:
            raise ToolError(f"`old` must occur in {name} exactly once, and occurs {count} times.")
        self._editable_path(name).write_bytes(data.replace(target, encode_like(new, data)))

    def write(self, name: str, text: str) -> None:
        path, data = self._editable_path(name), text.encode(errors="replace")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    def delete(self, name: str) -> None:
        self._editable_path(name).unlink()

    def is_editable(self, name: str) -> bool:
        is_new_test = name not in self._old_tests and self._rules.allows_new_test(name)
        return name == self._rules.card or self._rules.allows(name) or is_new_test

    def require_editable(self, *file_names: str) -> None:
        for name in file_names:
            self._editable_path(name)

    def file_digests(self) -> dict[str, str]:
        return {
            name: hashlib.sha256(self._path_of(name).read_bytes()).hexdigest() for name in self.file_names()
        }

    def editable_content(self) -> dict[str, bytes]:
        return {
            name: self._path_of(name).read_bytes() for name in self.file_names() if self.is_editable(name)
        }

    def apply(self, changes: FileChanges) -> None:
        paths = {self._editable_path(name): data for name, data in changes.items()}
        for path in (path for path, data in paths.items() if data is None):
            path.unlink(missing_ok=True)
        for path, data in paths.items():
            if data is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)

    def _editable_path(self, name: str) -> Path:
        path = self._path_of(name)
        if not self.is_editable(path.relative_to(self.root).as_posix()):
            raise ToolError(f"{name} is not editable.")
        return path

    def _path_of(self, name: str) -> Path:
        parts = Path(name).parts
        if "\0" in name or Path(name).is_absolute() or {"..", ".git"} & {part.lower() for part in parts}:
            raise ToolError(f"{name!r} is not a path inside the harness. Give one relative to its top.")
        path = self.root
        for part in parts:
            if (path := path / part).is_symlink():
                raise ToolError(f"{name} is, or lies behind, a link. Links are not followed.")
        return path


def _walk_files(path: Path) -> Iterator[Path]:
    if path.is_symlink() or path.name.lower() in ("__pycache__", ".git"):
        return
    if path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _walk_files(child)
    elif path.is_file():
        yield path


def _join_at_most(lines: list[str], limit: int, overflow_hint: str) -> str:
    more = [f"[{len(lines) - limit} more {overflow_hint}.]"] if len(lines) > limit else []
    return "\n".join(lines[:limit] + more) or "Nothing found."
