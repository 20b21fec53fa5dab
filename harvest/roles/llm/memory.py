"""Stores the Engineer's conversation, so that patching and repairs go on from planning, also on resume."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from harvest.models.chat import Conversation
from harvest.records import digest
from harvest.roles.experiments import FileChanges
from harvest.roles.view import Brief
from harvest_core.files import write_atomically
from ledger.records import Proposal


@dataclass(frozen=True)
class Probe:
    """One live run of a draft. It has no rollout if faults left it without a score."""

    task: str
    rollout: str | None


@dataclass
class ToolUsage:
    """What one conversation's tools have used so far."""

    images: int = 0
    chars: int = 0
    probes: list[Probe] = field(default_factory=list)
    new_tests: list[str] = field(default_factory=list)
    """The test files that it has added. Unlike the harness's own, it may edit them in a repair."""


class SavedConversation(BaseModel):
    """A conversation at the end of a stage. `draft` is what planning had edited."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    conversation: Conversation
    usage: ToolUsage
    draft: FileChanges = {}


@dataclass(frozen=True)
class ConversationStore:
    """Holds the conversation of the one undecided attempt. With no folder, it holds nothing."""

    folder: Path | None = None

    def clear(self) -> None:
        for path in self.folder.glob("*.json") if self.folder else ():
            path.unlink()

    def save(self, name: str, saved: SavedConversation) -> None:
        """Keep the first under each name, so that a resume asks again what was already answered."""
        if self.folder and self.load(name) is None:
            write_atomically(self.folder / f"{name}.json", saved.model_dump_json().encode())

    def load(self, name: str) -> SavedConversation | None:
        """Return None for a plan that no conversation made, or if its file is lost or damaged."""
        if self.folder is None:
            return None
        try:
            return SavedConversation.model_validate_json((self.folder / f"{name}.json").read_bytes())
        except (OSError, ValidationError):
            return None


def conversation_name(brief: Brief, plan: Proposal, patched_files: dict[str, str] | None = None) -> str:
    """Name the conversation that led to a plan, or to one try at its patch."""
    # Without the risks, so that a conversation that was saved before plans had them is still found.
    proposal = plan.model_dump_json(include=set(Proposal.model_fields) - {"risks"})
    return digest(brief.campaign, brief.view.harness, proposal, patched_files)
