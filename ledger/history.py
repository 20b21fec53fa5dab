"""Puts a campaign's records together: its rounds, its attempts and its best harness."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ledger.corrections import read_merges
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
from ledger.trials import Fitness, Incumbent, Variant


@dataclass(frozen=True)
class Attempt:
    """A plan, and what has happened to it so far. `patch` and `gates` are of its last revision."""

    plan: Plan
    patch: Patch | None
    gates: tuple[CheckRecord, ...]
    verdicts: tuple[AssessmentRecord, ...]
    decision: Decision | None
    kept: bool = False
    """Whether its harness joined a population, promoted or not."""

    @property
    def promoted(self) -> bool:
        return self.decision is not None and self.decision.decision == "promote"

    @property
    def was_run(self) -> bool:
        """Whether it was decided on rollouts, and not already by L0 or L1."""
        return self.decision is not None and self.decision.charged

    @property
    def failed_only_behaviour(self) -> bool:
        """Whether its predictions were all that stopped it. Every gate looks for some gain as well."""
        return self.was_run and [gate.gate for gate in self.gates if not gate.passed] == ["behaviour"]

    def has_second_trial_left(self, attempts: Sequence["Attempt"]) -> bool:
        """Whether its patch may be registered again: only its predictions failed, in its one trial."""
        harness = self.patch and self.patch.harness
        trials = [a for a in attempts if a.was_run and a.patch and a.patch.harness == harness]
        return self.failed_only_behaviour and trials == [self]

    @property
    def outcome(self) -> Literal["undecided", "kept", "promoted", "rejected"]:
        if self.decision is None:
            return "undecided"
        return "kept" if self.kept else "promoted" if self.promoted else "rejected"

    @property
    def sound_patch(self) -> Patch | None:
        """The patch, if it has passed L0, L1 and every other gate that it has been through."""
        return self.patch if self.gates and all(gate.passed for gate in self.gates) else None


@dataclass(frozen=True)
class History:
    """All that one campaign has recorded, apart from its rollouts and findings."""

    campaign: CampaignRecord
    rounds: tuple[Round, ...]
    modes: tuple[Mode, ...]
    attempts: tuple[Attempt, ...]
    stop: Stop | None
    result: SealedResult | None
    variants: tuple[Variant, ...] = ()
    fitness: tuple[Fitness, ...] = ()
    named_best: Incumbent | None = None

    @cached_property
    def promotions(self) -> tuple[Attempt, ...]:
        return tuple(attempt for attempt in self.attempts if attempt.promoted)

    @property
    def incumbent(self) -> str:
        """The best harness so far: the one that the strategy last named, or else the last promoted."""
        if self.stop:
            return self.stop.selected
        if self.named_best:
            return self.named_best.harness
        patches = [attempt.patch for attempt in self.promotions if attempt.patch]
        return patches[-1].harness if patches else self.campaign.seed

    @property
    def undecided(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.decision is None), None)

    @property
    def round(self) -> int:
        """The current round of a search in which each promotion starts the next. The first is 1."""
        return len(self.promotions) + 1

    def rejections(self, *, charged: bool) -> int:
        """Count the current round's rejections: those made on rollouts, or else those made by L0 or L1."""
        return len(self.rejected(charged=charged))

    def rejected(self, *, charged: bool) -> list[Decision]:
        """List the decisions that `rejections` counts."""
        decisions = [a.decision for a in self.attempts if a.decision and a.plan.round == self.round]
        return [decision for decision in decisions if decision.charged == charged]

    def attempt_that_made(self, harness: str, before: Attempt | None = None) -> Attempt | None:
        """Find the attempt whose patch is this harness. Of several, prefer one that was promoted, or run."""
        earlier = self.attempts[: self.attempts.index(before)] if before else self.attempts
        makers = [a for a in earlier if a.patch and a.patch.harness == harness != a.plan.base]
        return max(makers, key=lambda attempt: (attempt.promoted, attempt.was_run), default=None)

    def ancestry(self) -> list[Attempt]:
        """List the attempts that lead from the seed to the incumbent, oldest first."""
        found: list[Attempt] = []
        harness, maker = self.incumbent, None
        while harness != self.campaign.seed and (maker := self.attempt_that_made(harness, before=maker)):
            found.insert(0, maker)
            harness = maker.plan.base
        return found


def read_attempts(reader: LedgerReader, **where: int) -> tuple[Attempt, ...]:
    """Read the attempts whose plans match the filters, oldest first."""
    plans = reader.read(Plan, **where)
    numbers = [plan.attempt for plan in plans]
    patches = {patch.attempt: patch for patch in reader.read(Patch, attempt=numbers)}
    decisions = {decision.attempt: decision for decision in reader.read(Decision, attempt=numbers)}
    kept = {variant.attempt for variant in reader.read(Variant, attempt=numbers)}
    gates, verdicts = defaultdict(list), defaultdict(list)
    for gate in reader.read(CheckRecord, attempt=numbers):
        if gate.revision == patches[gate.attempt].revision:
            gates[gate.attempt].append(gate)
    for verdict in reader.read(AssessmentRecord, attempt=numbers):
        verdicts[verdict.attempt].append(verdict)
    if merges := read_merges(reader):
        # An undecided plan stays as it was written, as the Engineer's saved work is filed under it.
        plans = [_with_merged_modes(plan, merges) if plan.attempt in decisions else plan for plan in plans]
    return tuple(
        Attempt(plan, patches.get(n), tuple(gates[n]), tuple(verdicts[n]), decisions.get(n), n in kept)
        for n, plan in zip(numbers, plans, strict=True)
    )


def _with_merged_modes(plan: Plan, merges: Mapping[str, str]) -> Plan:
    return plan.model_copy(update={"modes": tuple(dict.fromkeys(merges.get(n, n) for n in plan.modes))})


def read_history(reader: LedgerReader, campaign: CampaignRecord) -> History:
    return History(
        campaign,
        tuple(reader.read(Round, campaign=campaign.id)),
        tuple(reader.read(Mode, campaign=campaign.id)),
        read_attempts(reader, campaign=campaign.id),
        reader.last(Stop, campaign=campaign.id),
        reader.last(SealedResult, campaign=campaign.id),
        tuple(reader.read(Variant, campaign=campaign.id)),
        tuple(reader.read(Fitness, campaign=campaign.id)),
        reader.last(Incumbent, campaign=campaign.id),
    )
