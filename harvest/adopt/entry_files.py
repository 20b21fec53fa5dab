"""Drafts the entry file and the Harness Card, for an agent with predict() or one that runs its own loop."""

import ast
import keyword
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harvest.adopt.arguments import IF_REQUIRED, choose_arguments, missing_names, only_model_and_env
from harvest.adopt.classes import AgentClass, Parameter, parameters_of
from harvest.adopt.entry_points import EntryPoint, starts_work_on_import
from harvest.adopt.files import CARD, ENTRY_MODULE, TEMPLATES
from harvest.adopt.frameworks import BROWSERGYM, LOOP, PREDICT, SCREEN_SIZES
from harvest.adopt.source import CallGraph, Function, Module, Sources
from harvest.config import HarnessSettings
from harvest.errors import InputError
from harvest.records import to_valid_utf8
from harvest.scaffold import HarnessDraft, render

_ADAPTER_FOLDER = Path(__file__).parent / "adapters"
_PROVIDERS = {"claude": "anthropic", "gpt-": "openai", "o3": "openai", "o4": "openai"}
_CLIENTS = ("openai", "anthropic", "litellm", "requests", "httpx", "urllib")


class ImportLayout:
    """The files that an agent's entry module imports, and the folders that they are imported from."""

    def __init__(self, sources: Sources, entry_module: Module) -> None:
        self.sources, self.files, self._entry_path = sources, sources.files, entry_module.path
        self.modules, self._roots = sources.reached_from(entry_module), sources.import_roots(entry_module)
        self.root = Path(os.path.commonpath([sources.folder, *self._roots]))
        """The folder that becomes `harness/`."""
        self.sys_paths = [path.relative_to(self.root).as_posix() for path in self._roots if path != self.root]
        """Folders below it that must be on `sys.path`."""
        self.entry_file = self.relative_name(entry_module)

    def relative_name(self, module: Module) -> str:
        return module.path.relative_to(self.root).as_posix()

    def entry_import_name(self) -> str:
        words = (path := self._entry_path).relative_to(self._roots[0]).with_suffix("").parts
        if bad := [word for word in words if not word.isidentifier() or keyword.iskeyword(word)]:
            raise InputError(f"Python cannot import {path} by the name {bad[0]!r}. Rename that.")
        return ".".join(words)

    def file_summaries(self) -> dict[str, str]:
        """Return a line about each file that the agent imports, by its name."""
        summaries = {}
        for module in (module for module in self.modules if module.tree.body):
            names = [node.name for node in module.tree.body if isinstance(node, ast.ClassDef | Function)]
            names += [ast.unparse(n.targets[0]) for n in module.tree.body if isinstance(n, ast.Assign)]
            listed = ", ".join(f"`{name}`" for name in names[:8])
            summaries[self.relative_name(module)] = docstring_summary(module.tree) or listed
        return summaries


def docstring_summary(node: ast.Module | ast.ClassDef | Function) -> str:
    return to_valid_utf8(" ".join((ast.get_docstring(node) or "").partition("\n\n")[0].split())[:300])


def model_spec_for(text: str) -> str | None:
    """Return the model spec for the name of a Claude or GPT model, and None for any other text."""
    specs = (f"{provider}:{text}" for prefix, provider in _PROVIDERS.items() if text.startswith(prefix))
    return next(specs, None) if re.fullmatch(r"[\w.-]+", text) else None


