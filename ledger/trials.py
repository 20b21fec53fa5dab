"""Records of a search: what the gates ran, the best harness, and the members of a population."""

from ledger.records import Record


class TrialRuns(Record):
    """The rollouts of both harnesses on which an attempt was judged."""

    table = "trial_runs"
    attempt: int
    rollouts: tuple[str, ...]


class Incumbent(Record):
    """The harness that the search strategy names as its best, where that is not simply the last promoted."""

    table = "incumbents"
    campaign: int
    harness: str


class Variant(Record):
    """A member of a population. The seed is number 1, and has no parent or attempt."""

    table = "variants"
    campaign: int
    number: int
    harness: str
    parents: tuple[int, ...]
    attempt: int | None


class Fitness(Record):
    """A variant's mean over one run of each validation task, when the population had `size` members."""

    table = "fitness"
    campaign: int
    variant: int
    size: int
    validation: float
