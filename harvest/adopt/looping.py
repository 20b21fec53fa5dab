"""Drafts the entry, the adapters and the card for an agent that runs its own loop."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from harvest.adopt.classes import Function
from harvest.adopt.draft import Adoption, render
from harvest.adopt.frameworks import BROWSERGYM, LOOP
from harvest.adopt.glue import GLUE_MODULE, Argument
from harvest.adopt.layout import Layout, backbone_named
from harvest.adopt.recognition import spelling
from harvest.adopt.starts import Finder, Start
from harvest.config import HarnessSettings

ADAPTER_FOLDER = Path(__file__).parent / "adapters"
_ENTRY_NAMES = ("Agent", "Harness", "SOURCE")


def draft_looping(start: Start, layout: Layout) -> Adoption:
    framework, added = start.framework, {}
    direct = framework is LOOP and (start.module.path.stem == GLUE_MODULE or _fits_as_it_is(start, layout))
    if not direct:
        added[f"{GLUE_MODULE}.py"] = _entry(start, layout)
        for name in framework.adapters:
            added[f"{name}.py"] = (ADAPTER_FOLDER / f"{name}.py").read_text(encoding="utf-8")
    fixed = tuple(added)
    added[HarnessSettings().card] = render(
        "looping.md",
        start=start,
        file=layout.name_of(start.module),
        modules=layout.contents(),
        fixed=fixed,
    )
    connects = any(".connect()" in ast.unparse(module.tree) for module in layout.reached)
    names = (text for module in layout.reached for _, text in sorted(module.strings()))
    return Adoption(
        found=f"{framework.title}, at {spelling(layout.sources, start)}",
        root=layout.root,
        files=layout.files,
        # A checkout may hold these from an earlier campaign.
        added={name: text for name, text in added.items() if layout.root / name not in layout.files},
        settings=HarnessSettings(
            entry=f"{layout.dotted()}:{start.name}" if direct else f"{GLUE_MODULE}:Agent", read_only=fixed
        ),
        backbone=next(filter(None, map(backbone_named, names)), None),
        environment="web" if framework.kinds or connects else "desktop",
        kinds=framework.kinds,
    )


def _fits_as_it_is(start: Start, layout: Layout) -> bool:
    offered = all(given.value in (None, f"self.{given.parameter.name}") for given in start.build or ())
    return offered and not layout.paths and start.module.path.stem != "__init__"


def _entry(start: Start, layout: Layout) -> str:
    finder, sources = Finder(layout.sources), layout.sources
    drives = start.framework not in (LOOP, BROWSERGYM)
    acting = {m for m in layout.reached if drives and finder.acts_on_import(start.framework, m)}
    deferred = [module for module in layout.reached if acting.intersection(sources.reached_from(module))]
    name = f"Their{start.name}" if start.name in _ENTRY_NAMES else start.name
    awaits = any(isinstance(function, ast.AsyncFunctionDef) for function in (start.function, start.opener))
    body = "\n".join(_body(start, name))
    if awaits:
        body = body.replace("self.opened(", "await self.opened_async(")
    if "AsyncAnthropic" in "".join(ast.unparse(module.tree) for module in layout.reached) or awaits:
        body = body.replace("anthropic.Anthropic()", "anthropic.AsyncAnthropic()")
    return render(
        "looping.py",
        start=start,
        source=layout.name_of(start.module),
        paths=layout.paths,
        taken=None
        if start.script
        else f"from {layout.dotted().removesuffix('.__init__')} import {start.name}"
        + (f" as {name}" if name != start.name else ""),
        deferred=[layout.name_of(module) for module in deferred],
        body=body.replace("self.", "") if start.framework is LOOP else body,
        awaits=awaits,
    )


def _body(start: Start, name: str) -> Iterator[str]:
    if start.script is not None:
        variable = f', variable="{start.script.variable}"' if start.script.variable else ""
        yield f"run_script(SOURCE, instruction, [{', '.join(start.script.arguments)}]{variable})"
    elif start.function is None:
        built = name if start.build is None else _call(name, start.build)
        yield f"return {built}{'.make_agent()' * (start.framework is BROWSERGYM and start.makes_agent)}"
    elif start.build is None:
        yield f"return {_finished(start.function, _call(name, start.call))}"
    else:
        yield f"agent = {_call(name, start.build)}"
        last = f"return {_finished(start.function, _call(f'agent.{start.function.name}', start.call))}"
        if start.opener and start.opener.name.endswith("enter__"):
            yield "async with agent:" if start.opener.name == "__aenter__" else "with agent:"
            yield from (f"    {line}" for line in last.splitlines())
        else:
            yield from [_finished(start.opener, f"agent.{start.opener.name}()")] if start.opener else ()
            yield last


def _call(target: str, arguments: Sequence[Argument]) -> str:
    lines = "".join(f"    {argument.line}\n" for argument in arguments)
    return f"{target}(\n{lines})" if lines else f"{target}()"


def _finished(function: Function, call: str) -> str:
    """The expression that runs a call to its end."""
    inner = {
        id(n)
        for f in ast.walk(function)
        if f is not function and isinstance(f, Function)
        for n in ast.walk(f)
    }
    yields = any(isinstance(n, ast.Yield | ast.YieldFrom) and id(n) not in inner for n in ast.walk(function))
    if isinstance(function, ast.AsyncFunctionDef):
        return f"[event async for event in {call}]" if yields else f"await {call}"
    return f"list({call})" if yields else call
