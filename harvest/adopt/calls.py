"""What a piece of an agent's source calls, directly or through its other functions.

Calls are followed by name, so the answer may hold more than would run.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import cache

from harvest.adopt.classes import Function
from harvest.adopt.source import Module, Sources

_CALLED_WITH_CLASS = ("__init__", "__post_init__", "__enter__", "__aenter__")


class Calls:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._definitions = cache(self._find_definitions)
        self._direct = cache(self._find_direct)

    def names(self, module: Module, nodes: Iterable[ast.AST]) -> set[str]:
        """The full name of all that the nodes may call, such as `browser_use.Agent`."""
        return {name for place in self._walk(module, nodes) for name in self._direct(*place)}

    def reaches(self, module: Module, start: ast.AST, target: ast.AST) -> bool:
        return any(node is target for _, node in self._walk(module, [start]))

    def _walk(self, start: Module, nodes: Iterable[ast.AST]) -> list[tuple[Module, ast.AST]]:
        definitions, places = self._definitions(start), [(start, node) for node in nodes]
        followed = set()
        for module, node in places:
            for name in self._direct(module, node):
                last = name.rpartition(".")[2]
                if last in definitions and last not in followed and not self._is_installed(module, name):
                    followed.add(last)
                    places += definitions[last]
        return places

    def _find_definitions(self, start: Module) -> dict[str, list[tuple[Module, ast.AST]]]:
        found: dict[str, list[tuple[Module, ast.AST]]] = {}
        for module in self._sources.reached_from(start):
            for node in module.tree.body:
                if isinstance(node, Function):
                    found.setdefault(node.name, []).append((module, node))
                elif isinstance(node, ast.ClassDef):
                    # To build a class is to call its bases.
                    parts: list[ast.AST] = [ast.Call(base, [], []) for base in node.bases]
                    for method in (inner for inner in node.body if isinstance(inner, Function)):
                        if method.name in _CALLED_WITH_CLASS:
                            parts.append(method)
                        else:
                            found.setdefault(method.name, []).append((module, method))
                    found.setdefault(node.name, []).extend((module, part) for part in parts)
        return found

    def _find_direct(self, module: Module, node: ast.AST) -> list[str]:
        names = []
        for call in (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)):
            called = call.func.value if isinstance(call.func, ast.Subscript) else call.func
            # A function that is passed on, as to a thread or a wrapper, is called too.
            parts = [part for part in (called, *call.args) if isinstance(part, ast.Name | ast.Attribute)]
            names += [full_name(module, part) for part in parts]
        return list(dict.fromkeys(names))

    def _is_installed(self, module: Module, name: str) -> bool:
        first = name.partition(".")[0]
        imported = any(not each.level and each.dotted.partition(".")[0] == first for each in module.imports)
        return imported and "." in name and not self._sources.has_name(first)


def full_name(module: Module, node: ast.expr) -> str:
    """The expression as source, with an imported name at its start spelled out."""
    first, dot, rest = ast.unparse(node).partition(".")
    for each in module.imports:
        if first == (each.alias or each.dotted.rpartition(".")[2]):
            return each.dotted + dot + rest
    starred = any(each.dotted == "browser_use.*" for each in module.imports)
    return f"browser_use.{first}" if starred and first == "Agent" and not dot else first + dot + rest


def top_level(module: Module, guarded: bool) -> Iterator[ast.stmt]:
    """What runs when the file is imported, or with `guarded` when it is run, besides its definitions."""
    for node in module.tree.body:
        is_guard = isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)
        if not isinstance(node, Function | ast.ClassDef) and (guarded or not is_guard):
            yield node
