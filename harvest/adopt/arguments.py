"""Chooses the arguments that a generated entry file passes to the user's agent."""

import ast
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from harvest.adopt.classes import AgentClass, Parameter

_MODEL = re.compile(r"(\w+_)?model(_name|_id)?")
_GROUNDING = re.compile(r"ground(ing|er)?_")
_SECRET = re.compile(r"key|token$|secret|password")
IF_REQUIRED = {
    "observation_type": '"screenshot"',
    "platform": '"ubuntu"',
    "max_tokens": 'self.model["max_tokens"]',
    "temperature": 'self.model["temperature"]',
    "top_p": 'self.model["top_p"] or 1.0',
    "logger": 'logging.getLogger("agent")',
    "_logger": 'logging.getLogger("agent")',
    "runtime_logger": 'logging.getLogger("agent")',
}


@dataclass(frozen=True)
class Argument:
    """A parameter of the user's code, and the value that the entry file passes for it."""

    parameter: Parameter
    value: str | None
    """A Python expression. None if Harvest has no value for it."""

    @property
    def source_line(self) -> str:
        """The line in the generated call. Without a value it is a comment, for the user to fill in."""
        name = self.parameter.name
        if self.value is not None:
            return f"{self.value}," if self.parameter.positional_only else f"{name}={self.value},"
        if (default := self.parameter.default) is None:
            return f"# {name}=...,  # required: give it a value"
        shown = len(default) <= 60 and default.isprintable() and not _SECRET.search(name)
        return f"# {name}={default if shown else '...'},"


def missing_names(arguments: Iterable[Argument]) -> list[str]:
    """Return the names of the required parameters that have no value."""
    return [
        each.parameter.name for each in arguments if each.value is None and each.parameter.default is None
    ]


def only_model_and_env(arguments: Iterable[Argument]) -> bool:
    """Return whether a constructor needs only what Harvest passes to any harness, under the same names."""
    return all(argument.value in (None, f"self.{argument.parameter.name}") for argument in arguments)


def sdk_env_prefix(packages: Collection[str]) -> str:
    """Return how the variables that the agent's SDK reads begin: OPENAI or ANTHROPIC."""
    return "ANTHROPIC" if "anthropic" in packages and "openai" not in packages else "OPENAI"


def model_argument(agent: AgentClass | None, parameter: Parameter, prefix: str) -> str | None:
    """Return the expression to pass for a parameter that takes a model, its key, address or settings."""
    name, grounding = parameter.name, bool(_GROUNDING.match(parameter.name))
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
