"""A set of tasks grouped by domain, in OSWorld's suite format."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Self

from harvest_core.errors import InputError
from harvest_core.files import read_json, write_json

MAX_SUITE_BYTES = 16 * 2**20
_FORMAT = 'A suite is a JSON file of the form {"domain": ["task-id", ...]}.'

# Domains and ids name result folders, which have to survive a move between operating systems.
_UNSAFE = re.compile(r'[<>:"/\\|?*]|^[. ]|[. ]$|^(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|$)', re.IGNORECASE)
_MAX_NAME_BYTES = 200

_brief = reprlib.Repr()
_brief.maxstring = 80


@dataclass(frozen=True)
class Suite:
    """Tasks as sorted (domain, id) pairs, so that the order of a file's entries never matters.

    An id is unique across domains: a task listed under two could end up on both sides of a split.
    """

    tasks: tuple[tuple[str, str], ...]

    def __post_init__(self) -> None:
        _check_task_names(self.tasks)
        object.__setattr__(self, "tasks", tuple(sorted(self.tasks)))

    @classmethod
    def of(cls, domains: Mapping[str, Iterable[str]]) -> Self:
        """Build a suite from the ids of each domain. Domains without tasks are left out."""
        for domain, ids in domains.items():
            if isinstance(ids, str | Mapping) or not isinstance(ids, Iterable):
                raise InputError(
                    f"{_brief.repr(domain)} holds {_brief.repr(ids)}, not a list of task ids. {_FORMAT}"
                )
        return cls(tuple((domain, task) for domain, ids in domains.items() for task in ids))

    @property
    def domains(self) -> Mapping[str, tuple[str, ...]]:
        """The ids of each domain, both in sorted order."""
        return MappingProxyType({domain: tuple(ids) for domain, ids in self.to_json().items()})

    def to_json(self) -> dict[str, list[str]]:
        """Return the value that a suite file holds, ready for `json.dumps`."""
        domains: dict[str, list[str]] = {}
        for domain, task in self.tasks:
            domains.setdefault(domain, []).append(task)
        return domains

    def __len__(self) -> int:
        return len(self.tasks)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.tasks)


def read_suite(path: Path | str) -> Suite:
    """Read an OSWorld suite file, such as `test_nogdrive.json`."""
    return parse_suite(read_json(Path(path), _FORMAT, MAX_SUITE_BYTES), Path(path))


def write_suite(suite: Suite, path: Path | str) -> None:
    """Write a suite file that OSWorld's runners accept."""
    write_json(Path(path), suite.to_json())


def parse_suite(value: object, source: Path) -> Suite:
    """Return the suite in a JSON value. Errors name `source`, the file that it came from."""
    if not isinstance(value, dict):
        raise InputError(f"{source}: holds {_brief.repr(value)}, not an object. {_FORMAT}")
    try:
        return Suite.of(value)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def check_split_parts(prefix: str = "", **suites: Suite) -> None:
    """Refuse the named parts of a split if one is empty or two share a task id. `prefix` opens the error."""
    owners: dict[str, str] = {}
    for name, suite in suites.items():
        if not suite:
            raise InputError(f"{prefix}the {name} part has no tasks. Give it at least one.")
        for _, task in suite:
            if (owner := owners.setdefault(_fold_name(task), name)) != name:
                cause = f"{prefix}the task {task!r} is in both {owner} and {name}"
                raise InputError(f"{cause}. Keep it in one of them.")


def _check_task_names(tasks: Iterable[tuple[str, str]]) -> None:
    spellings: dict[str, str] = {}
    domain_by_task: dict[str, str] = {}
    for domain, task in tasks:
        _check_folder_name(domain, "the domain")
        _check_folder_name(task, f"in {domain!r}, the task id")
        if (spelling := spellings.setdefault(_fold_name(domain), domain)) != domain:
            raise InputError(
                f"the domains {spelling!r} and {domain!r} differ only in case or encoding. Merge them."
            )
        if earlier := domain_by_task.get(_fold_name(task)):
            where = f"in {domain!r}" if earlier == domain else f"in {earlier!r} and {domain!r}"
            raise InputError(f"the task id {task!r} appears twice, {where}. List each id once.")
        domain_by_task[_fold_name(task)] = domain


def _fold_name(name: str) -> str:
    """Return a name as macOS compares folders: without case, and however an accent is composed."""
    return unicodedata.normalize("NFC", name).casefold()


def _check_folder_name(name: object, description: str) -> None:
    if not isinstance(name, str):
        raise InputError(f"{description} {_brief.repr(name)} is not a string. {_FORMAT}")
    if not name.isprintable() or not 0 < len(name.encode()) <= _MAX_NAME_BYTES or _UNSAFE.search(name):
        raise InputError(
            f"{description} {_brief.repr(name)} cannot name a folder. "
            f"Use 1 to {_MAX_NAME_BYTES} bytes of printable "
            'text, with none of <>:"/\\|?*, no dot or space at either end, and no device name such as NUL.'
        )
