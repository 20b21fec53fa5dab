"""One campaign's story, put together from its records."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from ledger.reader import LedgerReader
from ledger.records import (
    AssessmentRecord,
    CampaignRecord,
    CheckRecord,
    Decision,
    Mode,
    Patch,
    Plan,
    Round,
    SealedResult,
    Stop,
)


@dataclass(frozen=True)
class Attempt:
    """A plan, and as much as has happened to it. `patch` and `gates` are of its last revision."""

    plan: Plan
    patch: Patch | None
    gates: tuple[CheckRecord, ...]
    verdicts: tuple[AssessmentRecord, ...]
    decision: Decision | None

    @property
    def promoted(self) -> bool:
        return self.decision is not None and self.decision.decision == "promote"

    @property
    def sound_patch(self) -> Patch | None:
        """The patch, if it has passed every gate that it has met, L0 and L1 among them."""
        return self.patch if self.gates and all(gate.passed for gate in self.gates) else None


@dataclass(frozen=True)
class History:
    campaign: CampaignRecord
    rounds: tuple[Round, ...]
    modes: tuple[Mode, ...]
    attempts: tuple[Attempt, ...]
    stop: Stop | None
    result: SealedResult | None

    @cached_property
    def promotions(self) -> tuple[Attempt, ...]:
        return tuple(attempt for attempt in self.attempts if attempt.promoted)

    @property
    def round(self) -> int:
        """The current round, from 1. Only a promotion advances it."""
        return len(self.promotions) + 1

    @property
    def incumbent(self) -> str:
        if self.stop:
            return self.stop.selected
        patches = [attempt.patch for attempt in self.promotions if attempt.patch]
        return patches[-1].harness if patches else self.campaign.seed

    @property
    def undecided(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.decision is None), None)

    def rejections(self, *, charged: bool) -> int:
        return len(self.rejected(charged=charged))

    def rejected(self, *, charged: bool) -> list[Decision]:
        """The rejections of the current round."""
        decisions = [a.decision for a in self.attempts if a.decision and a.plan.round == self.round]
        return [decision for decision in decisions if decision.charged == charged]


def read_attempts(reader: LedgerReader, **where: int) -> tuple[Attempt, ...]:
    plans = reader.read(Plan, **where)
    numbers = [plan.attempt for plan in plans]
    patches = {patch.attempt: patch for patch in reader.read(Patch, attempt=numbers)}
    decisions = {decision.attempt: decision for decision in reader.read(Decision, attempt=numbers)}
    gates, verdicts = defaultdict(list), defaultdict(list)
    for gate in reader.read(CheckRecord, attempt=numbers):
        if gate.revision == patches[gate.attempt].revision:
            gates[gate.attempt].append(gate)
    for verdict in reader.read(AssessmentRecord, attempt=numbers):
        verdicts[verdict.attempt].append(verdict)
    return tuple(
        Attempt(plan, patches.get(n), tuple(gates[n]), tuple(verdicts[n]), decisions.get(n))
        for n, plan in zip(numbers, plans, strict=True)
    )


def read_history(reader: LedgerReader, campaign: CampaignRecord) -> History:
    return History(
        campaign,
        tuple(reader.read(Round, campaign=campaign.id)),
        tuple(reader.read(Mode, campaign=campaign.id)),
        read_attempts(reader, campaign=campaign.id),
        reader.last(Stop, campaign=campaign.id),
        reader.last(SealedResult, campaign=campaign.id),
    )
