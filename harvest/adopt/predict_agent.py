"""Drafts the entry file and the Harness Card for an agent class that has `predict(instruction, obs)`."""

import ast
import re
from dataclasses import dataclass

from harvest.adopt.arguments import (
    IF_REQUIRED,
    Argument,
    missing_names,
    model_argument,
    only_model_and_env,
    sdk_env_prefix,
)
from harvest.adopt.classes import AgentClass, parameters_of
from harvest.adopt.files import CARD, ENTRY_MODULE, TEMPLATES
from harvest.adopt.layout import ImportLayout, docstring_summary, model_spec_for
from harvest.config import HarnessSettings
from harvest.scaffold import HarnessDraft, render

_SIZES = {
    **dict.fromkeys(("screen_size", "screen_resolution"), "screen"),
    "screen_width": "screen[0]",
    "screen_height": "screen[1]",
}
_ALWAYS = {"env": "self.env", "action_space": '"pyautogui"', **_SIZES}
_OBSERVED = ("screenshot", "accessibility_tree", "elements")
_CLIENTS = ("openai", "anthropic", "litellm", "requests", "httpx", "urllib")


@dataclass(frozen=True)
class PredictWrapper:
    """The generated class that wraps the user's: the arguments with which it builds and calls the agent."""

    agent: AgentClass
    build: tuple[Argument, ...]
    reset: tuple[Argument, ...]
    predict: tuple[Argument, ...]
    """Those after the instruction and the observation."""

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return (*self.build, *self.reset, *self.predict)

    @property
    def calls_reset(self) -> bool:
        """Whether the agent has `reset`. One whose base class is not among the sources is assumed to."""
        return self.agent.method("reset") is not None or self.agent.method("predict") is None

    @property
    def needs_screen_size(self) -> bool:
        return any(argument.value in _SIZES.values() for argument in self.build)

    def is_async(self, method: str) -> bool:
        return isinstance(self.agent.method(method), ast.AsyncFunctionDef)

    def any_argument_contains(self, text: str) -> bool:
        return any(text in (argument.value or "") for argument in self.arguments)

    def is_needed(self) -> bool:
        """Return False if Harvest can build the agent, and remedies can wrap it, without a wrapper."""
        predict, reset = self.agent.own_method("predict"), self.agent.own_method("reset")
        if not isinstance(predict, ast.FunctionDef) or not isinstance(reset, ast.FunctionDef):
            return True
        returned = [node.value for node in ast.walk(predict) if isinstance(node, ast.Return)]
        returns_pairs = all(isinstance(value, ast.Tuple) and len(value.elts) == 2 for value in returned)
        needs_more = missing_names(self.build) or self.reset or self.predict
        return bool(needs_more) or not (returns_pairs and only_model_and_env(self.build))


def draft_predict_agent(agent: AgentClass, layout: ImportLayout) -> HarnessDraft:
    module, packages = layout.entry_import_name(), layout.sources.imported_packages(agent.module)
    wrapper, generated, entry = _plan_wrapper(agent, sdk_env_prefix(packages)), {}, f"{module}:{agent.name}"
    if agent.module.path.stem != ENTRY_MODULE and (layout.sys_paths or wrapper.is_needed()):
        template, entry = TEMPLATES / "predict_entry.py.jinja", f"{ENTRY_MODULE}:Agent"
        generated[f"{ENTRY_MODULE}.py"] = render(
            template, wrapper=wrapper, module=module.removesuffix(".__init__"), paths=layout.sys_paths
        )
    if layout.root / CARD not in layout.files:
        generated[CARD] = _render_card(agent, layout, packages, wrapped=bool(generated))
    missing = missing_names(wrapper.arguments) if entry.startswith(ENTRY_MODULE) else []
    warning = f"{agent.name} needs {', '.join(missing)}. Give each a value in {ENTRY_MODULE}.py."
    return HarnessDraft(
        description=f"{agent.name} in {agent.module.name}",
        root=layout.root,
        files=layout.files,
        generated=generated,
        settings=HarnessSettings(entry=entry),
        backbone=_default_backbone(agent),
        uses_grounding=any(map(wrapper.any_argument_contains, ("GROUNDING", "grounding"))),
        warnings=(warning,) if missing else (),
    )


def _plan_wrapper(agent: AgentClass, prefix: str) -> PredictWrapper:
    def required_arguments(method: str, skip: int) -> tuple[Argument, ...]:
        function = agent.method(method)
        parameters = parameters_of(function)[skip:] if function else []
        return tuple(Argument(p, IF_REQUIRED.get(p.name)) for p in parameters if p.default is None)

    parameters = agent.constructor_parameters()
    build = tuple(Argument(p, _ALWAYS.get(p.name) or model_argument(agent, p, prefix)) for p in parameters)
    return PredictWrapper(agent, build, required_arguments("reset", 0), required_arguments("predict", 2))


def _render_card(agent: AgentClass, layout: ImportLayout, packages: set[str], wrapped: bool) -> str:
    predict = agent.method("predict")
    calls = [node.func for node in ast.walk(predict) if isinstance(node, ast.Call)] if predict else []
    called = [ast.unparse(call) for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset))]
    strings = {text for module in layout.modules for _, text in module.strings()}
    return render(
        TEMPLATES / "predict_card.md.jinja",
        name=agent.name,
        file=layout.relative_name(agent.module),
        summary=docstring_summary(agent.node),
        predict=docstring_summary(predict) if predict else "",
        steps=list(dict.fromkeys(name for name in called if re.fullmatch(r"self\.\w+", name))),
        observed=[key for key in _OBSERVED if key in strings],
        endings=[word for word in ("DONE", "FAIL", "WAIT") if word in strings],
        clients=[client for client in _CLIENTS if client in packages],
        modules=layout.file_summaries(),
        wrapper_file=f"{ENTRY_MODULE}.py" if wrapped else None,
    )


def _default_backbone(agent: AgentClass) -> str | None:
    """Return the spec of the model that the constructor names as its default."""
    defaults = (p.default or "" for p in agent.constructor_parameters() if p.name in ("model", "model_name"))
    name = next(filter(None, (re.fullmatch(r"'([\w.-]+)'", default) for default in defaults)), None)
    return model_spec_for(name[1]) if name else None
