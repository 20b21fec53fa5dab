"""Finds and chooses the entry point of an agent that runs its own loop: a function, a class or a script."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harvest.adopt.arguments import ScriptInputs, choose_arguments, find_script_inputs, missing_names
from harvest.adopt.classes import AgentClass, Parameter, classes_in, format_entry_choices, parameters_of
from harvest.adopt.files import ENTRY_MODULE
from harvest.adopt.frameworks import ANTHROPIC, BROWSER_USE, BROWSERGYM, LOOP, Framework, is_task_name
from harvest.adopt.source import CallGraph, Function, Module, Sources, full_name, top_level_statements
from harvest.errors import InputError

_OPENS_BROWSER = re.compile(r"\.(launch|launch_persistent_context|connect_over_cdp)$")
_SETUP_METHOD = re.compile(r"(start|set_?up|open|launch|connect|init|initiali[sz]e)(_\w+)?")
# A function that a command-line or web library has wrapped cannot be called directly.
_WRAPPED = re.compile(r"\b(click\.|\w+\.(command|route|get|post|action|tool)\b|property|beta_\w*tool)")
_OWN_LOOP = "a class with run(instruction, env)"
_WHY_NOT_FOUND = {
    "browser_use": "It imports browser-use, but no script, and no function or method with a parameter such "
    "as `task`, both builds an Agent and runs it. Add one.",
    "selenium": f"It drives Selenium, which cannot attach to Harvest's browser. Write {_OWN_LOOP} that acts "
    "through env.step(), or through Playwright at env.connect().",
    "playwright": "It drives Playwright, and no function or script was found that also runs a loop on "
    f"Anthropic's SDK. Write {_OWN_LOOP} that passes env.connect() to connect_over_cdp().",
    "pyautogui": "It calls pyautogui itself, and a harness has no display. Have it give its actions as "
    "source, from predict(instruction, obs) or to env.step() in run(instruction, env).",
}
_SERVED = r"\b(Chat(OpenAI|Anthropic)|(Async)?(OpenAI|Anthropic)|litellm|(openai|anthropic)_\w+)\b"
_UNSERVED = re.compile(
    r"\b(Chat(Google|BrowserUse|Azure|AWS|AnthropicBedrock|Groq|Ollama|Mistral|DeepSeek|Cerebras|OCI|Vercel|"
    r"OpenRouter|OrcaRouter)\w*|(Async)?(AzureOpenAI|Anthropic(Bedrock|Vertex|Foundry))|genai|boto3|ollama)\b"
)


@dataclass(frozen=True)
class EntryPoint:
    """One way to start an agent on a task, with the arguments to pass."""

    framework: Framework
    module: Module
    name: str = ""
    """What to import from the module. A script has none."""
    build: tuple[Parameter, ...] | None = None
    """The arguments of its constructor, if it is a class."""
    setup_method: Function | None = None
    """A method that opens the browser, and is called first."""
    function: Function | None = None
    call: tuple[Parameter, ...] = ()
    makes_agent: bool = False
    """It is a BrowserGym agent's settings, with `make_agent()`."""
    script: ScriptInputs | None = None

    @property
    def label(self) -> str:
        method = self.build is not None and self.framework not in (LOOP, BROWSERGYM)
        return f"{self.name}.{self.function.name}" if self.function and method else self.name

    @property
    def entry(self) -> str:
        """The value of --entry that chooses this entry point."""
        return f"{self.module.name}:{self.label}".rstrip(":")

    @property
    def arguments(self) -> tuple[Parameter, ...]:
        return (*(self.build or ()), *self.call)

    @property
    def missing(self) -> list[str]:
        """The required parameters that Harvest cannot supply."""
        return [*missing_names(self.arguments), *(self.script.missing if self.script else ())]


