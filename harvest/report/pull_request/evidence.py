"""Reads from the ledger what a reviewer needs to know about a campaign's patches."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

from harvest.report.html import task_id_pattern
from harvest.stats import Estimate, paired_mean
from ledger.calls import read_costs, read_seconds
from ledger.history import Attempt, History, read_history
from ledger.judgings import JudgeSummary, read_judge_summary
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Finding, Mode, Rollout, SealOpening
from ledger.replays import PROBE_DRAW, runs_for_means


@dataclass(frozen=True)
class TargetedMode:
    """A failure mode that a patch aimed at, with one finding for each of its tasks."""

    mode: Mode
    tasks_after: int | None
    """None if the patched harness was never diagnosed."""
    evidence: list[Finding]


@dataclass(frozen=True)
class PromotedPatch:
    """One patch on the way from the seed to the selected harness."""

    attempt: Attempt
    harness: str
    targets: list[TargetedMode]


@dataclass(frozen=True)
class SplitChange:
    """One split's scores with the seed and with the selected harness."""

    tasks: int
    before: float
    after: float
    change: Estimate
    rose: int
    fell: list[tuple[str, float, float]]
    """Each task that fell, with its scores before and after, the largest fall first."""


@dataclass(frozen=True)
class PullRequestEvidence:
    """A campaign's patches, scores and costs, as its pull request reports them."""

    history: History
    patches: list[PromotedPatch]
    search: SplitChange | None
    validation: SplitChange | None
    rejected: tuple[Attempt, ...]
    superseded: tuple[str, ...]
    """Titles that earlier campaigns promoted on the same seed, and that this one does not have."""
    looks: int
    """The most harness versions that any validation task has scored, over all campaigns."""
    rollouts: int
    seconds: float
    dollars: float | None
    held_out: re.Pattern[str]
    judged: JudgeSummary | None


def read_evidence(
    reader: LedgerReader, history: History, search: Collection[str], validation: Collection[str]
) -> PullRequestEvidence:
    campaign, rollouts = history.campaign, reader.read(Rollout)
    held_out = {*validation, *(rollout.task_id for rollout in rollouts if rollout.split != "search")}
    held_out |= {task for opening in reader.read(SealOpening) for task in opening.tasks}
    findings = [f for f in reader.read(Finding, campaign=campaign.id) if f.dropped is None]
    # A campaign reuses what earlier ones paid for, so its own rollouts may not show its setting.
    cited, own = {f.rollout for f in findings}, [r for r in rollouts if r.campaign == campaign.id]
    settings = {r.setting for r in rollouts if r.id in cited} or {r.setting for r in own if r.draw != "test"}
    comparable = runs_for_means([rollout for rollout in rollouts if rollout.setting in settings])
    shown = [finding for finding in findings if finding.task_id not in held_out]
    patches = [_describe_patch(a, a.patch.harness, history, shown) for a in history.ancestry() if a.patch]
    kept = {patch.attempt.plan.attempt for patch in patches}
    kept_titles = {patch.attempt.plan.title for patch in patches}
    earlier = [other for other in reader.read(CampaignRecord, seed=campaign.seed) if other.id < campaign.id]
    titles = [a.plan.title for other in earlier for a in read_history(reader, other).promotions]
    scored = {(rollout.task_id, rollout.harness) for rollout in rollouts if rollout.task_id in validation}
    dollars = [cost.dollars for cost in read_costs(reader, campaign.id)]
    return PullRequestEvidence(
        history=history,
        patches=patches,
        search=_compare_split(search, comparable, history),
        validation=_compare_split(validation, comparable, history),
        rejected=tuple(a for a in history.attempts if a.decision and a.plan.attempt not in kept),
        superseded=tuple(title for title in dict.fromkeys(titles) if title not in kept_titles),
        looks=max(Counter(task for task, _ in scored).values(), default=0),
        rollouts=sum(rollout.live for rollout in own),
        seconds=read_seconds(reader, campaign.id),
        dollars=None if None in dollars else sum(amount or 0 for amount in dollars),
        held_out=task_id_pattern(held_out),
        judged=read_judge_summary(reader, campaign),
    )


def _describe_patch(attempt: Attempt, harness: str, history: History, shown: list[Finding]) -> PromotedPatch:
    plan, rounds = attempt.plan, {round.harness: round.number for round in history.rounds}
    after = {mode.id: len(mode.tasks) for mode in history.modes if mode.round == rounds.get(harness)}
    targets = []
    for mode in history.modes:
        if mode.round == rounds.get(plan.base, plan.round) and mode.id in plan.modes:
            by_task = {finding.task_id: finding for finding in shown if finding.id in mode.findings}
            targets.append(TargetedMode(mode, after.get(mode.id), list(by_task.values())))
    return PromotedPatch(attempt, harness, targets)


def _compare_split(tasks: Collection[str], rollouts: list[Rollout], history: History) -> SplitChange | None:
    """Compare the seed with the selected harness, in the latest epoch of those where both ran most tasks."""
    seed, selected = history.campaign.seed, history.incumbent
    scores = defaultdict(list)
    for rollout in rollouts:
        if rollout.draw != "test" and not rollout.draw.startswith(PROBE_DRAW):
            scores[rollout.epoch, rollout.harness, rollout.task_id].append(rollout.score)
    by_epoch = [
        [
            (task, fmean(scores[epoch, seed, task]), fmean(scores[epoch, selected, task]))
            for task in sorted(tasks)
            if (epoch, seed, task) in scores and (epoch, selected, task) in scores
        ]
        for epoch in sorted({rollout.epoch for rollout in rollouts}, reverse=True)
    ]
    if not (rows := max(by_epoch, key=len, default=None)):
        return None
    changes = {task: after - before for task, before, after in rows}
    return SplitChange(
        tasks=len(rows),
        before=fmean(before for _, before, _ in rows),
        after=fmean(after for _, _, after in rows),
        change=paired_mean(list(changes.values())),
        rose=sum(change > 0 for change in changes.values()),
        fell=sorted((row for row in rows if changes[row[0]] < 0), key=lambda row: changes[row[0]]),
    )
