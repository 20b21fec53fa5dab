"""What `harvest compare` found. An arm is one backbone, harness and step budget."""

from typing import Literal

from harvest_core.records import FrozenModel
from ledger.judgings import JudgeSummary
from ledger.records import Record

TaskSource = Literal["sealed", "validation", "suite"]


class DomainScore(FrozenModel):
    domain: str
    tasks: int
    score: float


class ArmResult(FrozenModel):
    arm: int
    """Its number in the comparison, from 1."""
    backbone: str
    harness: str
    version: str
    max_steps: int
    score: float
    interval: tuple[float, float]
    pass_k: float
    """The share of tasks that passed in every run."""
    flaky: float
    """The share of tasks that passed in some runs and not in others."""
    steps: float
    tokens: float
    dollars: float | None
    """For one run, as are `steps` and `tokens`. None when a price is unknown."""
    rollouts: int
    reused: int
    crashes: int
    """Runs in which the harness crashed or hung. They score zero."""
    faults: int
    """Tries that failed through the infrastructure."""
    unresolved: int
    domains: tuple[DomainScore, ...]
    cut_off: int | None = None
    """Runs in which a model's reply ended at the limit on tokens."""


class Difference(FrozenModel):
    """`arm` minus `against`, task by task. The interval and `p` allow for all of a comparison's pairs."""

    arm: int
    against: int
    difference: float
    interval: tuple[float, float]
    p: float
    established: bool


class ArmComparison(Record):
    table = "comparisons"
    campaign: int
    source: TaskSource | None = None
    opening: int
    """The opening of the seal, or 0 if it stayed closed."""
    earlier_openings: int
    tasks: int
    domains: int
    repeats: int
    tasks_left_out: int
    """Those that faults left with no score in some arm. They count in none."""
    seen_tasks: int = 0
    """Those left out, as a search of the ledger or a backbone's training had used them."""
    allowed: tuple[str, ...]
    """The settings that the user allowed to differ between arms."""
    rows: tuple[ArmResult, ...]
    differences: tuple[Difference, ...]
    judged: JudgeSummary | None = None