class EntryPointFinder:
    """Finds every way in which one file could be started, also by functions that others call."""

    def __init__(self, sources: Sources, calls: CallGraph, module: Module) -> None:
        self._sources, self._calls, self._module = sources, calls, module
        self._classes, self._packages = classes_in(sources, module), sources.imported_packages(module)

    def find(self) -> list[EntryPoint]:
        found = [*self._own_loop_classes(), *self._browsergym_agents()]
        if "browser_use" in self._packages:
            found += filter(None, self._framework_entry_points(BROWSER_USE))
        elif {"anthropic", "playwright"} <= self._packages and not found:
            found += filter(None, self._framework_entry_points(ANTHROPIC))
        return found

    def _own_loop_classes(self) -> Iterator[EntryPoint]:
        for agent in self._classes:
            run = agent.implemented_method("run")
            parameters = parameters_of(run) if run else []
            if len(parameters) > 1 and re.fullmatch(r"_?env(ironment)?", parameters[1].name):
                build = choose_arguments(LOOP, agent.constructor_parameters(), agent, self._packages)
                more = tuple(p for p in parameters[2:] if p.default is None)
                yield EntryPoint(LOOP, self._module, agent.name, build, call=more)

    def _browsergym_agents(self) -> Iterator[EntryPoint]:
        module = self._module
        reads_page = (re.search(r"axtree|goal_object", text) for _, text in module.strings())
        if not (self._packages & {"browsergym", "agentlab", "bgym"} or any(reads_page)):
            return  # a policy in reinforcement learning has get_action() too
        makers = [agent.name for agent in self._classes if agent.implemented_method("make_agent")]
        for agent in self._classes:
            inherits = any(ast.unparse(base).endswith("GenericAgent") for base in agent.node.bases)
            if agent.name in makers or agent.implemented_method("get_action") or inherits:
                build = choose_arguments(BROWSERGYM, agent.constructor_parameters(), agent, self._packages)
                yield EntryPoint(BROWSERGYM, module, agent.name, build, makes_agent=agent.name in makers)
        for node in module.tree.body:
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
                made, target = ast.unparse(node.value.func), node.targets[0]
                if isinstance(target, ast.Name) and (made in makers or made.endswith("AgentArgs")):
                    yield EntryPoint(BROWSERGYM, module, target.id, makes_agent=True)

    def _framework_entry_points(self, framework: Framework) -> Iterator[EntryPoint | None]:
        if not framework.is_called_in(self._calls.called_at_top_level(self._module)):
            for function in (node for node in self._module.tree.body if isinstance(node, Function)):
                yield self._function_entry_point(framework, None, function)
            for agent in self._classes:
                public = {m.name for m in agent.all_methods() if m.name[0] != "_" or m.name == "__call__"}
                for method in filter(None, map(agent.implemented_method, sorted(public))):
                    yield self._function_entry_point(framework, agent, method)
        if framework.is_run_by(self._calls.called_at_top_level(self._module, include_main=True)):
            yield EntryPoint(framework, self._module, script=find_script_inputs(self._module))

    def _function_entry_point(
        self, framework: Framework, owner: AgentClass | None, function: Function
    ) -> EntryPoint | None:
        """Return the function as an entry point, if it takes a task, has a browser and runs the loop."""
        module, decorators = self._module, " ".join(map(ast.unparse, function.decorator_list))
        parameters = parameters_of(function, bound=owner is not None and "staticmethod" not in decorators)
        constructor = owner.constructor_parameters() if owner else []
        task = _task_parameter(parameters) or _task_parameter(constructor)
        if task is None or _WRAPPED.search(decorators):
            return None
        call = choose_arguments(framework, parameters, owner, self._packages, task)
        build = choose_arguments(framework, constructor, owner, self._packages, task) if owner else None
        setup_method = self._setup_method(framework, owner, function) if owner else None
        construction = ast.Call(ast.Name(owner.name), [], []) if owner else None
        names = self._calls.called_names(module, filter(None, [function, construction, setup_method]))
        early = set().union(*map(self._calls.called_at_top_level, self._sources.reached_from(module)))
        point = EntryPoint(framework, module, (owner or function).name, build, setup_method, function, call)
        given = any("self.playwright_object" in (argument.value or "") for argument in point.arguments)
        has_browser = given or any(map(_OPENS_BROWSER.search, names | early)) or bool(point.missing)
        return point if framework.is_run_by(names) and (has_browser or framework is BROWSER_USE) else None

    def _setup_method(self, framework: Framework, owner: AgentClass, function: Function) -> Function | None:
        """Return the method, such as `start`, that must be called before `function` to open the browser."""
        if entering := owner.method("__aenter__") or owner.method("__enter__"):
            return entering
        for method in (method for method in owner.all_methods() if _SETUP_METHOD.fullmatch(method.name)):
            plain = all(parameter.default is not None for parameter in parameters_of(method))
            callers = filter(None, (function, owner.method("__init__")))
            if plain and not any(self._calls.reaches(owner.module, caller, method) for caller in callers):
                runs_agent = framework.is_run_by(self._calls.called_names(owner.module, [method]))
                return None if runs_agent else method
        return None


