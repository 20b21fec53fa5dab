"""Finds where an agent that runs its own loop starts: a function, a class or a script."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harvest.adopt.calls import Calls, top_level
from harvest.adopt.classes import AgentClass, Function, Parameter, classes_in, parameters_of
from harvest.adopt.frameworks import (
    ANTHROPIC,
    BROWSER_USE,
    BROWSERGYM,
    LOOP,
    OPENS_BROWSER,
    Framework,
    is_task,
)
from harvest.adopt.glue import Argument, model_argument
from harvest.adopt.scripts import Script, read_script
from harvest.adopt.source import Module, Sources

_RUNS_AGENT = re.compile(r"(?<!asyncio)\.(run|run_sync|step|take_step)$")
# A function that a command-line or web library has taken over cannot be called plainly.
_TAKEN_OVER = re.compile(r"\b(click\.|\w+\.(command|route|get|post|action|tool)\b|property|beta_\w*tool)")


@dataclass(frozen=True)
class Start:
    framework: Framework
    module: Module
    name: str = ""
    """What to import from the module. A script has none."""
    build: tuple[Argument, ...] | None = None
    """The arguments of its class, if it is one."""
    opener: Function | None = None
    """A method that opens the browser, and comes first."""
    function: Function | None = None
    call: tuple[Argument, ...] = ()
    makes_agent: bool = False
    """It is a BrowserGym agent's settings, with `make_agent()`."""
    script: Script | None = None

    @property
    def label(self) -> str:
        method = self.build is not None and self.framework not in (LOOP, BROWSERGYM)
        return f"{self.name}.{self.function.name}" if self.function and method else self.name

    @property
    def lacking(self) -> list[str]:
        """What it requires and Harvest cannot give."""
        names = [given.parameter.name for given in (*(self.build or ()), *self.call) if given.lacking]
        return [*names, *(self.script.lacking if self.script else ())]


