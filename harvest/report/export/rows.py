"""The rows of an export. No field is ever null, so that a loader can infer the types from any one row."""

from typing import Literal

from harvest_core.records import FrozenModel

FORMAT = 1


class Part(FrozenModel):
    type: Literal["text", "image"]
    text: str | None = None
    """Left out of an image's part, which stands for the next of the row's `images`."""


class ExportMessage(FrozenModel):
    role: Literal["user", "assistant"]
    content: tuple[Part, ...]


class Provenance(FrozenModel):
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
    format: int = FORMAT
    id: str
    messages: tuple[ExportMessage, ...]
    images: tuple[str, ...]
    """Relative to the export's folder."""
    provenance: Provenance


class Segment(ExportRow):
    """Consecutive turns of one run."""

    segment: int
    segments: int
    executed: tuple[bool, ...]
    """For each assistant message, whether it gave actions and the environment took them all."""


class Ranked(Segment):
    """A segment of a run, held against the other runs of its task."""

    group: str
    group_size: int
    reward: float
    advantage: float
    normalised_advantage: float


class Grounding(ExportRow):
    step: int
    described_by: Literal["environment", "harness"]
    point: tuple[int, int]
    box: tuple[int, int, int, int]
    """Left, top, right and bottom, in pixels. Just the point, where the harness described it."""
    screen: tuple[int, int]


class Manifest(FrozenModel):
    format: int = FORMAT
    train: int
    """Rows, as are `groups` and `grounding`."""
    groups: int
    grounding: int
    images: int
    runs: int
    tasks: tuple[str, ...]
    judged_runs: int
    left_out: dict[str, int]
    """Runs of search tasks, by reason."""