def starts_work_on_import(calls: CallGraph, framework: Framework, module: Module) -> bool:
    names = calls.called_at_top_level(module)
    reads = any("sys.argv" in ast.unparse(node) for node in top_level_statements(module))
    acts = any(_OPENS_BROWSER.search(name) or re.search(r"^input$|\.parse_args$", name) for name in names)
    return reads or acts or framework.is_called_in(names)


def _best_candidates(calls: CallGraph, points: list[EntryPoint]) -> list[EntryPoint]:
    """Return the outermost functions that take a task, or else the scripts. Runnable ones win."""

    def calls_into(outer: EntryPoint, inner: EntryPoint) -> bool:
        return outer.function is not None and calls.reaches(outer.module, outer.function, inner.function)

    usable = [point for point in points if not point.missing] or points
    best = (
        [point for point in usable if point.framework is LOOP]
        or [point for point in usable if point.makes_agent and point.build is None]
        or [point for point in usable if point.makes_agent]
        or [point for point in usable if point.script is None]
        or usable
    )
    return [p for p in best if not any(calls_into(other, p) and not calls_into(p, other) for other in best)]


def _task_parameter(parameters: Sequence[Parameter]) -> Parameter | None:
    texts = [p for p in parameters if is_task_name(p.name) and re.search(r"^$|\bstr\b", p.annotation)]
    return min(texts, key=lambda parameter: parameter.default is not None, default=None)


def choose_entry_point(sources: Sources, entry: str | None) -> EntryPoint | None:
    """Return the one entry point that matches --entry, or None if no known framework is used."""
    calls = CallGraph(sources)
    found = (p for module in _user_modules(sources) for p in EntryPointFinder(sources, calls, module).find())
    points = _best_candidates(calls, [p for p in found if entry is None or _matches_entry(sources, p, entry)])
    if len(points) > 1:
        choices = format_entry_choices(point.entry for point in points)
        raise InputError(f"There are {len(points)} agents. Choose one:{choices}")
    if not points:
        return None
    if (point := points[0]).missing:
        raise InputError(
            f"{point.entry} requires {', '.join(point.missing)}, which Harvest cannot supply. Give it a "
            "default, or add a function or class that supplies it and name that with --entry."
        )
    _require_supported_model_client(sources, point)
    return point


def explain_no_agent(sources: Sources) -> str:
    packages = {name for module in _user_modules(sources) for name in sources.imported_packages(module)}
    return next((reason for package, reason in _WHY_NOT_FOUND.items() if package in packages), "")


def is_generated(module: Module) -> bool:
    """Return whether an earlier `init` added this file for an agent that runs its own loop."""
    is_entry = module.path.stem == ENTRY_MODULE and "\nSOURCE = " in ast.unparse(module.tree)
    return is_entry or any(module.path.stem in each.adapters for each in (BROWSER_USE, ANTHROPIC, BROWSERGYM))


def _user_modules(sources: Sources) -> list[Module]:
    return [module for module in sources.modules_to_search() if not (module.is_test or is_generated(module))]


def _matches_entry(sources: Sources, point: EntryPoint, entry: str) -> bool:
    if entry.endswith(".py"):
        return sources.module_matches(point.module, entry)
    place, _, name = entry.rpartition(":")
    return name in (point.name, point.label) and sources.module_matches(point.module, place)


def _require_supported_model_client(sources: Sources, point: EntryPoint) -> None:
    calls = [
        (full_name(module, node.func), node)
        for module in sources.reached_from(point.module)
        for node in ast.walk(module.tree)
        if isinstance(node, ast.Call)
    ]
    given = " ".join(argument.value or "" for argument in point.arguments)
    text = " ".join([given.replace("self.llm()", "ChatOpenAI"), *(name for name, _ in calls)])
    unserved = sorted({found[0] for found in _UNSERVED.finditer(text)})
    agents = [call for name, call in calls if BROWSER_USE.is_called_in([name])]
    if agents and not any(len(c.args) > 1 or {k.arg for k in c.keywords} & {"llm", None} for c in agents):
        unserved, text = ["ChatBrowserUse (the default without llm=)"], ""
    if unserved and not re.search(_SERVED, text):
        clients = {BROWSER_USE.key: "ChatOpenAI or ChatAnthropic", ANTHROPIC.key: "Anthropic()"}
        client = clients.get(point.framework.key, "OpenAI() or Anthropic()")
        raise InputError(
            f"{point.entry} reaches its model only through {', '.join(unserved)}, "
            f"which the gateway does not serve. Use {client} there, and name the model with --backbone."
        )
