"""Where an agent's files lie, and how Python imports them."""

import ast
import keyword
import os
import re
from pathlib import Path

from harvest.adopt.source import Module, Sources
from harvest.errors import InputError

_MAKERS = {"claude": "anthropic", "gpt-": "openai", "o3": "openai", "o4": "openai"}


class Layout:
    def __init__(self, sources: Sources, files: tuple[Path, ...], start: Module) -> None:
        self.sources, self.files, self.start = sources, files, start
        self.reached, self._roots = sources.reached_from(start), sources.import_roots(start)
        self.root = Path(os.path.commonpath([sources.folder, *self._roots]))
        """The folder that the harness's top stands for."""
        self.paths = [place.relative_to(self.root).as_posix() for place in self._roots if place != self.root]
        """Folders below it that must be on `sys.path`."""

    def name_of(self, module: Module) -> str:
        return module.path.relative_to(self.root).as_posix()

    def dotted(self) -> str:
        """The name by which the starting module is imported."""
        words = self.start.path.relative_to(self._roots[0]).with_suffix("").parts
        if bad := [word for word in words if not word.isidentifier() or keyword.iskeyword(word)]:
            raise InputError(f"Python cannot import {self.start.path} by the name {bad[0]!r}. Rename that.")
        return ".".join(words)

    def contents(self) -> dict[str, str]:
        """A line about each file that the agent imports."""
        return {self.name_of(module): _contents(module) for module in self.reached if module.tree.body}


def first_paragraph(node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    text = " ".join((ast.get_docstring(node) or "").partition("\n\n")[0].split())[:300]
    return text.encode(errors="replace").decode()


def backbone_named(text: str) -> str | None:
    """The model as Harvest writes it, if the text is the name of a Claude or GPT model."""
    if not re.fullmatch(r"[\w.-]+", text):
        return None
    return next((f"{maker}:{text}" for start, maker in _MAKERS.items() if text.startswith(start)), None)


def _contents(module: Module) -> str:
    defined = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    names = [node.name for node in module.tree.body if isinstance(node, defined)]
    names += [ast.unparse(node.targets[0]) for node in module.tree.body if isinstance(node, ast.Assign)]
    return first_paragraph(module.tree) or ", ".join(f"`{name}`" for name in names[:8])
