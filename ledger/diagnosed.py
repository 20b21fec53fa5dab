"""Which runs the Analyst has seen, so that it is not paid to explain the same run again."""

from ledger.records import Record


class DiagnosedRun(Record):
    """One run of a task that a round analysed."""

    table = "diagnosed_runs"
    campaign: int
    round: int
    task_id: str
    rollout: str
    content: str
    """A digest of what the agent asked, said and did, with the effects."""
    analyst: str
    carried_from: str | None = None
    """The finding, on a run with the same content, that was copied to this one."""
