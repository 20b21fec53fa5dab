"""Reads from the ledger what a reviewer needs to know about a campaign's patches."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from harvest.report.attempts import PredictionOutcome, prediction_outcomes
from harvest.report.pull_request.scores import SplitChange, compare_split, count_validation_uses
from ledger.calls import read_costs, read_seconds
from ledger.history import Attempt, History, read_history
from ledger.judgings import JudgeSummary, read_judge_summary
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Finding, Mode, Rollout, SealOpening


@dataclass(frozen=True)
class TargetedMode:
    """A failure mode that a patch aimed at, with one finding for each of its tasks."""

    mode: Mode
    tasks_after: int | None
    """None if the patched harness was never diagnosed."""
    evidence: tuple[Finding, ...]


@dataclass(frozen=True)
class PromotedPatch:
    """One patch on the way from the seed to the selected harness."""

    attempt: Attempt
    harness: str
    targets: tuple[TargetedMode, ...]
    outcomes: tuple[PredictionOutcome, ...]


@dataclass(frozen=True)
class PullRequestEvidence:
    """A campaign's patches, scores and costs, as its pull request reports them."""

    history: History
    patches: tuple[PromotedPatch, ...]
    search: SplitChange | None
    validation: SplitChange | None
    rejected: tuple[Attempt, ...]
    superseded: tuple[str, ...]
    """Titles that earlier campaigns promoted on the same seed, and that this one does not have."""
    looks: int
    rollouts: int
    seconds: float
    dollars: float | None
    held_out: frozenset[str]
    judged: JudgeSummary | None = None


def read_evidence(
    reader: LedgerReader, history: History, search: Collection[str], validation: Collection[str]
) -> PullRequestEvidence:
    campaign, rollouts = history.campaign, reader.read(Rollout)
    held_out = {*validation, *(rollout.task_id for rollout in rollouts if rollout.split != "search")}
    held_out |= {task for opening in reader.read(SealOpening) for task in opening.tasks}
    findings = [f for f in reader.read(Finding, campaign=campaign.id) if f.dropped is None]
    # A campaign reuses what earlier ones paid for, so its own rollouts may not show its setting.
    cited, own = {f.rollout for f in findings}, [r for r in rollouts if r.campaign == campaign.id]
    settings = {r.setting for r in rollouts if r.id in cited} or {r.setting for r in own if r.split != "test"}
    comparable = [rollout for rollout in rollouts if rollout.setting in settings]
    shown = [finding for finding in findings if finding.task_id not in held_out]
    patches = tuple(
        _describe_patch(history, a, a.patch.harness, shown) for a in history.ancestry() if a.patch
    )
    kept = {patch.attempt.plan.attempt for patch in patches}
    dollars = [cost.dollars for cost in read_costs(reader, campaign.id)]
    return PullRequestEvidence(
        history=history,
        patches=patches,
        search=compare_split("Search", search, comparable, campaign.seed, history.incumbent),
        validation=compare_split("Validation", validation, comparable, campaign.seed, history.incumbent),
        rejected=tuple(a for a in history.attempts if a.decision and a.plan.attempt not in kept),
        superseded=_superseded_titles(reader, campaign, {patch.attempt.plan.title for patch in patches}),
        looks=count_validation_uses(validation, rollouts),
        rollouts=len(own),
        seconds=read_seconds(reader, campaign.id),
        dollars=None if None in dollars else sum(amount or 0 for amount in dollars),
        held_out=frozenset(held_out),
        judged=read_judge_summary(reader, campaign),
    )


def _describe_patch(
    history: History, attempt: Attempt, harness: str, findings: Sequence[Finding]
) -> PromotedPatch:
    plan, rounds = attempt.plan, {round.harness: round.number for round in history.rounds}
    after = {mode.id: len(mode.tasks) for mode in history.modes if mode.round == rounds.get(harness)}
    targets = tuple(
        TargetedMode(
            mode,
            after.get(mode.id),
            tuple({f.task_id: f for f in findings if f.id in mode.findings}.values()),
        )
        for mode in history.modes
        if mode.round == rounds.get(plan.base, plan.round) and mode.id in plan.modes
    )
    return PromotedPatch(attempt, harness, targets, prediction_outcomes(attempt))


def _superseded_titles(
    reader: LedgerReader, campaign: CampaignRecord, kept: Collection[str]
) -> tuple[str, ...]:
    earlier = [other for other in reader.read(CampaignRecord, seed=campaign.seed) if other.id < campaign.id]
    titles = (a.plan.title for other in earlier for a in read_history(reader, other).promotions)
    return tuple(title for title in dict.fromkeys(titles) if title not in kept)
