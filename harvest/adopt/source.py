"""An agent's Python files, parsed and never run."""

import ast
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_LIBRARIES = {"anthropic", "openai", *sys.stdlib_module_names}
_TEST = re.compile(r"(^|/)(tests?/|test_[^/]*$|[^/]*_test\.py$|conftest\.py$)")


class ImportStatement(NamedTuple):
    level: int
    """The number of leading dots."""
    dotted: str
    alias: str | None


@dataclass(frozen=True, eq=False)
class Module:
    path: Path
    tree: ast.Module

    @cached_property
    def imports(self) -> list[ImportStatement]:
        found = []
        for node in _statements(self.tree):
            if isinstance(node, ast.Import):
                found += [ImportStatement(0, alias.name, alias.asname) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = f"{node.module}." if node.module else ""
                found += [
                    ImportStatement(node.level, start + alias.name, alias.asname) for alias in node.names
                ]
        return found

    def strings(self) -> Iterator[tuple[int, str]]:
        """With their lines. Docstrings are left out."""
        loose = {id(node.value) for node in ast.walk(self.tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in loose:
                yield node.lineno, node.value


class Sources:
    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self.folder = folder
        self.modules: dict[Path, Module] = {}
        self.unreadable: list[str] = []
        self._links: dict[Module, list[tuple[Path, Module]]] = {}
        self._names: set[str] = set()
        for path in files:
            if path.suffix == ".py":
                self._names.update(path.with_suffix("").parts)
                try:
                    with warnings.catch_warnings(action="ignore"):
                        self.modules[path] = Module(path, ast.parse(path.read_bytes()))
                except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                    self.unreadable.append(f"{self.name_of(path)} ({error})".replace("<unknown>, ", ""))

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def is_test(self, path: Path) -> bool:
        return bool(_TEST.search(self.name_of(path)))

    def has_name(self, name: str) -> bool:
        """Whether a file or folder of ours has that name, and it is not an SDK's."""
        return name in self._names and name not in _LIBRARIES

    def packages_of(self, start: Module) -> set[str]:
        """The top-level names that it imports, itself or through our other files."""
        imports = (each for module in self.reached_from(start) for each in module.imports)
        return {each.dotted.partition(".")[0] for each in imports if not each.level}

    def links(self, module: Module) -> list[tuple[Path, Module]]:
        """The files of ours that it imports, each with a folder that must be on `sys.path` for that."""
        if module not in self._links:
            found = (self._imported(module, each.level, each.dotted) for each in module.imports)
            self._links[module] = list(filter(None, found))
        return self._links[module]

    def _imported(self, module: Module, level: int, dotted: str) -> tuple[Path, Module] | None:
        parents, words = list(module.path.parents), dotted.split(".")
        if not level and words[0] not in self._names:
            return None
        # Inside a package a bare name can only mean a neighbour, and `anthropic` still means the SDK.
        bases = [base for base in parents if base / "__init__.py" not in self.modules]
        if words[0] not in _LIBRARIES and parents[0] not in bases:
            bases.insert(0, parents[0])
        for base in parents[level - 1 : level] if level else bases:
            for count in range(len(words), -1 if level else 0, -1):
                place = base.joinpath(*words[:count])
                for path in (place.parent / f"{place.name}.py", place / "__init__.py"):
                    if path in self.modules and path != module.path:
                        return self._above_packages(base.parent) if level else base, self.modules[path]
        return None

    def reached_from(self, start: Module) -> list[Module]:
        reached = [start]
        for module in reached:
            reached += dict.fromkeys(other for _, other in self.links(module) if other not in reached)
        return reached

    def import_roots(self, start: Module) -> list[Path]:
        """The folders that must be on `sys.path`. The first is the one that `start` is imported from."""
        needed = [root for module in self.reached_from(start) for root, _ in self.links(module)]
        above = sorted(root for root in needed if root in start.path.parents)
        own = above[0] if above else self._above_packages(start.path.parent)
        return list(dict.fromkeys([own, *needed]))

    def _above_packages(self, folder: Path) -> Path:
        while folder / "__init__.py" in self.modules and folder.name.isidentifier():
            folder = folder.parent
        return folder


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Much quicker than `ast.walk`, as it enters no expression."""
    for part in ("body", "orelse", "handlers", "finalbody", "cases"):
        for inner in getattr(node, part, ()):
            yield inner
            yield from _statements(inner)
