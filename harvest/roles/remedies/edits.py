"""The kinds of edit that a remedy makes to an agent's source. rewriting.py carries them out."""

from dataclasses import dataclass


class NotApplicableError(Exception):
    """The harness lacks what an edit needs."""


@dataclass(frozen=True)
class Decorate:
    """Adds a decorator to a method of the entry's class."""

    method: str
    decorator: str


@dataclass(frozen=True)
class OnReset:
    """Adds a statement at the start of `reset`."""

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

    required_text: str
    callee: str
    """A regular expression for the callee's full name."""
    wrapper: str
    description: str
    """What such a call does. It completes the message "no editable file of the agent ..."."""
    keyword: str | None = None
    """Calls that cannot have this argument are left alone."""


@dataclass(frozen=True)
class DecorateInAnyFile:
    """Decorates a method, or its class, in the first of the agent's files that defines it."""

    method: str
    decorator: str
    whole_class: bool = False
    parameter: str = ""
    """Text that the name of one of the method's parameters must contain."""

    @property
    def required_text(self) -> str:
        return f"def {self.method}("


ClassEdit = Decorate | OnReset | After
"""An edit to the entry's class."""
FileEdit = WrapCalls | DecorateInAnyFile
Edit = ClassEdit | FileEdit
