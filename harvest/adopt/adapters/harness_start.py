"""Starts an agent's own code for one episode. The agent's own runner does not need this file."""

from __future__ import annotations

import ast
import asyncio
import inspect
import io
import re
import sys
import types
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

HERE = Path(__file__).resolve().parent


class BaseHarness:
    """The base of each framework's adapter. The class in the entry file adds `start`."""

    is_script = False

    def __init__(self, model: dict[str, Any], env: Any) -> None:
        self.model, self.env = model, env
        self.began = False
        """Whether the agent has had its first turn."""

    def start(self, instruction: str) -> Any:
        raise NotImplementedError

    def connect(self, instruction: str, env: Any) -> None:
        """Get the address of the episode's browser, its first page and its size."""
        self.instruction, self.env = instruction, env
        self.address = env.connect()
        seen = env.observe()
        self.url = seen["url"]
        self.viewport = dict(zip(("width", "height"), seen["viewport"]))  # noqa: B905 - for Python 3.9

    def run_agent(self) -> str | None:
        """Run the agent's code to its end, and return the text that it returned, if any."""
        try:
            result = self.start(self.instruction)
            result = asyncio.run(result) if inspect.iscoroutine(result) else result
        except SystemExit as ending:
            if ending.code and not self.began:  # later on, a status only says how the task went
                raise
            return None
        return result if isinstance(result, str) else None

    def ignores_task(self, text: str) -> bool:
        """Return whether a script kept its hard-coded task. Other code gets the task, and may reword it."""
        return self.is_script and " ".join(self.instruction.split()) not in " ".join(text.split())

    def centre_on_screen(self, x: float, y: float, width: float, height: float) -> tuple[int, int] | None:
        x, y = round(x + width / 2), round(y + height / 2)
        return (x, y) if 0 <= x < self.viewport["width"] and 0 <= y < self.viewport["height"] else None

    def is_other_site(self, url: str) -> bool:
        """Return whether an address is on another site than the task's first page."""
        return urlsplit(url)[:2] != urlsplit(str(self.url))[:2]


def run_script(source: str, instruction: str, arguments: list[str], variable: str | None = None) -> None:
    """Run a file as `python` would. The instruction is its input, and replaces the text in `variable`."""
    tree = _parse(source)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and isinstance(node.value, ast.Constant):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == variable:
                node.value.value = instruction
    sys.argv = [source, *arguments]
    # The empty lines answer a closing "Press Enter".
    sys.stdin = io.StringIO(instruction.replace("\n", " ") + "\n" * 3)
    _execute_as_module(source, tree, "__main__")


def load_script(source: str) -> None:
    """Run a script without its `__main__` block, so that a broken one fails before any episode."""
    _execute_as_module(source, _parse(source), "loaded_script")


def load_imports(*sources: str) -> None:
    """Compile files that would start work if they were imported, and run only their other imports."""
    names = {Path(source).parent.name if "__init__" in source else Path(source).stem for source in sources}
    for source in sources:
        tree = _parse(source)
        compile(tree, source, "exec")
        prelude = [n for n, node in enumerate(tree.body) if ast.unparse(node).startswith("sys.path")]
        tree.body = [
            node
            for number, node in enumerate(tree.body)
            if (
                not names & _local_import_names(node, sources)
                if isinstance(node, (ast.Import, ast.ImportFrom))
                else number <= max(prelude, default=-1)  # what sets up `sys.path`
            )
        ]
        _execute_as_module(source, tree, "loaded_script")


def _local_import_names(node: ast.Import | ast.ImportFrom, sources: tuple[str, ...]) -> set[str]:
    """Return the names in an import statement, unless it imports an installed package."""
    words = re.findall(r"\w+", ast.unparse(node))
    local = {part for source in sources for part in Path(source).with_suffix("").parts}
    return set(words) if getattr(node, "level", 0) or words[1] in local else set()


def _parse(source: str) -> ast.Module:
    return ast.parse((HERE / source).read_bytes(), source)


def _execute_as_module(source: str, tree: ast.Module, name: str) -> None:
    path, module = HERE / source, types.ModuleType(name)
    module.__file__ = str(path)
    roots = [root for root in map(Path, sys.path) if root.resolve() in path.parents]
    top = min((root.resolve() for root in roots), key=lambda root: len(path.relative_to(root).parts))
    module.__package__ = ".".join(path.parent.relative_to(top).parts)
    sys.modules[name] = module
    exec(compile(tree, str(path), "exec"), vars(module))
