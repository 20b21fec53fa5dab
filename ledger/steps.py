"""The steps of search runs and imported runs. Replays repeat most steps, so each text is stored once."""

from pathlib import Path

from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import Record


class StepText(Record):
    """What the agent said and did at a step, and what the environment answered."""

    table = "step_texts"
    id: int
    """A hash of the rest."""
    action: str
    kind: str | None
    words: str | None
    url: str | None
    error: str | None
    feedback: str | None


class StoredStep(FrozenModel):
    text: int
    frame: str | None
    frame_after: str | None


class RunSteps(Record):
    """One run's instruction and steps."""

    table = "run_steps"
    campaign: int
    rollout: str
    instruction: str | None
    folder: str
    """Where the frames are, relative to the state folder."""
    steps: tuple[StoredStep, ...]


def stored_text_ids(reader: LedgerReader) -> set[int]:
    return {number for (number,) in reader.query("SELECT id FROM records.step_texts").rows}


def readable_without_steps(reader: LedgerReader, state: Path) -> list[str]:
    """Return the ids of the runs that may be shown, whose files exist and whose steps are not stored."""
    sql = "SELECT rollout, path FROM records.open_runs ANTI JOIN records.run_steps USING (campaign, rollout)"
    return [
        name for name, path in reader.query(f"{sql} ORDER BY path, rollout").rows if (state / path).exists()
    ]
