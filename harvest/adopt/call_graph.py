"""Finds what a piece of an agent's source calls, directly or through its other functions."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from harvest.adopt.source import Function, Module, Sources

_CALLED_WITH_CLASS = ("__init__", "__post_init__", "__enter__", "__aenter__")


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

    def reaches(self, module: Module, start: ast.AST, target: ast.AST) -> bool:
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
