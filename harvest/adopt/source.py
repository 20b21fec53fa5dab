"""An agent's Python files, parsed and never run, and how they import and call one another."""

import ast
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

_LIBRARIES = {"anthropic", "openai", *sys.stdlib_module_names}
Function = ast.FunctionDef | ast.AsyncFunctionDef
_CALLED_WITH_CLASS = ("__init__", "__post_init__", "__enter__", "__aenter__")


class ImportStatement(NamedTuple):
    """One imported name, such as `os.path` or, with a level of 1, `.words.WORD`."""

    level: int
    """The number of leading dots."""
    dotted: str
    alias: str | None


@dataclass(frozen=True, eq=False)
class Module:
    path: Path
    name: str
    """Its path from the agent's folder."""
    tree: ast.Module

    @cached_property
    def imports(self) -> list[ImportStatement]:
        found = []
        for node in _walk_statements(self.tree):
            if isinstance(node, ast.Import):
                found += [ImportStatement(0, alias.name, alias.asname) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = f"{node.module}." if node.module else ""
                found += [ImportStatement(node.level, start + each.name, each.asname) for each in node.names]
        return found

    @cached_property
    def packages(self) -> set[str]:
        """The top-level names of its absolute imports."""
        return {each.dotted.partition(".")[0] for each in self.imports if not each.level}

    @property
    def is_test(self) -> bool:
        return bool(re.search(r"(^|/)(tests?/|test_[^/]*$|[^/]*_test\.py$|conftest\.py$)", self.name))

    def strings(self) -> Iterator[tuple[int, str]]:
        """Yield the line and text of each string literal, except docstrings."""
        docstrings = {id(node.value) for node in ast.walk(self.tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings:
                yield node.lineno, node.value


class Sources:
    """The parsed Python files of a folder. Those that do not parse are listed in `unreadable`."""

    def __init__(self, folder: Path, files: Iterable[Path]) -> None:
        self.folder, self.files = folder, tuple(files)
        self.only_file: Path | None = None
        """The one file to search for the agent, if not all."""
        self.modules: dict[Path, Module] = {}
        self.unreadable: list[str] = []
        self._local_imports = cache(self._find_local_imports)
        python_files = {path: self.relative_name(path) for path in self.files if path.suffix == ".py"}
        self._names = {part for path in python_files for part in path.with_suffix("").parts}
        for path, name in python_files.items():
            try:
                with warnings.catch_warnings(action="ignore"):
                    self.modules[path] = Module(path, name, ast.parse(path.read_bytes()))
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                self.unreadable.append(f"{name} ({error})".replace("<unknown>, ", ""))

    def relative_name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def modules_to_search(self) -> list[Module]:
        return [module for module in self.modules.values() if self.only_file in (None, module.path)]

    def module_matches(self, module: Module, location: str) -> bool:
        """Return whether `location`, a file or a dotted name, means that module. An empty one means any."""
        dotted = ".".join(module.path.with_suffix("").parts).removesuffix(".__init__")
        sought = location.removeprefix("./").removesuffix(".py").replace("/", ".").removesuffix(".__init__")
        if self.folder / location in self.modules:
            return module.path == self.folder / location
        return not location or dotted.endswith(f".{sought}")

    def is_library_name(self, module: Module, dotted: str) -> bool:
        """Return whether a dotted name in the module comes from an installed package."""
        first, dot, _ = dotted.partition(".")
        return bool(dot) and first in module.packages and (first in _LIBRARIES or first not in self._names)

    def imported_packages(self, start: Module) -> set[str]:
        """Return the top-level names that a module imports, directly or through the other files."""
        return {name for module in self.reached_from(start) for name in module.packages}

    def _find_local_imports(self, module: Module) -> list[tuple[Path, Module]]:
        """Return the files that a module imports, each after the `sys.path` folder that it needs."""
        return [found for each in module.imports if (found := self._resolve_import(module, each))]

    def _resolve_import(self, module: Module, imported: ImportStatement) -> tuple[Path, Module] | None:
        parents, level, words = list(module.path.parents), imported.level, imported.dotted.split(".")
        if not level and words[0] not in self._names:
            return None
        # Inside a package a bare name can only mean a neighbour, and `anthropic` still means the SDK.
        bases = [base for base in parents if base / "__init__.py" not in self.modules]
        if words[0] not in _LIBRARIES and parents[0] not in bases:
            bases.insert(0, parents[0])
        for base in parents[level - 1 : level] if level else bases:
            for count in range(len(words), -1 if level else 0, -1):
                target = base.joinpath(*words[:count])
                for path in (target.parent / f"{target.name}.py", target / "__init__.py"):
                    if path in self.modules and path != module.path:
                        return self._folder_above_packages(base.parent) if level else base, self.modules[path]
        return None

    def reached_from(self, start: Module) -> list[Module]:
        """Return the module and all the files that it imports, directly or not, nearest first."""
        reached = [start]
        for module in reached:
            reached += dict.fromkeys(
                other for _, other in self._local_imports(module) if other not in reached
            )
        return reached

    def import_roots(self, start: Module) -> list[Path]:
        """Return the folders that must be on `sys.path`. `start` is imported from the first."""
        needed = [root for module in self.reached_from(start) for root, _ in self._local_imports(module)]
        above = sorted(root for root in needed if root in start.path.parents)
        own = above[0] if above else self._folder_above_packages(start.path.parent)
        return list(dict.fromkeys([own, *needed]))

    def _folder_above_packages(self, folder: Path) -> Path:
        while folder / "__init__.py" in self.modules and folder.name.isidentifier():
            folder = folder.parent
        return folder


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield every nested statement. It is much quicker than `ast.walk`, as it skips expressions."""
    for part in ("body", "orelse", "handlers", "finalbody", "cases"):
        for inner in getattr(node, part, ()):
            yield inner
            yield from _walk_statements(inner)


class CallGraph:
    """Follows calls through an agent's files. It goes by name, so it may find more than would run."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._definitions = cache(self._find_definitions)
        self._direct_calls = cache(self._find_direct_calls)

    def called_names(self, module: Module, nodes: Iterable[ast.AST]) -> set[str]:
        """Return the full name of everything that the nodes may call, such as `browser_use.Agent`."""
        return {name for place in self._reachable_code(module, nodes) for name in self._direct_calls(*place)}

    def called_at_top_level(self, module: Module, include_main: bool = False) -> set[str]:
        return self.called_names(module, top_level_statements(module, include_main))

    def reaches(self, module: Module, start: ast.AST, target: ast.AST | None) -> bool:
        """Return whether running `start` may call the function `target`."""
        return any(node is target for _, node in self._reachable_code(module, [start]))

    def _reachable_code(self, start: Module, nodes: Iterable[ast.AST]) -> list[tuple[Module, ast.AST]]:
        unfollowed, places = dict(self._definitions(start)), [(start, node) for node in nodes]
        for module, node in places:
            for name in self._direct_calls(module, node):
                last = name.rpartition(".")[2]
                if last in unfollowed and not self._sources.is_library_name(module, name):
                    places += unfollowed.pop(last)
        return places

    def _find_definitions(self, start: Module) -> dict[str, list[tuple[Module, ast.AST]]]:
        found: dict[str, list[tuple[Module, ast.AST]]] = defaultdict(list)
        for module in self._sources.reached_from(start):
            for node in module.tree.body:
                if isinstance(node, Function):
                    found[node.name].append((module, node))
                elif isinstance(node, ast.ClassDef):
                    # To build a class is to call its bases.
                    found[node.name] += [(module, ast.Call(base, [], [])) for base in node.bases]
                    for method in (inner for inner in node.body if isinstance(inner, Function)):
                        name = node.name if method.name in _CALLED_WITH_CLASS else method.name
                        found[name].append((module, method))
        return found

    def _find_direct_calls(self, module: Module, node: ast.AST) -> set[str]:
        names = set()
        for call in (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)):
            called = call.func.value if isinstance(call.func, ast.Subscript) else call.func
            # A function that is passed on, as to a thread or a wrapper, is called too.
            parts = [part for part in (called, *call.args) if isinstance(part, ast.Name | ast.Attribute)]
            names |= {full_name(module, part) for part in parts}
        return names


def full_name(module: Module, node: ast.expr) -> str:
    """Return the expression as source, with an imported name at its start replaced by its dotted path."""
    first, dot, rest = ast.unparse(node).partition(".")
    for each in module.imports:
        if first == (each.alias or each.dotted.rpartition(".")[2]):
            return each.dotted + dot + rest
    starred = any(each.dotted == "browser_use.*" for each in module.imports)
    return f"browser_use.{first}" if starred and first == "Agent" and not dot else first + dot + rest


def top_level_statements(module: Module, include_main: bool = False) -> Iterator[ast.stmt]:
    """Yield the statements that run on import, without definitions, and optionally the `__main__` block."""
    for node in module.tree.body:
        is_guard = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        if not isinstance(node, Function | ast.ClassDef) and (include_main or not is_guard):
            yield node
