"""Where an agent's files are, and how Python imports them."""

import ast
import keyword
import os
import re
from pathlib import Path

from harvest.adopt.classes import Function
from harvest.adopt.source import Module, Sources
from harvest.errors import InputError
from harvest.records import to_valid_utf8

_PROVIDERS = {"claude": "anthropic", "gpt-": "openai", "o3": "openai", "o4": "openai"}


class ImportLayout:
    """The files that an agent's entry module imports, and the folders that they are imported from."""

    def __init__(self, sources: Sources, entry_module: Module) -> None:
        self.sources, self.files, self.entry_module = sources, sources.files, entry_module
        self.modules, self._roots = sources.reached_from(entry_module), sources.import_roots(entry_module)
        self.root = Path(os.path.commonpath([sources.folder, *self._roots]))
        """The folder that becomes `harness/`."""
        self.sys_paths = [path.relative_to(self.root).as_posix() for path in self._roots if path != self.root]
        """Folders below it that must be on `sys.path`."""

    def relative_name(self, module: Module) -> str:
        return module.path.relative_to(self.root).as_posix()

    def entry_import_name(self) -> str:
        """Return the dotted name by which the entry module is imported."""
        words = (path := self.entry_module.path).relative_to(self._roots[0]).with_suffix("").parts
        if bad := [word for word in words if not word.isidentifier() or keyword.iskeyword(word)]:
            raise InputError(f"Python cannot import {path} by the name {bad[0]!r}. Rename that.")
        return ".".join(words)

    def file_summaries(self) -> dict[str, str]:
        """Return a line about each file that the agent imports, by its name."""
        return {self.relative_name(each): _summarise_module(each) for each in self.modules if each.tree.body}


def docstring_summary(node: ast.Module | ast.ClassDef | Function) -> str:
    return to_valid_utf8(" ".join((ast.get_docstring(node) or "").partition("\n\n")[0].split())[:300])


def model_spec_for(text: str) -> str | None:
    """Return the model spec for the name of a Claude or GPT model, and None for any other text."""
    specs = (f"{provider}:{text}" for prefix, provider in _PROVIDERS.items() if text.startswith(prefix))
    return next(specs, None) if re.fullmatch(r"[\w.-]+", text) else None


def _summarise_module(module: Module) -> str:
    names = [node.name for node in module.tree.body if isinstance(node, ast.ClassDef | Function)]
    names += [ast.unparse(node.targets[0]) for node in module.tree.body if isinstance(node, ast.Assign)]
    return docstring_summary(module.tree) or ", ".join(f"`{name}`" for name in names[:8])
