"""Chooses the arguments that a generated entry file passes to the user's agent: a class or a script."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from harvest.adopt.classes import AgentClass, Parameter
from harvest.adopt.frameworks import Framework, is_task_name
from harvest.adopt.source import Module

_MODEL = re.compile(r"(\w+_)?model(_name|_id)?")
IF_REQUIRED = {
    "observation_type": '"screenshot"',
    "platform": '"ubuntu"',
    "max_tokens": 'self.model["max_tokens"]',
    "temperature": 'self.model["temperature"]',
    "top_p": 'self.model["top_p"] or 1.0',
    **dict.fromkeys(("logger", "_logger", "runtime_logger"), 'logging.getLogger("agent")'),
}
_OPTIONS = {
    **dict.fromkeys(("url", "start_url"), "self.url"),
    "model": "name_of(self.model)",
    "max_steps": "str(self.env.max_steps)",
}


def missing_names(parameters: Iterable[Parameter]) -> list[str]:
    """Return the names of the required parameters that have no value."""
    return [each.name for each in parameters if each.value is None and each.default is None]


def only_model_and_env(parameters: Iterable[Parameter]) -> bool:
    """Return whether a constructor needs only what Harvest passes to any harness, under the same names."""
    return all(each.value in (None, f"self.{each.name}") for each in parameters)


def choose_arguments(
    framework: Framework,
    parameters: Iterable[Parameter],
    agent: AgentClass | None,
    packages: set[str],
    task: Parameter | None = None,
) -> tuple[Parameter, ...]:
    """Return the parameters with values. `task` takes the instruction, and the agent imports `packages`."""
    prefix = "ANTHROPIC" if "anthropic" in packages and "openai" not in packages else "OPENAI"

    def value_for(parameter: Parameter) -> str | None:
        if parameter is task:
            return "instruction"
        if parameter.default is None and (source := framework.if_required.get(parameter.name)):
            return "anthropic.Anthropic()" if "OpenAI" in source and prefix != "OPENAI" else source
        return framework.always.get(parameter.name) or _model_argument(agent, parameter, prefix)

    return tuple(replace(parameter, value=value_for(parameter)) for parameter in parameters)


def _model_argument(agent: AgentClass | None, parameter: Parameter, prefix: str) -> str | None:
    """Return the expression to pass for a parameter that takes a model, its key, address or settings."""
    name, grounding = parameter.name, bool(re.match(r"ground(ing|er)?_", parameter.name))
    if name == "model" and _takes_model_settings(agent, parameter):
        return "self.model"
    if _MODEL.fullmatch(name) and (grounding or name.startswith("model") or parameter.default is None):
        return 'name_of(self.model.get("grounding") or self.model)' if grounding else "name_of(self.model)"
    if name.endswith("api_key"):
        return f'os.environ["{prefix}_API_KEY"]'
    if name.endswith(("base_url", "api_base")) or (grounding and name.endswith("_url")):
        return f'os.environ["{"GROUNDING" if grounding else prefix}_BASE_URL"]'
    return IF_REQUIRED.get(name) if parameter.default is None else None


def _takes_model_settings(agent: AgentClass | None, parameter: Parameter) -> bool:
    """Return whether `model` is a dictionary, as in an agent written for Harvest, and not a name."""
    constructor = agent.method("__init__") if agent else None
    indexed = constructor is not None and re.search(r"(?<![\w.])model(\['|\.get\()", ast.unparse(constructor))
    return bool(indexed or re.search(r"\b([dD]ict|Mapping)\b", parameter.annotation))


@dataclass(frozen=True)
class ScriptInputs:
    """How to pass the task to a script, and the required arguments that Harvest cannot supply."""

    arguments: tuple[str, ...]
    """Its command line, each word as a Python expression."""
    variable: str | None
    """The variable that holds a task which is written in the file."""
    missing: tuple[str, ...]


def find_script_inputs(module: Module) -> ScriptInputs:
    nodes = [n for n in ast.walk(module.tree) if isinstance(n, ast.Call | ast.Assign | ast.AnnAssign)]
    nodes.sort(key=lambda node: (node.lineno, node.col_offset))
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
    flags = [str(word.value) for word in call.args if isinstance(word, ast.Constant)]
    if not flags or not ast.unparse(call.func).endswith((".add_argument", "click.argument", "click.option")):
        return None
    options = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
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
