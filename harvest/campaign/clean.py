"""Which rollouts no longer need their frames. Their scores and logs always stay."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harvest.campaign.status import open_ledger
from harvest.config import FILE_NAME, STATE_FOLDER, read_config
from harvest.rollout.cleanup import FrameCleanup
from harvest_core.records import FrozenModel
from ledger.history import Attempt, read_attempts
from ledger.imports import ImportedRun
from ledger.reader import LedgerReader
from ledger.records import Analysis, AssessmentRecord, CampaignRecord, Epoch, Finding, Rollout
from ledger.trials import Variant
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
    """It takes the writer's lock, as a running campaign may be about to cite a run. A dry run takes none."""
    state = folder / STATE_FOLDER
    if not dry_run:
        open_ledger(folder).close()  # so that a wrong folder gets no state
    with open_ledger(folder) if dry_run else open_locked(state) as reader:
        spare, sweep = set(_spare_folders(reader, folder)), FrameCleanup(state, dry_run=dry_run)
        sweep.run(spare)
        return CleanResult(
            dry_run=dry_run,
            freed_bytes=sweep.freed_bytes,
            rollouts=sweep.rollouts,
            files=sweep.files,
            duplicates=sweep.duplicates,
            kept=reader.count(Rollout) - len(spare),
        )


def _spare_folders(reader: LedgerReader, folder: Path) -> Iterator[str]:
    rollouts, attempts = reader.read(Rollout), read_attempts(reader)
    shown, searched = _shown(reader, rollouts, attempts), _searched(reader, rollouts, folder)
    discarded, imported = _discarded(reader, attempts), {run.path for run in reader.read(ImportedRun)}
    latest = {epoch.setting: epoch.number for epoch in reader.read(Epoch)}
    for run in rollouts:
        evidence = (run.harness, run.task_id) in shown or run.split == "test" or run.path in imported
        may_be_diagnosed = (
            run.task_id in searched and run.harness not in discarded and run.epoch == latest[run.setting]
        )
        if not evidence and not may_be_diagnosed:
            yield run.path


def _shown(
    reader: LedgerReader, rollouts: Sequence[Rollout], attempts: Sequence[Attempt]
) -> set[tuple[str, str]]:
    """Pairs of harness and task, since a report shows a cited run beside its repeats."""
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
    return predicted | {(run.harness, run.task_id) for run in rollouts if run.id in cited}


def _searched(reader: LedgerReader, rollouts: Sequence[Rollout], folder: Path) -> set[str]:
    """A validation run is reused once another split makes its task a search task."""
    tasks = {run.task_id for run in rollouts if run.split == "search"}
    tasks |= {analysis.task_id for analysis in reader.read(Analysis)}
    if (folder / FILE_NAME).exists():
        tasks |= {task for _, task in read_split(folder / read_config(folder).tasks.split).search}
    return tasks


def _discarded(reader: LedgerReader, attempts: Sequence[Attempt]) -> set[str]:
    """Harnesses that were only ever rejected. Any other may be a later night's seed, even a tried one."""
    standing = {campaign.seed for campaign in reader.read(CampaignRecord)}
    standing |= {variant.harness for variant in reader.read(Variant)}
    standing |= {a.patch.harness for a in attempts if a.patch and (a.promoted or a.decision is None)}
    return {attempt.patch.harness for attempt in attempts if attempt.patch} - standing
