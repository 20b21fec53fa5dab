"""Scores that a judge gave, and the grounds on which a campaign took them."""

import json
from typing import Literal

from harvest_core.old_names import keep_old_names
from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Record


class JudgeAccuracy(FrozenModel):
    judge: str
    """Its identity: a digest of its model, design, prompts and fit."""
    model: str
    kind: str
    failure_recall: float
    low: float
    """The lower 95% bound of `failure_recall`."""
    threshold: float
    failures: int
    """The failed runs on which it was measured."""
    success_recall: float


class JudgeAccuracyRecord(JudgeAccuracy, Record):
    table = "appointments"
    campaign: int


class StepNote(FrozenModel):
    step: int
    text: str


class VerdictRecord(Record):
    """A verdict on a stored episode. One on which the judge abstained is no rollout, and may get another."""

    table = "judgings"
    rollout: str
    campaign: int
    harness: str
    split: str
    task_id: str
    judge: str
    verdict: Literal["success", "failure", "abstain"]
    reason: str
    evidence: tuple[StepNote, ...] = ()
    labels: tuple[StepNote, ...] = ()
    path: str


class JudgeSummary(JudgeAccuracy):
    """What stands beside every figure of a campaign that has a judge."""

    abstentions: int

    @property
    def notice(self) -> str:
        """Plain words, which hold nothing that a task or a model wrote."""
        return (
            f"Scores of judged tasks come from a model, not a verifier. In calibration it caught "
            f"{self.failure_recall:.0%} of {self.failures:,} failed runs (lower 95% bound {self.low:.0%}, "
            f"required above {self.threshold:.0%}) and passed {self.success_recall:.0%} of the successes. "
            "Intervals do not allow for its mistakes."
        ) + (
            f" It abstained on {self.abstentions:,} of this campaign's runs, which count as faults. "
            "Search and validation means leave them out, and so may be too high."
            if self.abstentions
            else ""
        )


def read_judge_summary(reader: LedgerReader, campaign: CampaignRecord) -> JudgeSummary | None:
    if json.loads(campaign.terms).get("judge.model") is None:
        return None
    if (appointment := reader.last(JudgeAccuracyRecord, campaign=campaign.id)) is None:
        return None
    counted = reader.query(
        f"SELECT count(*) FROM judgings WHERE campaign = {campaign.id:d} AND verdict = 'abstain'"
    )
    return JudgeSummary(
        **appointment.model_dump(include=set(JudgeAccuracy.model_fields)), abstentions=counted.rows[0][0]
    )


keep_old_names(__name__)
