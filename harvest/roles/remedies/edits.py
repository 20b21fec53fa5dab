"""Small edits to an agent, as data. rewriting.py makes them."""

from dataclasses import dataclass


class NotApplicableError(Exception):
    """The harness lacks what an edit needs."""


@dataclass(frozen=True)
class Decorate:
    method: str
    decorator: str


@dataclass(frozen=True)
class OnReset:
    statement: str
    method: str = "reset"


@dataclass(frozen=True)
class After:
    """Adds a statement to `predict` after its last assignment to a variable, or else after its first."""

    variable: str
    statement: str
    last: bool = True
    method: str = "predict"


@dataclass(frozen=True)
class WrapCalls:
    """Turns each `callee(...)` into `wrapper(callee)(...)`, in the first file that has one."""

    word: str
    """Text that such a file must hold."""
    callee: str
    """A pattern for its full name."""
    wrapper: str
    does: str
    """What such a call does, to follow the words "no file"."""
    keyword: str | None = None
    """Calls that cannot have this argument are left alone."""


@dataclass(frozen=True)
class DecorateAny:
    """Decorates a method, or its class, in the first of the agent's files that defines it."""

    method: str
    decorator: str
    whole_class: bool = False
    takes: str = ""
    """Part of a name among the method's parameters."""

    @property
    def word(self) -> str:
        return f"def {self.method}("


ClassEdit = Decorate | OnReset | After
"""An edit to the entry's class."""
FileEdit = WrapCalls | DecorateAny
Edit = ClassEdit | FileEdit
