"""A person's own edit against the incumbent. Its rollouts are kept, and nothing else changes."""

from pathlib import Path
from typing import Literal

from harvest.campaign.attempt import check_locally, reason_for
from harvest.campaign.files import campaign_files
from harvest.campaign.session import Session
from harvest.campaign.trial import RolloutTrial
from harvest.config import FILE_NAME
from harvest.errors import InputError
from harvest.gates.trial import TrialResult
from harvest_core.records import FrozenModel
from ledger.judgings import JudgeSummary, read_judge_summary
from ledger.records import CheckResult, Rollout


class Tried(FrozenModel):
    decision: Literal["promote", "reject"]
    reason: str
    incumbent: str
    candidate: str
    gates: tuple[CheckResult, ...]
    rollouts: int = 0
    """Of both harnesses, whether or not they were already stored."""
    estimate: float | None = None
    interval: tuple[float, float] | None = None
    search_change: float | None = None
    validation_change: float | None = None
    steps_change: float | None = None
    cost_change: float | None = None
    judged: JudgeSummary | None = None


def try_harness(session: Session, folder: Path, against: Path | None = None) -> Tried:
    base = _freeze(session, against, None) if against else session.history().incumbent
    candidate = _freeze(session, folder, base)
    if candidate == base:
        raise InputError(
            f"{folder} is the same as the incumbent, so there is nothing to try. Give an edited copy, "
            "or name another incumbent with --against. By default it is the last promoted harness, or, "
            "before a campaign has begun, the folder that [harness] path names."
        )
    checks = tuple(check_locally(session, base, candidate, _known_instructions(session)))
    if not (local := TrialResult(checks)).promote:
        return Tried(
            decision="reject", reason=reason_for(local), incumbent=base, candidate=candidate, gates=checks
        )
    trial = RolloutTrial(session, base, candidate, "try")
    judgement, effort = trial.judge()
    estimate = judgement.estimate
    return Tried(
        decision="promote" if judgement.promote else "reject",
        reason=reason_for(judgement),
        incumbent=base,
        candidate=candidate,
        gates=checks + judgement.rulings,
        rollouts=sum(map(len, trial.rollouts.values())),
        estimate=estimate.value if estimate else None,
        interval=(estimate.low, estimate.high) if estimate else None,
        search_change=judgement.search_change,
        validation_change=judgement.validation_change,
        steps_change=effort.steps,
        cost_change=effort.cost,
        judged=read_judge_summary(session.ledger, session.campaign),
    )


def _freeze(session: Session, folder: Path, parent: str | None) -> str:
    """The folder may be another checkout of one that holds the campaign's own files."""
    roots = [session.folder, folder] if (folder / FILE_NAME).exists() else [session.folder]
    leave_out = [path for root in roots for path in campaign_files(root, session.config)]
    return session.workspace.freeze(folder, "Tried harness", parent=parent, leave_out=leave_out)


def _known_instructions(session: Session) -> list[str]:
    """An instruction is known once its task has been run."""
    stored = session.ledger.read(Rollout, task_id=[task.id for task in session.search])
    files = {rollout.task_id: session.state / rollout.path / "instruction.txt" for rollout in stored}
    return [file.read_text(encoding="utf-8", errors="replace") for file in files.values() if file.is_file()]
