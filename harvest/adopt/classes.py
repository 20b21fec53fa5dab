"""Finds the agent's class in its source, and the parameters of its methods."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harvest.adopt.source import Function, Module, Sources
from harvest.errors import InputError

MAX_LISTED = 40
_SUPPORTED_AGENTS = (
    "It takes a class that has predict(self, instruction, obs) or run(self, instruction, env), a BrowserGym "
    "agent, and code that runs browser-use, or Anthropic's SDK with Playwright. Wrap any other agent in such "
    "a class."
)
_SECRET = re.compile(r"key|token$|secret|password")
_EMPTY_BASE = re.compile(r"(\w+\.)?(object|ABC|Generic|Protocol|BaseModel)\b")


@dataclass(frozen=True)
class Parameter:
    """A parameter of a function, or a field of a dataclass, in the user's source."""

    name: str
    default: str | None
    """As source. None if the parameter is required."""
    annotation: str = ""
    positional_only: bool = False
    value: str | None = None
    """The Python expression that the entry file passes for it, if Harvest has one."""

    @property
    def source_line(self) -> str:
        """The line in the generated call. Without a value it is a comment, for the user to fill in."""
        if self.value is not None:
            return f"{self.value}," if self.positional_only else f"{self.name}={self.value},"
        if (default := self.default) is None:
            return f"# {self.name}=...,  # required: give it a value"
        shown = len(default) <= 60 and default.isprintable() and not _SECRET.search(self.name)
        return f"# {self.name}={default if shown else '...'},"


@dataclass(frozen=True)
class AgentClass:
    """A class in the user's source that may be the agent."""

    module: Module
    name: str
    node: ast.ClassDef
    bases: tuple["AgentClass", ...]
    """The base classes that are in the user's source too."""

    @property
    def entry(self) -> str:
        """The value of --entry that chooses this class."""
        return f"{self.module.name}:{self.name}"

    def mro(self) -> Iterator["AgentClass"]:
        yield self
        for base in self.bases:
            yield from base.mro()

    def all_methods(self) -> list[Function]:
        return [node for ancestor in self.mro() for node in ancestor.node.body if isinstance(node, Function)]

    def own_method(self, name: str) -> Function | None:
        return next((n for n in reversed(self.node.body) if isinstance(n, Function) and n.name == name), None)

    def method(self, name: str) -> Function | None:
        """Return the method of that name, whether it is the class's own or inherited."""
        return next(filter(None, (ancestor.own_method(name) for ancestor in self.mro())), None)

    def implemented_method(self, name: str) -> Function | None:
        """Return the method, unless its body is only `pass`, `...` or `raise`."""
        function = self.method(name)
        body = function.body if function else []
        nodes = (line.value if isinstance(line, ast.Expr) else line for line in body)
        return None if all(isinstance(n, ast.Constant | ast.Pass | ast.Raise) for n in nodes) else function

    def constructor_parameters(self) -> list[Parameter]:
        """Return the constructor's parameters, with those that `**kwargs` or a dataclass inherits."""
        found: dict[str, Parameter | None] = {}
        for ancestor in self.mro():
            function = ancestor.own_method("__init__")
            for parameter in parameters_of(function) if function else _dataclass_fields(ancestor.node):
                found.setdefault(parameter.name, parameter)
            if function and function.args.kwarg is None:
                break
            for node in ast.walk(function) if function else ():
                if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".__init__"):
                    # It gives its base these itself.
                    found |= {each.arg: found.get(each.arg) for each in node.keywords if each.arg}
        return list(filter(None, found.values()))


def parameters_of(function: Function, bound: bool = True) -> list[Parameter]:
    """Return a function's parameters, without `self` if it is `bound`."""
    args = function.args
    positional = [*args.posonlyargs, *args.args]
    defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults]
    pairs = zip([*positional, *args.kwonlyargs], [*defaults, *args.kw_defaults], strict=True)
    return [
        Parameter(arg.arg, _source_of(default), _source_of(arg.annotation) or "", arg in args.posonlyargs)
        for arg, default in pairs
    ][bound:]


