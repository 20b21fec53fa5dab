"""What generating tasks needs of a web application or the desktop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gaft import Action, Element
from gaft.actions import control_at
from harvest.campaign.generate.documents import Document
from harvest.envs.task_files import FORMAT
from harvest.masking import Masker
from harvest.records import Observation, StepResult

TYPED_PASSWORD = "{TYPED_PASSWORD}"
"""Stands for a password that was typed in a recording, and is none of the campaign's secrets."""


@dataclass(frozen=True)
class Trial:
    """Where some steps led from a starting state."""

    stopped_at: str | None
    screen: str
    screenshot: bytes
    changes: str


@dataclass(frozen=True)
class RecordedStep:
    """What a person or an agent did between two screens. `after` is empty if it is not known."""

    source: str
    actions: Sequence[Action]
    before: Sequence[Element]
    after: Sequence[Element]


@dataclass(frozen=True)
class NamedStep:
    """A step of a solution, and one that a careless agent might take in its place."""

    step: Document
    mistake: Document | None = None


class Application(Protocol):
    """Methods that take a document raise TaskError if it is not a valid task file."""

    KIND: str
    REQUEST: str
    CHECKS: str
    START_KEYS: tuple[str, ...]
    """These three are keys of a task file."""
    mask: Masker
    secrets: list[str]
    """The secrets' placeholders."""

    def refusal(self, document: Document) -> str | None:
        """Return why a model may not write this document, if so. Nothing in it is run."""

    def validate(self, document: Document) -> None: ...

    def why_unproved(self, document: Document) -> str | None:
        """Prove each task that the document makes, and return the problems of the first that has any."""

    def describe_data(self) -> str:
        """Return what a model can ask about with `query`."""

    def query(self, queries: Sequence[str]) -> list[str]:
        """Answer a model's questions about the untouched state."""

    def try_reference(self, document: Document) -> Trial: ...

    def start(self, document: Document) -> Observation: ...

    def step(self, action: str) -> StepResult: ...

    def start_at(self, url: str) -> Document:
        """Return the starting state of a run whose first screen had this address."""

    def name_steps(self, recording: Sequence[RecordedStep], request: str) -> list[NamedStep]:
        """Turn actions into steps that name their controls. Raises TaskError for one that cannot be."""

    def propose_checks(self, document: Document) -> list[Document]:
        """Run the reference, and return checks of what it changed. Raises TaskError if it stops."""

    def close(self) -> None: ...


def blank_task(application: Application) -> Document:
    """Return a task that asks for nothing, to which a starting state and steps can be added."""
    return {"format": FORMAT, application.REQUEST: "Look around.", "judge": True}


def target_of(action: Action, elements: Sequence[Element]) -> Element | None:
    """Return the control that an action aims at."""
    if action.element and (found := [e for e in elements if e.id and e.id == action.element.id]):
        return found[0]
    return control_at(action.point, elements) if action.point and not action.relative else None


def neighbour_of(control: Element, elements: Sequence[Element]) -> Element | None:
    """Return the nearest other control of that role, as one would hit by mistake in a list."""
    alike = [e for e in elements if e.interactive and e.role == control.role]
    others = [e for e in alike if e.name not in ("", control.name)]
    return min(others, key=lambda e: abs(e.x - control.x) + abs(e.y - control.y), default=None)


def mistyped(text: str) -> str:
    """Return the text with one more character, before any line end."""
    core = text.rstrip("\n\t")
    return core + ("1" if core[-1:].isdigit() else "x") + text[len(core) :]
