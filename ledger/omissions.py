"""The record of a task that the Analyst did not analyse."""

from ledger.records import Record


class NotAnalysed(Record):
    """A task that has no findings because the Analyst's model refused it, or could not take the request."""

    table = "not_analysed"
    campaign: int
    round: int
    task_id: str
    reason: str
