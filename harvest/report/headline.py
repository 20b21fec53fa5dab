"""What a campaign came to, and what it cost."""

from dataclasses import dataclass

from harvest.records import explain_stop
from ledger.history import History
from ledger.judgings import JudgeSummary, read_judge_summary
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Fault, Rollout, SealedResult


@dataclass(frozen=True)
class Headline:
    campaign: CampaignRecord
    harness: str
    """The best version so far."""
    result: SealedResult | None
    stop_reason: str | None
    stop_explanation: str
    attempts: int
    promotions: int
    """The attempts that lead from the seed to the best version."""
    rollouts: int
    faults: int
    judged: JudgeSummary | None


def describe_headline(reader: LedgerReader, history: History) -> Headline:
    reason = history.stop.reason if history.stop else None
    return Headline(
        campaign=history.campaign,
        harness=history.incumbent,
        result=history.result,
        stop_reason=reason,
        stop_explanation=f"It stopped, as {explain_stop(reason)}." if reason else "",
        attempts=len(history.attempts),
        promotions=len(history.ancestry()),
        rollouts=reader.count(Rollout, campaign=history.campaign.id),
        faults=reader.count(Fault, campaign=history.campaign.id),
        judged=read_judge_summary(reader, history.campaign),
    )
