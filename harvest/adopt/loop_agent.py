"""Drafts the entry file, the adapters and the Harness Card for an agent that runs its own loop."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from harvest.adopt.arguments import Argument, only_model_and_env
from harvest.adopt.classes import Function
from harvest.adopt.entry_points import EntryPoint, EntryPointFinder
from harvest.adopt.files import CARD, ENTRY_MODULE, TEMPLATES
from harvest.adopt.frameworks import BROWSERGYM, LOOP
from harvest.adopt.layout import ImportLayout, model_spec_for
from harvest.config import HarnessSettings
from harvest.scaffold import HarnessDraft, render

ADAPTER_FOLDER = Path(__file__).parent / "adapters"


def draft_loop_agent(point: EntryPoint, layout: ImportLayout) -> HarnessDraft:
    framework, generated = point.framework, {}
    importable = not layout.sys_paths and point.module.path.stem != "__init__"
    usable_as_is = importable and only_model_and_env(point.build or ())
    direct = framework is LOOP and (point.module.path.stem == ENTRY_MODULE or usable_as_is)
    if not direct:
        generated[f"{ENTRY_MODULE}.py"] = _render_entry_file(point, layout)
        for name in framework.adapters:
            generated[f"{name}.py"] = (ADAPTER_FOLDER / f"{name}.py").read_text(encoding="utf-8")
    read_only = tuple(generated)
    generated[CARD] = render(
        TEMPLATES / "loop_card.md.jinja",
        point=point,
        file=layout.relative_name(point.module),
        modules=layout.file_summaries(),
        read_only=read_only,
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
    finder, sources = EntryPointFinder(layout.sources), layout.sources
    uses_browser = point.framework not in (LOOP, BROWSERGYM)
    acting = {m for m in layout.modules if uses_browser and finder.starts_work_on_import(point.framework, m)}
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
        source=layout.relative_name(point.module),
        paths=layout.sys_paths,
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


def _format_call(target: str, arguments: Sequence[Argument]) -> str:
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
