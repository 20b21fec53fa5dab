"""Reads from the ledger and the stored runs what a reviewer needs to know about a campaign's patches."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harvest.config.harness import is_test_file
from harvest.gates.smoke import TESTS_FAIL_UNPATCHED, TESTS_SHOW_NOTHING
from harvest.report.html import task_id_pattern
from harvest.report.pull_request.changed_runs import ChangedTask, Direction, find_changed_tasks
from harvest.report.pull_request.scores import StoredScores, VersionChange
from ledger.calls import read_costs, read_seconds
from ledger.corrections import Corrections, SealedCorrections, read_corrections, read_sealed_corrections
from ledger.history import Attempt, History, read_history
from ledger.judgings import JudgeSummary, read_judge_summary
from ledger.overview import ModeCost, read_mode_costs
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Finding, Prediction, Rollout, SealOpening
from ledger.replays import runs_for_means
from ledger.trials import TrialRuns
from ledger.turned_down import edits_by_file

_NEW_TEST = re.compile(r"\+\s*(async )?def test")


@dataclass(frozen=True)
class PredictionOutcome:
    """On how many of its tasks a prediction held, failed, or could not be told."""

    statement: str
    held: int
    failed: int
    unclear: int
    held_at_zero: int
    """Of those where it held, the tasks that score 0 both before and after."""


@dataclass(frozen=True)
class PromotedPatch:
    """One patch on the way from the seed to the selected harness, and what its own trial showed."""

    attempt: Attempt
    harness: str
    on_top_of: tuple[int, ...]
    """The earlier patches that were in place when it was measured."""
    change: VersionChange | None
    changed_tasks: Sequence[ChangedTask]
    predictions: Sequence[PredictionOutcome]
    code_files: Sequence[str]
    test_files: Sequence[str]
    new_tests: int
    tests_need_patch: bool | None
    """Whether its tests fail without it. None if that was not checked."""

    @property
    def number(self) -> int:
        """Its attempt's number, which stays the same when another patch is dropped or merged."""
        return self.attempt.plan.attempt

    def tasks(self, direction: Direction) -> list[ChangedTask]:
        return [task for task in self.changed_tasks if task.direction == direction]


@dataclass(frozen=True)
class PullRequestEvidence:
    """A campaign's patches, scores and costs, as its pull request reports them."""

    history: History
    settings: Mapping[str, Any]
    patches: list[PromotedPatch]
    scores: StoredScores
    modes: Mapping[str, Mapping[str | None, ModeCost]]
    """For each diagnosed version, the modes of its last round. None is the failures that are in no mode."""
    rejected: tuple[Attempt, ...]
    superseded: tuple[str, ...]
    """Titles that earlier campaigns promoted on the same seed, and that this one does not have."""
    looks: int
    """The most harness versions that any validation task has scored, over all campaigns."""
    same_kinds: bool
    """Whether every domain of the validation tasks is also among the search tasks."""
    rollouts: int
    seconds: float
    dollars: float | None
    held_out: re.Pattern[str]
    judged: JudgeSummary | None
    corrections: Corrections
    sealed_corrections: SealedCorrections | None