def draft_predict_agent(agent: AgentClass, layout: ImportLayout) -> HarnessDraft:
    module, packages = layout.entry_import_name(), layout.sources.imported_packages(agent.module)
    build = choose_arguments(PREDICT, agent.constructor_parameters(), agent, packages)
    reset, predict = _required_arguments(agent, "reset"), _required_arguments(agent, "predict", skip=2)
    arguments = [*build, *reset, *predict]
    values = " ".join(argument.value or "" for argument in arguments)
    needs_more = reset or predict or missing_names(build) or not only_model_and_env(build)
    generated, entry = {}, f"{module}:{agent.name}"
    if agent.module.path.stem != ENTRY_MODULE and (layout.sys_paths or needs_more or not _is_harness(agent)):
        entry = f"{ENTRY_MODULE}:Agent"
        generated[f"{ENTRY_MODULE}.py"] = render(
            TEMPLATES / "predict_entry.py.jinja",
            agent=agent,
            module=module.removesuffix(".__init__"),
            paths=layout.sys_paths,
            arguments={"build": build, "reset": reset, "predict": predict},
            values=values,
            needs_screen_size=any(argument.name in SCREEN_SIZES for argument in build),
            awaited=[m for m in ("reset", "predict") if isinstance(agent.method(m), ast.AsyncFunctionDef)],
        )
    if layout.root / CARD not in layout.files:
        generated[CARD] = _render_card(agent, layout, packages, wrapped=bool(generated))
    missing = missing_names(arguments) if entry.startswith(ENTRY_MODULE) else []
    warning = f"{agent.name} needs {', '.join(missing)}. Give each a value in {ENTRY_MODULE}.py."
    defaults = (p.default or "" for p in build if p.name in ("model", "model_name"))
    model_name = next((text[1:-1] for text in defaults if re.fullmatch(r"'[\w.-]+'", text)), "")
    return HarnessDraft(
        description=f"{agent.name} in {agent.module.name}",
        root=layout.root,
        files=layout.files,
        generated=generated,
        settings=HarnessSettings(entry=entry),
        backbone=model_spec_for(model_name),
        uses_grounding="grounding" in values.lower(),
        warnings=(warning,) if missing else (),
    )


def _required_arguments(agent: AgentClass, method: str, skip: int = 0) -> list[Parameter]:
    function = agent.method(method)
    parameters = parameters_of(function)[skip:] if function else []
    return [replace(p, value=IF_REQUIRED.get(p.name)) for p in parameters if p.default is None]


def _is_harness(agent: AgentClass) -> bool:
    """Return whether Harvest can call the class's own methods, and remedies can wrap them, as they are."""
    predict, reset = agent.own_method("predict"), agent.own_method("reset")
    if not isinstance(predict, ast.FunctionDef) or not isinstance(reset, ast.FunctionDef):
        return False
    returned = [node.value for node in ast.walk(predict) if isinstance(node, ast.Return)]
    return all(isinstance(value, ast.Tuple) and len(value.elts) == 2 for value in returned)


def _render_card(agent: AgentClass, layout: ImportLayout, packages: set[str], wrapped: bool) -> str:
    predict = agent.method("predict")
    calls = [node.func for node in ast.walk(predict) if isinstance(node, ast.Call)] if predict else []
    called = [ast.unparse(call) for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset))]
    strings = {text for module in layout.modules for _, text in module.strings()}
    return render(
        TEMPLATES / "predict_card.md.jinja",
        agent=agent,
        layout=layout,
        summary=docstring_summary(agent.node),
        predict=docstring_summary(predict) if predict else "",
        steps=list(dict.fromkeys(name for name in called if re.fullmatch(r"self\.\w+", name))),
        observed=[key for key in ("screenshot", "accessibility_tree", "elements") if key in strings],
        endings=[word for word in ("DONE", "FAIL", "WAIT") if word in strings],
        clients=[client for client in _CLIENTS if client in packages],
        wrapper_file=f"{ENTRY_MODULE}.py" if wrapped else None,
    )


def draft_loop_agent(point: EntryPoint, layout: ImportLayout) -> HarnessDraft:
    framework, generated = point.framework, {}
    importable = not layout.sys_paths and point.module.path.stem != "__init__"
    usable_as_is = importable and only_model_and_env(point.build or ())
    direct = framework is LOOP and (point.module.path.stem == ENTRY_MODULE or usable_as_is)
    if not direct:
        generated[f"{ENTRY_MODULE}.py"] = _render_entry_file(point, layout)
        for name in framework.adapters:
            generated[f"{name}.py"] = (_ADAPTER_FOLDER / f"{name}.py").read_text(encoding="utf-8")
    read_only = tuple(generated)
    generated[CARD] = render(
        TEMPLATES / "loop_card.md.jinja", point=point, layout=layout, read_only=read_only
    )
    entry = f"{layout.entry_import_name()}:{point.name}" if direct else f"{ENTRY_MODULE}:Agent"
    connects = any(".connect()" in ast.unparse(module.tree) for module in layout.modules)
    names = (text for module in layout.modules for _, text in sorted(module.strings()))
    return HarnessDraft(
        description=f"{framework.title}, at {point.entry}",
        root=layout.root,
        files=layout.files,
        # A checkout may hold these from an earlier campaign.
        generated={name: text for name, text in generated.items() if layout.root / name not in layout.files},
        settings=HarnessSettings(entry=entry, read_only=read_only),
        backbone=next(filter(None, map(model_spec_for, names)), None),
        environment="web" if framework.environments or connects else "desktop",
        allowed_environments=framework.environments,
    )