def find_agent_classes(sources: Sources, entry: str | None) -> list[AgentClass]:
    """Return the classes that have predict(). `entry` is CLASS, FILE:CLASS or MODULE:CLASS."""
    found = []
    for agent in _classes_named(sources, entry):
        if predict := agent.implemented_method("predict"):
            after_instruction = parameters_of(predict)[1:2]
            # The predict() of a model's wrapper seldom takes an observation or has a reset() beside it.
            observes = any(re.search("(?i)obs|screen", each.name) for each in after_instruction)
            likely = entry is not None or observes or agent.method("reset")
            if likely and (after_instruction or predict.args.vararg):
                found.append(agent)
    return found


def choose_class(sources: Sources, entry: str | None, hint: str = "") -> AgentClass:
    """Return the one agent class, or raise InputError. `hint` says why there may be none."""
    agents, location = find_agent_classes(sources, entry), sources.only_file or sources.folder
    unreadable = f" Not readable as Python: {'; '.join(sources.unreadable[:5])}." * bool(sources.unreadable)
    if entry is not None and not agents:
        if not (named := _classes_named(sources, entry)):
            others = format_entry_choices(agent.entry for agent in find_agent_classes(sources, None))
            advice = f"These look like agents:{others}" if others else hint
            raise InputError(
                f"There is no class {entry} in {location}, and no function or script of that name that runs "
                f"an agent on a task.{unreadable} {advice}".rstrip()
            )
        if not (agents := [agent for agent in named if _may_inherit_predict(agent)]):
            raise InputError(f"{entry} has no method that Harvest can run. {hint or _SUPPORTED_AGENTS}")
    if not agents:
        inherited = "If yours inherits predict() from an installed package, name it with --entry FILE:CLASS."
        advice = hint or f"{_SUPPORTED_AGENTS} {inherited}"
        raise InputError(f"No agent that Harvest can run was found in {location}.{unreadable} {advice}")
    if len(agents) > 1:
        choices = format_entry_choices(agent.entry for agent in agents)
        raise InputError(f"There are {len(agents)} agent classes. Choose one:{choices}")
    return agents[0]


def classes_in(sources: Sources, module: Module) -> list[AgentClass]:
    return [_resolve_bases(sources, module, node, ()) for node in _class_nodes(module).values()]


def _classes_named(sources: Sources, entry: str | None) -> list[AgentClass]:
    """Return the classes that --entry names, or without it all that are not in tests."""
    classes = [agent for module in sources.modules_to_search() for agent in classes_in(sources, module)]
    if entry is None:
        return [agent for agent in classes if not agent.module.is_test]
    location, _, name = entry.rpartition(":")
    return [each for each in classes if each.name == name and sources.module_matches(each.module, location)]


def _may_inherit_predict(agent: AgentClass) -> bool:
    """Return whether predict() may come from an installed base class, or be set at run time."""
    for ancestor in agent.mro():
        bases = [ast.unparse(base) for base in ancestor.node.bases]
        unseen = len([base for base in bases if not _EMPTY_BASE.match(base)]) > len(ancestor.bases)
        if unseen or re.search(r"\bpredict = |__getattr__", ast.unparse(ancestor.node)):
            return True
    return False


def _class_nodes(module: Module) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in module.tree.body if isinstance(node, ast.ClassDef)}


def _resolve_bases(
    sources: Sources, module: Module, node: ast.ClassDef, subclasses: tuple[ast.ClassDef, ...]
) -> AgentClass:
    bases, subclasses = [], (*subclasses, node)
    for base in node.bases:
        name = ast.unparse(base).partition("[")[0].rpartition(".")[2]
        name = next((each.dotted.rpartition(".")[2] for each in module.imports if each.alias == name), name)
        for home in sources.reached_from(module):
            if (found := _class_nodes(home).get(name)) and found not in subclasses:
                bases.append(_resolve_bases(sources, home, found, subclasses))
                break
    return AgentClass(module, node.name, node, tuple(bases))


def format_entry_choices(entries: Iterable[str]) -> str:
    lines = [f"\n  --entry {entry}" for entry in entries]
    return "".join(lines[:MAX_LISTED]) + "\n  and others" * (len(lines) > MAX_LISTED)


def _dataclass_fields(node: ast.ClassDef) -> Iterator[Parameter]:
    if "dataclass" in "".join(map(ast.unparse, node.decorator_list)):
        for line in node.body:
            if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
                default, annotation = _source_of(line.value), ast.unparse(line.annotation)
                if "ClassVar" not in annotation and "init=False" not in (default or ""):
                    yield Parameter(line.target.id, default, annotation)


def _source_of(node: ast.expr | None) -> str | None:
    return None if node is None else ast.unparse(node)
