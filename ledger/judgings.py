"""A judge's verdicts on rollouts, and the measured accuracy on which a campaign trusts them."""

import json
from typing import Literal

from harvest_core.old_names import keep_old_names
from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Record


class JudgeAccuracy(FrozenModel):
    """How well a judge agreed with known outcomes in calibration."""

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
    """A judge's remark on one step."""

    step: int
    text: str


class VerdictRecord(Record):
    """A judge's verdict on a stored episode. After an abstention it is no rollout, and may be retried."""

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
    """A campaign's judge, its accuracy and its abstentions, to be shown beside every judged score."""

    abstentions: int

    @property
    def notice(self) -> str:
        """A caveat on judged scores. It holds nothing that a task or a model wrote, so needs no escaping."""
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
    if (accuracy := reader.last(JudgeAccuracyRecord, campaign=campaign.id)) is None:
        return None
    abstained = reader.query(
        f"SELECT count(*) FROM judgings WHERE campaign = {campaign.id:d} AND verdict = 'abstain'"
    )
    return JudgeSummary(
        **accuracy.model_dump(include=set(JudgeAccuracy.model_fields)), abstentions=abstained.rows[0][0]
    )


keep_old_names(__name__)
