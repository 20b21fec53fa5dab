"""Finds the agent's class among its sources, and what its methods take."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harvest.adopt.source import Module, Sources
from harvest.errors import InputError

MAX_LISTED = 40
_SHAPES = (
    "It takes a class that has predict(self, instruction, obs) or run(self, instruction, env), a BrowserGym "
    "agent, and code that runs browser-use, or Anthropic's SDK with Playwright. Wrap any other agent in such "
    "a class."
)
_EMPTY_BASE = re.compile(r"(\w+\.)?(object|ABC|Generic|Protocol|BaseModel)\b")
Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Parameter:
    name: str
    default: str | None
    """As source. None if the parameter is required."""
    annotation: str = ""
    positional_only: bool = False


@dataclass(frozen=True)
class AgentClass:
    module: Module
    node: ast.ClassDef
    bases: tuple["AgentClass", ...]
    """Those that are among the sources."""

    @property
    def name(self) -> str:
        return self.node.name

    def lineage(self) -> Iterator["AgentClass"]:
        yield self
        for base in self.bases:
            yield from base.lineage()

    def own(self, name: str) -> Function | None:
        return next((n for n in reversed(self.node.body) if isinstance(n, Function) and n.name == name), None)

    def method(self, name: str) -> Function | None:
        return next(filter(None, (ancestor.own(name) for ancestor in self.lineage())), None)

    def working(self, name: str) -> Function | None:
        """The method, unless it is only a placeholder."""
        function = self.method(name)
        return None if function is None or all(map(_is_placeholder, function.body)) else function

    def constructor(self) -> list[Parameter]:
        """With the parameters that `**kwargs` or a dataclass takes over from a base."""
        found: dict[str, Parameter] = {}
        for ancestor in self.lineage():
            function = ancestor.own("__init__")
            for parameter in parameters_of(function) if function else _fields(ancestor.node):
                found.setdefault(parameter.name, parameter)
            if function and function.args.kwarg is None:
                break
            for name in _given_to_base(function) if function else ():
                found.setdefault(name, Parameter("", None))
        return [parameter for parameter in found.values() if parameter.name]


def parameters_of(function: Function, bound: bool = True) -> list[Parameter]:
    """Without `self`, if it is `bound` to one."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults]
    pairs = zip([*positional, *arguments.kwonlyargs], [*defaults, *arguments.kw_defaults], strict=True)
    return [
        Parameter(given.arg, _text(default), _text(given.annotation) or "", given in arguments.posonlyargs)
        for given, default in pairs
    ][bound:]


def find_classes(sources: Sources, only: Path | None, wanted: str | None) -> list[AgentClass]:
    """Those with a predict(). `wanted` is CLASS, FILE:CLASS or MODULE:CLASS, and `only` is one file."""
    classes = _all_classes(sources, only)
    if wanted is None:
        return [found for found in classes if _predicts(found) and not sources.is_test(found.module.path)]
    return [found for found in classes if _is_named(sources, found, wanted) and _can_predict(found)]


def choose_class(sources: Sources, only: Path | None, wanted: str | None, obstacle: str = "") -> AgentClass:
    """`obstacle` is what else is known of why there may be none."""
    agents, place = find_classes(sources, only, wanted), only or sources.folder
    if wanted is not None and not agents:
        named = [found for found in _all_classes(sources, only) if _is_named(sources, found, wanted)]
        if not named:
            others = find_classes(sources, only, None)
            known = f" These look like agents:{_choices(sources, others)}" if others else f" {obstacle}"
            raise InputError(
                f"There is no class {wanted} in {place}, and no function or script of that name that runs "
                f"an agent on a task.{_unread(sources)}{known}".rstrip()
            )
        if not (agents := [found for found in named if _may_get_predict(found)]):
            raise InputError(f"{wanted} has no method that Harvest can run. {obstacle or _SHAPES}")
    if not agents:
        inherited = "If yours inherits predict() from an installed package, name it with --entry FILE:CLASS."
        raise InputError(
            f"No agent that Harvest can run was found in {place}.{_unread(sources)} "
            + (obstacle or f"{_SHAPES} {inherited}")
        )
    if len(agents) > 1:
        raise InputError(f"There are {len(agents)} agent classes. Choose one:{_choices(sources, agents)}")
    return agents[0]


