"""The rows of an export. No field is ever null, so that a loader can infer the types from any one row."""

from typing import Literal

from harvest_core.records import FrozenModel

FORMAT = 1


class MessagePart(FrozenModel):
    type: Literal["text", "image"]
    text: str | None = None
    """Left out of an image's part, which stands for the next of the row's `images`."""


class ExportMessage(FrozenModel):
    role: Literal["user", "assistant"]
    content: tuple[MessagePart, ...]


class Provenance(FrozenModel):
    """The rollout that a row came from, and how it was scored."""

    rollout: str
    campaign: int
    harness: str
    backbone: str
    epoch: int
    domain: str
    task_id: str
    split: Literal["search"] = "search"
    score: float
    verified: bool
    scored_by: str
    """`verifier`, or `judge:` and the judge's identity."""


class ExportRow(FrozenModel):
    """The fields that the rows of every table have."""

    format: int = FORMAT
    id: str
    messages: tuple[ExportMessage, ...]
    images: tuple[str, ...]
    """Relative to the export's folder."""
    provenance: Provenance


class ChatRow(ExportRow):
    """A row of train.jsonl: consecutive turns of one run."""

    segment: int
    segments: int
    executed: tuple[bool, ...]
    """For each assistant message, whether it gave actions and the environment took them all."""


class AdvantageRow(ChatRow):
    """A row of groups.jsonl: consecutive turns, with the run's advantage over its task's other runs."""

    group: str
    group_size: int
    reward: float
    advantage: float
    normalised_advantage: float


class GroundingRow(ExportRow):
    """A row of grounding.jsonl: one click and its target."""

    step: int
    described_by: Literal["environment", "harness"]
    point: tuple[int, int]
    box: tuple[int, int, int, int]
    """Left, top, right and bottom, in pixels. Just the point, where the harness described it."""
    screen: tuple[int, int]


class Manifest(FrozenModel):
    """The contents of export.json: counts of what was exported and left out."""

    format: int = FORMAT
    train: int
    """The number of rows, as are `groups` and `grounding`."""
    groups: int
    grounding: int
    images: int
    runs: int
    tasks: tuple[str, ...]
    judged_runs: int
    left_out: dict[str, int]
    """Runs of search tasks, by reason."""
