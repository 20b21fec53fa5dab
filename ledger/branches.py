"""What was learned from branches: runs that repeat a stored run up to a step, and go on from there."""

from collections.abc import Iterator
from typing import Literal

from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import BRANCH_DRAW, BranchRollout, Record, Rollout

MILESTONE_DRAW = f"{BRANCH_DRAW}milestone-"
PROCEDURE_DRAW = f"{BRANCH_DRAW}procedure-"


class Intervention(Record):
    """A test of a finding: its run was continued with the corrected action, and with the recorded one."""

    table = "interventions"
    campaign: int
    round: int
    finding: str
    task_id: str
    harness: str
    """The harness that played the continuations."""
    subject: str
    """A digest of what the run did, the step and the correction. Findings that share it share the test."""
    verdict: Literal["confirmed", "unconfirmed", "untested"]
    corrected_runs: int = 0
    corrected_passes: int = 0
    control_runs: int = 0
    control_passes: int = 0
    reason: str | None = None
    """Why it is untested."""
    reused: bool = False
    """Whether the runs were made for another finding, in this round or an earlier one."""

    def __str__(self) -> str:
        if self.verdict == "untested":
            return f"Not tested, as {self.reason}."
        counts = f"{self.corrected_passes} of {self.corrected_runs} continuations passed with it"
        if self.control_runs:
            counts += f", and {self.control_passes} of {self.control_runs} without it"
        return f"The correction is {'not ' * (self.verdict != 'confirmed')}confirmed: {counts}."


class MilestoneSearch(Record):
    """A round's further attempts at a task that no run solved, each from a stage that a run had reached."""

    table = "milestone_searches"
    campaign: int
    round: int
    task_id: str
    harness: str
    stages: int
    reached: int
    """The most stages that any run reached."""
    attempts: int
    new_steps: int
    restored_steps: int
    """Those that were repeated from a recording, with no model call."""
    solved_by: str | None
    procedure: str | None = None
    validated: bool | None = None
    """Whether a new run that was given the procedure passed."""


class BranchCounts(FrozenModel):
    """What a campaign's interventions and milestones took, and found."""

    intervention_runs: int = 0
    findings_tested: int = 0
    findings_confirmed: int = 0
    milestone_runs: int = 0
    tasks_tried: int = 0
    tasks_solved: int = 0

    def sentences(self) -> Iterator[str]:
        if self.intervention_runs:
            yield (
                f"Interventions confirmed {self.findings_confirmed} of {self.findings_tested} tested "
                f"findings, in {self.intervention_runs:,} live episodes that count in no score."
            )
        if self.milestone_runs:
            yield (
                f"Milestones solved {self.tasks_solved} of {self.tasks_tried} unsolved tasks, in "
                f"{self.milestone_runs:,} live episodes that count in no score."
            )


def count_branches(reader: LedgerReader, campaign: int) -> BranchCounts:
    draws = [run.draw for run in reader.read(BranchRollout, campaign=campaign) if run.live]
    milestone_runs = sum(draw.startswith((MILESTONE_DRAW, PROCEDURE_DRAW)) for draw in draws)
    verdicts = [test.verdict for test in reader.read(Intervention, campaign=campaign) if not test.reused]
    searches = reader.read(MilestoneSearch, campaign=campaign)
    return BranchCounts(
        intervention_runs=len(draws) - milestone_runs,
        findings_tested=len(verdicts) - verdicts.count("untested"),
        findings_confirmed=verdicts.count("confirmed"),
        milestone_runs=milestone_runs,
        tasks_tried=len({search.task_id for search in searches if search.attempts}),
        tasks_solved=len({search.task_id for search in searches if search.solved_by}),
    )


def solved_by_milestones(reader: LedgerReader) -> list[Rollout]:
    """Return the milestone runs that passed. Each is whole, and its harness had no hint and no correction."""
    runs = reader.read(BranchRollout)
    return [run for run in runs if run.draw.startswith(MILESTONE_DRAW) and run.score == 1]