def read_evidence(
    reader: LedgerReader, state: Path, history: History, search: Collection[str], validation: Collection[str]
) -> PullRequestEvidence:
    campaign, rollouts = history.campaign, reader.read(Rollout)
    held_out = {*validation, *(rollout.task_id for rollout in rollouts if rollout.split != "search")}
    held_out |= {task for opening in reader.read(SealOpening) for task in opening.tasks}
    # A campaign reuses what earlier ones paid for, so its own rollouts may not show its setting.
    cited = {finding.rollout for finding in reader.read(Finding, campaign=campaign.id)}
    own = [rollout for rollout in rollouts if rollout.campaign == campaign.id]
    settings = {r.setting for r in rollouts if r.id in cited} or {r.setting for r in own if r.draw != "test"}
    comparable = [rollout for rollout in rollouts if rollout.setting in settings]
    scores, may_show = StoredScores(comparable, search, validation), set(search) - held_out
    shown = [rollout for rollout in comparable if rollout.task_id in may_show]
    patches: list[PromotedPatch] = []
    for attempt in history.ancestry():
        patches.append(_describe_patch(reader, state, attempt, patches, scores, shown))
    kept, kept_titles = {patch.number for patch in patches}, {patch.attempt.plan.title for patch in patches}
    earlier = [other for other in reader.read(CampaignRecord, seed=campaign.seed) if other.id < campaign.id]
    titles = [a.plan.title for other in earlier for a in read_history(reader, other).promotions]
    scored = {(rollout.task_id, rollout.harness) for rollout in rollouts if rollout.task_id in validation}
    domains = [{r.domain for r in comparable if r.split == split} for split in ("search", "validation")]
    dollars = [cost.dollars for cost in read_costs(reader, campaign.id)]
    return PullRequestEvidence(
        history=history,
        settings=json.loads(campaign.terms),
        patches=patches,
        scores=scores,
        modes=_last_modes(reader, history),
        rejected=tuple(a for a in history.attempts if a.decision and a.plan.attempt not in kept),
        superseded=tuple(title for title in dict.fromkeys(titles) if title not in kept_titles),
        looks=max(Counter(task for task, _ in scored).values(), default=0),
        same_kinds=domains[1] <= domains[0],
        rollouts=sum(rollout.live for rollout in own),
        seconds=read_seconds(reader, campaign.id),
        dollars=None if None in dollars else sum(amount or 0 for amount in dollars),
        held_out=task_id_pattern(held_out),
        judged=read_judge_summary(reader, campaign),
        corrections=read_corrections(reader),
        sealed_corrections=read_sealed_corrections(reader, campaign.id),
    )


def _describe_patch(
    reader: LedgerReader,
    state: Path,
    attempt: Attempt,
    earlier: Sequence[PromotedPatch],
    scores: StoredScores,
    search_runs: Sequence[Rollout],
) -> PromotedPatch:
    plan, patch = attempt.plan, attempt.patch
    assert patch is not None  # it made a harness
    tried = {name for trial in reader.read(TrialRuns, attempt=plan.attempt) for name in trial.rollouts}
    both = [run for run in search_runs if run.harness in (plan.base, patch.harness)]
    usual = {run.id for run in runs_for_means(both)}
    epoch = max((run.epoch for run in both if run.id in tried), default=None) or max(
        (run.epoch for run in both if run.harness == plan.base), default=0
    )
    runs = [run for run in both if run.epoch == epoch and (run.id in tried or run.id in usual)]
    before, after = ([run for run in runs if run.harness == each] for each in (plan.base, patch.harness))
    at_zero = {run.task_id for run in after} - {run.task_id for run in runs if run.score}
    edits = edits_by_file(patch.diff)
    test_files = [path for path in edits if is_test_file(path)]
    checked = " ".join(gate.reason for gate in attempt.gates)
    return PromotedPatch(
        attempt=attempt,
        harness=patch.harness,
        on_top_of=tuple(each.number for each in earlier),
        change=scores.compare(plan.base, patch.harness),
        changed_tasks=find_changed_tasks(state, before, after),
        predictions=[_outcome(prediction, attempt, at_zero) for prediction in plan.predictions],
        code_files=[path for path in edits if path not in test_files],
        test_files=test_files,
        new_tests=sum(bool(_NEW_TEST.match(line)) for path in test_files for line in edits[path]),
        tests_need_patch=False if TESTS_SHOW_NOTHING in checked else TESTS_FAIL_UNPATCHED in checked or None,
    )


def _last_modes(reader: LedgerReader, history: History) -> dict[str, dict[str | None, ModeCost]]:
    costs = read_mode_costs(reader, history.campaign.id)
    last = {round.harness: round.number for round in history.rounds if round.diagnosed}
    return {harness: {c.mode: c for c in costs if c.round == number} for harness, number in last.items()}


def _outcome(prediction: Prediction, attempt: Attempt, at_zero: Collection[str]) -> PredictionOutcome:
    verdicts = [each for each in attempt.verdicts if each.prediction == prediction.id]
    counts = Counter(each.verdict for each in verdicts)
    return PredictionOutcome(
        prediction.statement,
        held=counts["supported"],
        failed=counts["refuted"],
        unclear=counts["inconclusive"],
        held_at_zero=sum(each.verdict == "supported" and each.task_id in at_zero for each in verdicts),
    )
