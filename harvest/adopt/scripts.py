"""Finds how a script takes its task: on its command line, or written in a variable."""

import ast
from dataclasses import dataclass

from harvest.adopt.frameworks import is_task_name
from harvest.adopt.source import Module

_OPTIONS = {
    **dict.fromkeys(("url", "start_url"), "self.url"),
    "model": "name_of(self.model)",
    "max_steps": "str(self.env.max_steps)",
}


@dataclass(frozen=True)
class ScriptInputs:
    """How to pass the task to a script, and the required arguments that Harvest cannot supply."""

    arguments: tuple[str, ...]
    """Its command line, each word as a Python expression."""
    variable: str | None
    """The variable that holds a task which is written in the file."""
    missing: tuple[str, ...]


def find_script_inputs(module: Module) -> ScriptInputs:
    nodes = sorted(
        (node for node in ast.walk(module.tree) if isinstance(node, ast.Call | ast.Assign | ast.AnnAssign)),
        key=lambda node: (node.lineno, node.col_offset),
    )
    arguments: list[str] = []
    missing = []
    calls = (node for node in nodes if isinstance(node, ast.Call))
    for flag, required in filter(None, map(_declared_cli_argument, calls)):
        name = flag.lstrip("-").replace("-", "_").lower()
        task = is_task_name(name) and "instruction" not in arguments
        value = "instruction" if task else _OPTIONS.get(name) if required or "url" in name else None
        if value is not None:
            arguments += [f'"{flag}"', value] if flag.startswith("-") else [value]
        elif required:
            missing.append(flag)
    names = (node for node in ast.walk(module.tree) if isinstance(node, ast.Name | ast.Attribute))
    if not arguments and any(ast.unparse(node).endswith("argv") for node in names):
        arguments = ["instruction"]
    variables = (_task_variable_name(node) for node in nodes if not isinstance(node, ast.Call))
    # `PROMPT` beside `TASK` is the wording around the task.
    named = sorted(filter(None, variables), key=lambda name: "task" not in name.lower())
    variable = None if "instruction" in arguments or not named else named[0]
    return ScriptInputs(tuple(arguments), variable, tuple(missing))


def _declared_cli_argument(call: ast.Call) -> tuple[str, bool] | None:
    """Return the argument that an argparse or click call declares, and whether it is required."""
    if not ast.unparse(call.func).endswith((".add_argument", "click.argument", "click.option")):
        return None
    flags = [str(word.value) for word in call.args if isinstance(word, ast.Constant)]
    options = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
    if not flags:
        return None
    flag = max(flags, key=lambda flag: (flag.startswith("--"), len(flag)))
    optional = flag.startswith("-") or "default" in options or options.get("nargs") in ("'?'", "'*'")
    return flag, options.get("required", str(not optional)) == "True"


def _task_variable_name(node: ast.Assign | ast.AnnAssign) -> str | None:
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    text = node.value.value if isinstance(node.value, ast.Constant) else None
    if not isinstance(target, ast.Name) or not isinstance(text, str) or "{" in text:
        return None
    # Beside a system prompt, such a name is more often the rules than the task.
    name = target.id.lower()
    vague = name.endswith(("prompt", "message", "instructions")) and "task" not in name
    return target.id if is_task_name(target.id) and not vague else None
