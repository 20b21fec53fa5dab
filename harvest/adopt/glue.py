"""Drafts the small class that builds a user's agent from what the shim offers."""

import ast
import re
from dataclasses import dataclass

from harvest.adopt.classes import AgentClass, Parameter, parameters_of

GLUE_MODULE = "harness_entry"
_SIZES = {
    **dict.fromkeys(("screen_size", "screen_resolution"), "screen"),
    "screen_width": "screen[0]",
    "screen_height": "screen[1]",
}
_MODEL = re.compile(r"(\w+_)?model(_name|_id)?")
_GROUNDING = re.compile(r"ground(ing|er)?_")
_SECRET = re.compile(r"key|token$|secret|password")
_IF_REQUIRED = {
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
    parameter: Parameter
    value: str | None
    """As source. None if there is nothing that Harvest can give."""

    @property
    def lacking(self) -> bool:
        return self.value is None and self.parameter.default is None

    @property
    def line(self) -> str:
        name = self.parameter.name
        if self.value is not None:
            return f"{self.value}," if self.parameter.positional_only else f"{name}={self.value},"
        return f"# {name}=...,  # required: give it a value" if self.lacking else f"# {name}={self._default},"

    @property
    def _default(self) -> str:
        default, secret = self.parameter.default or "", _SECRET.search(self.parameter.name)
        return default if len(default) <= 60 and default.isprintable() and not secret else "..."


@dataclass(frozen=True)
class Glue:
    agent: AgentClass
    build: tuple[Argument, ...]
    reset: tuple[Argument, ...]
    predict: tuple[Argument, ...]
    """Beyond the instruction and the observation."""

    @property
    def lacking(self) -> list[str]:
        return [given.parameter.name for given in (*self.build, *self.reset, *self.predict) if given.lacking]

    @property
    def resets(self) -> bool:
        """Where it inherits from a class that we cannot see, it is taken to."""
        return self.agent.method("reset") is not None or self.agent.method("predict") is None

    @property
    def sized(self) -> bool:
        return any(given.value in _SIZES.values() for given in self.build)

    def awaits(self, method: str) -> bool:
        return isinstance(self.agent.method(method), ast.AsyncFunctionDef)

    def uses(self, text: str) -> bool:
        return any(text in (given.value or "") for given in (*self.build, *self.reset, *self.predict))

    def needed(self) -> bool:
        """False for a class that the shim can build and remedies can wrap as it is."""
        predict, reset = self.agent.own("predict"), self.agent.own("reset")
        if not isinstance(predict, ast.FunctionDef) or not isinstance(reset, ast.FunctionDef):
            return True
        answers = [node.value for node in ast.walk(predict) if isinstance(node, ast.Return)]
        pairs = all(isinstance(answer, ast.Tuple) and len(answer.elts) == 2 for answer in answers)
        as_offered = all(given.value in (None, f"self.{given.parameter.name}") for given in self.build)
        return bool(self.lacking or self.reset or self.predict) or not (pairs and as_offered)


def draft_glue(agent: AgentClass, provider: str) -> Glue:
    """`provider` is whose variables the agent's client takes: OPENAI or ANTHROPIC."""

    def required(method: str, skip: int) -> tuple[Argument, ...]:
        function = agent.method(method)
        parameters = parameters_of(function)[skip:] if function else []
        return tuple(Argument(p, _IF_REQUIRED.get(p.name)) for p in parameters if p.default is None)

    build = tuple(
        Argument(parameter, _value(agent, parameter, provider)) for parameter in agent.constructor()
    )
    return Glue(agent, build, required("reset", 0), required("predict", 2))


def _value(agent: AgentClass, parameter: Parameter, provider: str) -> str | None:
    always = {"env": "self.env", "action_space": '"pyautogui"', **_SIZES}
    return always.get(parameter.name) or model_argument(agent, parameter, provider)


def model_argument(agent: AgentClass | None, parameter: Parameter, provider: str) -> str | None:
    """What to pass, as source, for a parameter that names a model, its address or its settings."""
    name, grounds = parameter.name, bool(_GROUNDING.match(parameter.name))
    if name == "model" and _takes_settings(agent, parameter):
        return "self.model"
    if _MODEL.fullmatch(name) and (grounds or name.startswith("model") or parameter.default is None):
        return 'name_of(self.model.get("grounding") or self.model)' if grounds else "name_of(self.model)"
    if name.endswith("api_key"):
        return f'os.environ["{provider}_API_KEY"]'
    if name.endswith(("base_url", "api_base")) or (grounds and name.endswith("_url")):
        return f'os.environ["{"GROUNDING" if grounds else provider}_BASE_URL"]'
    return _IF_REQUIRED.get(name) if parameter.default is None else None


def _takes_settings(agent: AgentClass | None, parameter: Parameter) -> bool:
    """Most agents take the model's name. One that was written for Harvest takes its settings."""
    constructor = agent.method("__init__") if agent else None
    indexed = constructor is not None and re.search(r"(?<![\w.])model(\['|\.get\()", ast.unparse(constructor))
    return bool(indexed or re.search(r"\b([dD]ict|Mapping)\b", parameter.annotation))
