"""The records that environments exchange with Harvest. The ledger does not store them."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, Literal

from gaft import Element as Element  # noqa: PLC0414 - plug-ins import it from here
from harvest_core.files import to_valid_utf8 as to_valid_utf8  # noqa: PLC0414
from harvest_core.old_names import keep_old_names

GateName = Literal["replay", "staged", "paper"]
STOP_REASONS = {
    "round_cap": "it reached its number of rounds",
    "operator": "it was ended with --stop",
    "compared": "a comparison opened the seal before any search",
    "budget": "it reached a cap of its budget",
    "child_cap": "it reached its number of children",
    "patience": "too many attempts in a row were rejected",
    "no_ideas": "the Engineer had nothing left to try",
    "no_valid_patch": "the Engineer's patches kept breaking the rules for a patch, or the harness's tests",
}


def explain_stop(reason: str) -> str:
    """Put a `stop_reason` into words that follow "stopped, as"."""
    return STOP_REASONS.get(reason, f"its strategy ended it ({reason})")


def digest(*parts: object) -> str:
    """Return a short, stable hash of JSON-like content."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Task:
    """One task, as an environment loads it."""

    id: str
    domain: str
    content: str
    """A digest of everything that defines the task, so that an edited task is run again."""
    feasible: bool = True
    spec: dict[str, Any] = field(default_factory=dict)
    """For the environment alone. It may hold the verifier, so no harness or role sees it."""
    judged: bool = False
    """Whether the campaign's judge scores it, in place of `evaluate`."""
    stages: int = 0
    """How many stages the environment can check on the way to a solution. They never change a score."""


@dataclass(frozen=True)
class Observation:
    """What an environment shows the harness before a step."""

    instruction: str
    screenshot: bytes
    elements: tuple[Element, ...] = ()
    accessibility_tree: str | None = None
    url: str = ""
    extra: dict[str, Any] = field(default_factory=dict, hash=False)
    """Further keys for the harness's `obs`, as JSON. They are not stored."""


@dataclass(frozen=True)
class StepResult:
    """An environment's answer to one action."""

    observation: Observation
    done: bool = False
    refusal: str | None = None
    """Why the environment did not carry the action out."""
    feedback: str = ""
    """Whatever else it has to say of the action, such as a dialog's message."""


@dataclass(frozen=True)
class SharedBrowser:
    """A browser that a harness may drive: its DevTools port on loopback, and the files that it may upload."""

    port: int
    files: dict[str, bytes]


@dataclass(frozen=True)
class ScriptResult:
    """The outcome of a script that a harness ran in the guest."""

    returncode: int
    output: str = ""
    error: str = ""


keep_old_names(__name__)