def _render_entry_file(point: EntryPoint, layout: ImportLayout) -> str:
    calls, sources = CallGraph(layout.sources), layout.sources
    uses_browser = point.framework not in (LOOP, BROWSERGYM)
    acting = {m for m in layout.modules if uses_browser and starts_work_on_import(calls, point.framework, m)}
    deferred = [module for module in layout.modules if acting.intersection(sources.reached_from(module))]
    clashes = point.name in ("Agent", "SOURCE", point.framework.base_class)
    name = f"Their{point.name}" if clashes else point.name
    awaits = any(isinstance(each, ast.AsyncFunctionDef) for each in (point.function, point.setup_method))
    body = "\n".join(_start_statements(point, name))
    if awaits:
        body = body.replace("self.playwright_object(", "await self.playwright_object_async(")
    if "AsyncAnthropic" in "".join(ast.unparse(module.tree) for module in layout.modules) or awaits:
        body = body.replace("anthropic.Anthropic()", "anthropic.AsyncAnthropic()")
    return render(
        TEMPLATES / "loop_entry.py.jinja",
        point=point,
        layout=layout,
        module=None if point.script else layout.entry_import_name().removesuffix(".__init__"),
        alias=name,
        deferred=[layout.relative_name(module) for module in deferred],
        body=body.replace("self.", "") if point.framework is LOOP else body,
        awaits=awaits,
    )


def _start_statements(point: EntryPoint, name: str) -> Iterator[str]:
    """Yield the lines of the generated function that starts the agent, imported as `name`."""
    if point.script is not None:
        variable = f', variable="{point.script.variable}"' if point.script.variable else ""
        yield f"run_script(SOURCE, instruction, [{', '.join(point.script.arguments)}]{variable})"
    elif point.function is None:
        built = name if point.build is None else _format_call(name, point.build)
        yield f"return {built}{'.make_agent()' * (point.framework is BROWSERGYM and point.makes_agent)}"
    elif point.build is None:
        yield f"return {_run_to_end_expression(point.function, _format_call(name, point.call))}"
    else:
        yield f"agent = {_format_call(name, point.build)}"
        call = _format_call(f"agent.{point.function.name}", point.call)
        last = f"return {_run_to_end_expression(point.function, call)}"
        if point.setup_method and point.setup_method.name.endswith("enter__"):
            yield "async with agent:" if point.setup_method.name == "__aenter__" else "with agent:"
            yield from (f"    {line}" for line in last.splitlines())
            return
        if point.setup_method:
            yield _run_to_end_expression(point.setup_method, f"agent.{point.setup_method.name}()")
        yield last


def _format_call(target: str, arguments: Sequence[Parameter]) -> str:
    lines = "".join(f"    {argument.source_line}\n" for argument in arguments)
    return f"{target}(\n{lines})" if lines else f"{target}()"


def _run_to_end_expression(function: Function, call: str) -> str:
    """Return source that awaits the call, or exhausts it if it is a generator."""
    nested = (f for f in ast.walk(function) if f is not function and isinstance(f, Function))
    inner = {id(node) for each in nested for node in ast.walk(each)}
    yields = any(isinstance(n, ast.Yield | ast.YieldFrom) and id(n) not in inner for n in ast.walk(function))
    if isinstance(function, ast.AsyncFunctionDef):
        return f"[event async for event in {call}]" if yields else f"await {call}"
    return f"list({call})" if yields else call