class Finder:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._calls = sources, Calls(sources)

    def starts_in(self, module: Module) -> list[Start]:
        """Every way in which the file could be started, inner functions included."""
        classes = classes_in(self._sources, module)
        found = [*self._loops(classes), *self._gym_agents(module, classes)]
        packages = self._sources.packages_of(module)
        if "browser_use" in packages:
            found += self._drivers(BROWSER_USE, module, classes)
        elif {"anthropic", "playwright"} <= packages and not found:
            found += self._drivers(ANTHROPIC, module, classes)
        return found

    def best(self, starts: Sequence[Start]) -> list[Start]:
        """The outermost of those that take a task, or else the scripts. Those that can be run come first."""
        usable = [start for start in starts if not start.lacking] or list(starts)
        for preferred in (
            [start for start in usable if start.framework is LOOP],
            [start for start in usable if start.makes_agent and start.build is None],
            [start for start in usable if start.makes_agent],
            [start for start in usable if start.script is None],
        ):
            if preferred:
                return [s for s in preferred if not any(self._is_within(s, other) for other in preferred)]
        return usable

    def acts_on_import(self, framework: Framework, module: Module) -> bool:
        names = self._calls.names(module, top_level(module, guarded=False))
        reads = any("sys.argv" in ast.unparse(node) for node in top_level(module, guarded=False))
        acts = any(OPENS_BROWSER.search(name) or re.search(r"^input$|\.parse_args$", name) for name in names)
        return reads or acts or framework.is_in(names)

    def _is_within(self, inner: Start, outer: Start) -> bool:
        if inner.function is None or outer.function is None or inner.function is outer.function:
            return False
        return self._calls.reaches(outer.module, outer.function, inner.function) and not self._calls.reaches(
            inner.module, inner.function, outer.function
        )

    def _loops(self, classes: Sequence[AgentClass]) -> Iterator[Start]:
        for agent in classes:
            run = agent.working("run")
            parameters = parameters_of(run) if run else []
            if len(parameters) > 1 and re.fullmatch(r"_?env(ironment)?", parameters[1].name):
                build = self._arguments(LOOP, agent.module, agent.constructor(), agent)
                more = tuple(Argument(p, None) for p in parameters[2:] if p.default is None)
                yield Start(LOOP, agent.module, agent.name, build, call=more)

    def _gym_agents(self, module: Module, classes: Sequence[AgentClass]) -> Iterator[Start]:
        if not self._sources.packages_of(module) & {"browsergym", "agentlab", "bgym"} and not any(
            re.search(r"axtree|goal_object", text) for _, text in module.strings()
        ):
            return  # a policy in reinforcement learning has get_action() too
        makers = [agent.name for agent in classes if agent.working("make_agent")]
        for agent in classes:
            inherits = any(re.search(r"GenericAgent$", ast.unparse(base)) for base in agent.node.bases)
            if agent.name in makers or agent.working("get_action") or inherits:
                build = self._arguments(BROWSERGYM, module, agent.constructor(), agent)
                yield Start(BROWSERGYM, module, agent.name, build, makes_agent=agent.name in makers)
        for node in module.tree.body:
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
                made, target = ast.unparse(node.value.func), node.targets[0]
                if isinstance(target, ast.Name) and (made in makers or made.endswith("AgentArgs")):
                    yield Start(BROWSERGYM, module, target.id, makes_agent=True)

    def _drivers(self, framework: Framework, module: Module, classes: Sequence[AgentClass]) -> list[Start]:
        found = []
        if not framework.is_in(self._calls.names(module, top_level(module, guarded=False))):
            for node in module.tree.body:
                if isinstance(node, Function):
                    found.append(self._callable(framework, module, None, node))
            for agent in classes:
                names = {n.name for a in agent.lineage() for n in a.node.body if isinstance(n, Function)}
                methods = [agent.working(n) for n in sorted(names) if n[0] != "_" or n == "__call__"]
                found += [self._callable(framework, module, agent, method) for method in methods if method]
        if self._runs(framework, self._calls.names(module, top_level(module, guarded=True))):
            found.append(Start(framework, module, script=read_script(module)))
        return [start for start in found if start]

    def _callable(
        self, framework: Framework, module: Module, owner: AgentClass | None, function: Function
    ) -> Start | None:
        """None unless it takes a task, and does all the work: it has a browser, and runs the loop."""
        decorators = " ".join(map(ast.unparse, function.decorator_list))
        parameters = parameters_of(function, bound=owner is not None and "staticmethod" not in decorators)
        constructor = owner.constructor() if owner else []
        task = _task_among(parameters) or _task_among(constructor)
        if task is None or _TAKEN_OVER.search(decorators):
            return None
        call = self._arguments(framework, module, parameters, owner, task)
        build = self._arguments(framework, module, constructor, owner, task) if owner else None
        parts: list[ast.AST] = [function, *([ast.Call(ast.Name(owner.name), [], [])] if owner else [])]
        opener = self._opener(framework, owner, function) if owner else None
        loaded = self._sources.reached_from(module)
        names = self._calls.names(module, [*parts, *([opener] if opener else [])])
        early = {name for each in loaded for name in self._calls.names(each, top_level(each, guarded=False))}
        start = Start(framework, module, (owner or function).name, build, opener, function, call)
        given = any("self.opened" in (argument.value or "") for argument in (*call, *(build or ())))
        has_browser = given or any(map(OPENS_BROWSER.search, names | early)) or bool(start.lacking)
        return start if self._runs(framework, names) and (has_browser or framework is BROWSER_USE) else None

    def _opener(self, framework: Framework, owner: AgentClass, function: Function) -> Function | None:
        if entering := owner.method("__aenter__") or owner.method("__enter__"):
            return entering
        for method in (n for a in owner.lineage() for n in a.node.body if isinstance(n, Function)):
            named = re.fullmatch(
                r"(start|set_?up|open|launch|connect|init|initiali[sz]e)(_\w+)?", method.name
            )
            plain = all(parameter.default is not None for parameter in parameters_of(method))
            callers = filter(None, (function, owner.method("__init__")))
            if named and plain and not any(self._calls.reaches(owner.module, c, method) for c in callers):
                return None if self._runs(framework, self._calls.names(owner.module, [method])) else method
        return None

    def _runs(self, framework: Framework, names: set[str]) -> bool:
        """A function that only builds browser-use's agent does not run it."""
        return framework.is_in(names) and (framework is ANTHROPIC or any(map(_RUNS_AGENT.search, names)))

    def _arguments(
        self,
        framework: Framework,
        module: Module,
        parameters: Sequence[Parameter],
        owner: AgentClass | None,
        task: Parameter | None = None,
    ) -> tuple[Argument, ...]:
        packages = self._sources.packages_of(module)
        provider = "ANTHROPIC" if "anthropic" in packages and "openai" not in packages else "OPENAI"

        def value(parameter: Parameter) -> str | None:
            if parameter is task:
                return "instruction"
            if parameter.default is None and parameter.name in framework.if_required:
                source = framework.if_required[parameter.name]
                return "anthropic.Anthropic()" if "OpenAI" in source and provider != "OPENAI" else source
            return framework.always.get(parameter.name) or model_argument(owner, parameter, provider)

        return tuple(Argument(parameter, value(parameter)) for parameter in parameters)


def _task_among(parameters: Sequence[Parameter]) -> Parameter | None:
    texts = [p for p in parameters if is_task(p.name) and re.search(r"^$|\bstr\b", p.annotation)]
    return min(texts, key=lambda parameter: parameter.default is not None, default=None)
