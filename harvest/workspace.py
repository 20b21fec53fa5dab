"""Stores harness versions in a private git repository. A version's name is the hash of its content."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harvest.errors import HarvestError, InputError
from harvest.process.scratch import temporary_folder

NEVER_STORED = ("__pycache__/", "*.pyc", ".venv/", "venv/", ".env", ".env.*", ".*_cache/", ".DS_Store")
# Bytes go in and come out unchanged, whatever a harness's own .gitattributes says.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_PLAIN_MODES = ("000000", "100644", "100755")
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    # The ledger will point to a version, even after a power cut.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "core.fsync",
    "GIT_CONFIG_VALUE_0": "committed",
    **{f"GIT_{who}_NAME": "Harvest" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "harvest@localhost" for who in ("AUTHOR", "COMMITTER")},
}


@dataclass(frozen=True)
class FileChange:
    """How one file differs between two harness versions."""

    path: str
    lines: int | None
    """Added plus removed; None for a binary file."""
    created: bool
    deleted: bool
    plain: bool
    """False for a link or a nested repository."""


class Workspace:
    """A campaign's store of harness versions."""

    def __init__(self, store: Path) -> None:
        self._store = store.absolute()
        if shutil.which("git") is None:
            raise HarvestError("git is not installed. Install it with your system's package manager.")
        if not self._store.exists():
            partial = self._store.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            (partial / "info").mkdir(parents=True)
            self._run_git("init", "--bare", "--quiet", "--template=", GIT_DIR=str(partial))
            (partial / "info" / "exclude").write_text("\n".join(NEVER_STORED) + "\n", encoding="utf-8")
            (partial / "info" / "attributes").write_text(_ATTRIBUTES, encoding="utf-8")
            partial.rename(self._store)

    def borrow_from(self, other: "Workspace") -> None:
        """Let this store read another's versions. New ones still go only here."""
        (self._store / "objects/info/alternates").write_bytes(os.fsencode(other._store / "objects") + b"\n")

    def freeze(
        self, folder: Path, message: str, parent: str | None = None, leave_out: Iterable[Path] = ()
    ) -> str:
        """Store the folder's content, leaving the folder as it is, and return the version's name."""
        if not folder.is_dir():
            raise InputError(f"There is no harness at {folder}. Correct [harness] path in harvest.toml.")
        outside = [
            f":(exclude){_as_git_pattern(path.relative_to(folder.resolve()))}{within}"
            for path in map(Path.resolve, leave_out)
            if folder.resolve() in path.parents
            for within in ("", "/*")
        ]
        with self._temporary_index(folder) as variables:
            self._run_git("add", "--all", "--", ".", *outside, **variables)
            version = self._run_git("write-tree", **variables).decode().strip()
        if not (self._store / "refs" / "harnesses" / version).exists():
            parents = ["-p", f"refs/harnesses/{parent}"] if parent else []
            commit = self._run_git("commit-tree", version, *parents, "-m", message).decode().strip()
            (self._store / "refs" / "harnesses" / f"{version}.lock").unlink(missing_ok=True)  # left by a kill
            self._run_git("update-ref", f"refs/harnesses/{version}", commit)
        return version

    def write_out(self, version: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self._temporary_index(folder) as variables:
            self._run_git("read-tree", "--reset", "-u", version, **variables)

    @contextlib.contextmanager
    def copy_of(self, version: str) -> Iterator[Path]:
        """Yield a temporary folder with a version's files, to read or edit."""
        with temporary_folder() as temporary:
            self.write_out(version, folder := Path(temporary, "harness"))
            yield folder

    def read(self, version: str, path: str) -> bytes:
        return self._run_git("cat-file", "blob", f"{version}:{path}")

    def file_names(self, version: str) -> list[str]:
        return (
            self._run_git("ls-tree", "-rz", "--name-only", version).decode(errors="replace").split("\0")[:-1]
        )

    def first_ancestor(self, version: str) -> str:
        """Return the version from which a chain of patches led to this one."""
        first = self._run_git("log", "--max-parents=0", "--format=%T", f"refs/harnesses/{version}")
        return first.decode().strip()

    def diff(self, base: str, version: str) -> str:
        return self._run_git("diff", "--no-renames", base, version).decode(errors="replace")

    def changes(self, base: str, version: str) -> tuple[FileChange, ...]:
        def diff_fields(form: str) -> list[str]:
            output = self._run_git("diff", "--no-renames", "-z", form, base, version)
            return output.decode(errors="replace").split("\0")[:-1]

        changes = []
        for summary, counts in zip(diff_fields("--raw")[::2], diff_fields("--numstat"), strict=True):
            added, removed, path = counts.split("\t", 2)
            lines = None if added == "-" else int(added) + int(removed)
            _, mode, _, _, letter = summary.split()
            changes.append(FileChange(path, lines, letter == "A", letter == "D", mode in _PLAIN_MODES))
        return tuple(changes)

    @contextlib.contextmanager
    def _temporary_index(self, folder: Path) -> Iterator[dict[str, str]]:
        """Yield git's variables for working on `folder` with an index of its own."""
        with temporary_folder() as temporary:
            yield {"GIT_INDEX_FILE": f"{temporary}/index", "GIT_WORK_TREE": str(folder.absolute())}

    def _run_git(self, *arguments: str, **variables: str) -> bytes:
        """Run git on the store, with further environment variables, and in their work tree if any."""
        variables = _VARIABLES | {"PATH": os.environ.get("PATH", ""), "GIT_DIR": str(self._store)} | variables
        command, folder = ["git", *arguments], variables.get("GIT_WORK_TREE")
        result = subprocess.run(command, env=variables, cwd=folder, capture_output=True, check=False)
        if result.returncode:
            reason = result.stderr.decode(errors="replace").strip()
            raise HarvestError(f"git {arguments[0]} failed in {self._store}: {reason}")
        return result.stdout


def _as_git_pattern(path: Path) -> str:
    """Escape a path as a pattern: `git add` fails on an ignored path's plain name, even to exclude it."""
    return "/".join("".join(f"\\{character}" for character in part) for part in path.parts)
