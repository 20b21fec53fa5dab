"""`clean`: frees the frames of rollouts that no longer need them. Scores and logs always stay."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from harvest.campaign.frozen_config import stored_config
from harvest.campaign.status import open_ledger
from harvest.config import FILE_NAME, STATE_FOLDER, read_config
from harvest.rollout.cleanup import FrameCleanup
from harvest_core.records import FrozenModel
from ledger.history import Attempt, read_attempts, read_history
from ledger.imports import ImportedRun
from ledger.reader import LedgerReader
from ledger.records import Analysis, AssessmentRecord, CampaignRecord, Finding, Rollout, Stop
from ledger.trials import Incumbent, Variant
from ledger.writer import open_locked
from splits import read_split


class CleanResult(FrozenModel):
    dry_run: bool
    freed_bytes: int
    rollouts: int
    """Those that lost their frames just now."""
    files: int
    duplicates: int
    """Frames that were copies of another, and are now links to it."""
    kept: int
    """Rollouts whose frames are still needed."""


def clean_campaign(folder: Path, *, dry_run: bool) -> CleanResult:
    """Remove unneeded frames. It locks the ledger, as a running campaign may be about to cite a run."""
    state = folder / STATE_FOLDER
    if not dry_run:
        open_ledger(folder).close()  # so that a wrong folder gets no state
    with open_ledger(folder) if dry_run else open_locked(state) as reader:
        unneeded, cleanup = (
            set(_unneeded_rollout_folders(reader, folder)),
            FrameCleanup(state, dry_run=dry_run),
        )
        cleanup.run(unneeded)
        return CleanResult(
            dry_run=dry_run,
            freed_bytes=cleanup.freed_bytes,
            rollouts=cleanup.rollouts,
            files=cleanup.files,
            duplicates=cleanup.duplicates,
            kept=reader.count(Rollout) - len(unneeded),
        )


def _unneeded_rollout_folders(reader: LedgerReader, folder: Path) -> Iterator[str]:
    """Yield the folder of each rollout that no report shows, and no later round can diagnose or replay."""
    rollouts, attempts = reader.read(Rollout), read_attempts(reader)
    shown, searched = (
        _shown_in_reports(reader, rollouts, attempts),
        _search_task_ids(reader, rollouts, folder),
    )
    discarded, imported = (
        _rejected_harnesses(reader, attempts),
        {run.path for run in reader.read(ImportedRun)},
    )
    latest = {run.setting: run.epoch for run in sorted(rollouts, key=lambda run: run.epoch)}
    replayed = _harnesses_to_replay(reader)
    for run in rollouts:
        evidence = (run.harness, run.task_id) in shown or run.draw == "test" or run.path in imported
        may_be_diagnosed = (
            run.task_id in searched and run.harness not in discarded and run.epoch == latest[run.setting]
        )
        may_be_replayed = run.harness in replayed and run.epoch == latest[run.setting]
        if not (evidence or may_be_diagnosed or may_be_replayed):
            yield run.path


def _harnesses_to_replay(reader: LedgerReader) -> set[str]:
    """Return the harnesses against which the last campaign's gate, or `try`, may yet replay a patch."""
    campaign = reader.last(CampaignRecord)
    if campaign is None or stored_config(campaign).get("search.gate") != "replay":
        return set()
    history = read_history(reader, campaign)
    return {history.incumbent, *(variant.harness for variant in history.variants if history.stop is None)}


def _shown_in_reports(
    reader: LedgerReader, rollouts: Sequence[Rollout], attempts: Sequence[Attempt]
) -> set[tuple[str, str]]:
    """Return the pairs of harness and task whose runs a report may show."""
    cited = {quote.rollout for verdict in reader.read(AssessmentRecord) for quote in verdict.citations}
    for finding in reader.read(Finding):
        cited |= {finding.rollout, finding.reference or "", *(quote.rollout for quote in finding.quotes)}
    predicted = {
        (harness, task)
        for attempt in attempts
        if attempt.patch
        for harness in (attempt.plan.base, attempt.patch.harness)
        for prediction in attempt.plan.predictions
        for task in prediction.tasks
    }
    quoted = {(run.harness, run.task_id) for run in rollouts if run.id in cited}
    return predicted | quoted | set(_better_or_worse(rollouts, attempts))


def _better_or_worse(rollouts: Sequence[Rollout], attempts: Sequence[Attempt]) -> Iterator[tuple[str, str]]:
    """Yield both harnesses of each attempt with each search task on which their runs did not all tie."""
    scores = defaultdict[str, dict[str, set[float]]](dict)
    for run in rollouts:
        if run.split == "search":
            scores[run.harness].setdefault(run.task_id, set()).add(run.score)
    for base, patched in ((a.plan.base, a.patch.harness) for a in attempts if a.patch):
        for task, after in scores[patched].items():
            if len(after | scores[base].get(task, set())) > 1:
                yield from ((base, task), (patched, task))


def _search_task_ids(reader: LedgerReader, rollouts: Sequence[Rollout], folder: Path) -> set[str]:
    """Return every task that has been a search task, or is one in the folder's split."""
    tasks = {run.task_id for run in rollouts if run.split == "search"}
    tasks |= {analysis.task_id for analysis in reader.read(Analysis)}
    if (folder / FILE_NAME).exists():
        tasks |= {task for _, task in read_split(folder / read_config(folder).tasks.split).search}
    return tasks


def _rejected_harnesses(reader: LedgerReader, attempts: Sequence[Attempt]) -> set[str]:
    """Return the harnesses that were only ever rejected. Any other may be a later campaign's seed."""
    in_use = {campaign.seed for campaign in reader.read(CampaignRecord)}
    in_use |= {best.harness for best in reader.read(Incumbent)} | {
        stop.selected for stop in reader.read(Stop)
    }
    in_use |= {variant.harness for variant in reader.read(Variant)}
    in_use |= {a.patch.harness for a in attempts if a.patch and (a.promoted or a.decision is None)}
    return {attempt.patch.harness for attempt in attempts if attempt.patch} - in_use