def classes_in(sources: Sources, module: Module) -> list[AgentClass]:
    return [_described(sources, module, node, ()) for node in _classes_in(module)]


def is_at(sources: Sources, module: Module, place: str) -> bool:
    """Whether `place`, a file or a dotted name, means that module. An empty one means any."""
    dotted = ".".join(module.path.with_suffix("").parts).removesuffix(".__init__")
    sought = place.removeprefix("./").removesuffix(".py").replace("/", ".").removesuffix(".__init__")
    if sources.folder / place in sources.modules:
        return module.path == sources.folder / place
    return not place or dotted.endswith(f".{sought}")


def _all_classes(sources: Sources, only: Path | None) -> list[AgentClass]:
    modules = [module for module in sources.modules.values() if only in (None, module.path)]
    return [found for module in modules for found in classes_in(sources, module)]


def _may_get_predict(found: AgentClass) -> bool:
    """From a base that is not among the sources, or in a way that parsing cannot follow."""
    for ancestor in found.lineage():
        bases = [ast.unparse(base) for base in ancestor.node.bases]
        unseen = len([base for base in bases if not _EMPTY_BASE.match(base)]) > len(ancestor.bases)
        if unseen or re.search(r"\bpredict = |__getattr__", ast.unparse(ancestor.node)):
            return True
    return False


def _classes_in(module: Module) -> list[ast.ClassDef]:
    return list({node.name: node for node in module.tree.body if isinstance(node, ast.ClassDef)}.values())


def _described(
    sources: Sources, module: Module, node: ast.ClassDef, heirs: tuple[ast.ClassDef, ...]
) -> AgentClass:
    bases, heirs = [], (*heirs, node)
    for base in node.bases:
        name = ast.unparse(base).partition("[")[0].rpartition(".")[2]
        taken = [each.dotted.rpartition(".")[2] for each in module.imports if each.alias == name]
        name = taken[0] if taken else name
        for home in sources.reached_from(module):
            if found := [other for other in _classes_in(home) if other.name == name and other not in heirs]:
                bases.append(_described(sources, home, found[0], heirs))
                break
    return AgentClass(module, node, tuple(bases))


def _predicts(found: AgentClass) -> bool:
    """A model's wrapper has a predict() too, but it seldom takes two things, or has a reset() beside it."""
    function = found.working("predict")
    if function is None:
        return False
    names = [parameter.name for parameter in parameters_of(function)]
    seeing = len(names) > 1 and any(word in names[1].lower() for word in ("obs", "screen"))
    return seeing or (found.method("reset") is not None and (len(names) > 1 or bool(function.args.vararg)))


def _can_predict(found: AgentClass) -> bool:
    function = found.working("predict")
    return function is not None and (len(parameters_of(function)) > 1 or bool(function.args.vararg))


def _is_placeholder(statement: ast.stmt) -> bool:
    remark = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return remark or isinstance(statement, ast.Pass | ast.Raise)


def _is_named(sources: Sources, found: AgentClass, wanted: str) -> bool:
    place, _, name = wanted.rpartition(":")
    return name == found.name and is_at(sources, found.module, place)


def _choices(sources: Sources, agents: list[AgentClass]) -> str:
    lines = [f"\n  --entry {sources.name_of(found.module.path)}:{found.name}" for found in agents]
    return "".join(lines[:MAX_LISTED]) + "\n  and others" * (len(lines) > MAX_LISTED)


def _unread(sources: Sources) -> str:
    return f" Not readable as Python: {'; '.join(sources.unreadable[:5])}." if sources.unreadable else ""


def _fields(node: ast.ClassDef) -> Iterator[Parameter]:
    if "dataclass" in "".join(map(ast.unparse, node.decorator_list)):
        for line in node.body:
            if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
                default, annotation = _text(line.value), ast.unparse(line.annotation)
                if "ClassVar" not in annotation and "init=False" not in (default or ""):
                    yield Parameter(line.target.id, default, annotation)


def _given_to_base(function: Function) -> Iterator[str]:
    for node in ast.walk(function):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".__init__"):
            yield from (keyword.arg for keyword in node.keywords if keyword.arg)


def _text(node: ast.expr | None) -> str | None:
    return None if node is None else ast.unparse(node)
