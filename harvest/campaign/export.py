"""`export`: chooses the tasks whose runs may become training data."""

from collections import defaultdict
from pathlib import Path

from harvest.campaign.frozen_config import SPLIT, frozen_config, stored_config
from harvest.campaign.status import open_ledger
from harvest.config import FILE_NAME, STATE_FOLDER, read_config
from harvest.errors import InputError
from harvest.formatting import counted
from harvest.progress import note
from harvest.report.export import write_export
from harvest.report.export.rows import Manifest
from ledger.branches import solved_by_milestones
from ledger.corrections import read_corrections
from ledger.reader import LedgerReader
from ledger.records import Analysis, CampaignRecord, Rollout, SealOpening
from splits import read_split


def export_runs(folder: Path, out: Path, *, screens: int, judged: bool) -> Manifest:
    """Write the runs of search tasks to `out`, as training data."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and is left as it is. Give --out a new or empty folder.")
    with open_ledger(folder) as reader:
        rollouts, tasks = rollouts_for_training(reader, folder)
    return write_export(rollouts, tasks, folder / STATE_FOLDER, out, max_screens=screens, judged=judged)


def rollouts_for_training(reader: LedgerReader, folder: Path) -> tuple[list[Rollout], set[str]]:
    """Return the ledger's rollouts of the search split, and the tasks whose runs may be trained on."""
    rollouts = [*reader.read(Rollout), *solved_by_milestones(reader)]
    if broken := read_corrections(reader).subjects("broken"):
        note(f"Left out, as their scores cannot be trusted: {counted(len(broken), 'task')} marked as broken.")
    searched = [run for run in rollouts if run.split == "search" and run.task_id not in broken]
    return searched, never_held_out(reader, rollouts, folder) - broken


def never_held_out(reader: LedgerReader, rollouts: list[Rollout], folder: Path) -> set[str]:
    """Return the tasks known to be search tasks in every split: the ledger's, and the one in the folder.

    A rollout's own split is not enough. A later campaign may reuse it for validation without a trace, or
    hold its task under a seal that was never opened.
    """
    split_of = {c.id: stored_config(c).get(SPLIT) for c in reader.read(CampaignRecord)}
    searched: dict[str | None, set[str]] = defaultdict(set, {split: set() for split in split_of.values()})
    held_out = {task for opening in reader.read(SealOpening) for task in opening.tasks}
    for rollout in rollouts:
        known = searched[split_of.get(rollout.campaign)] if rollout.split == "search" else held_out
        known.add(rollout.task_id)
    for analysis in reader.read(Analysis, campaign=list(split_of)):
        searched[split_of[analysis.campaign]].add(analysis.task_id)
    if (folder / FILE_NAME).exists():
        config = read_config(folder)
        split = read_split(folder / config.tasks.split)
        searched[frozen_config(config, split)[SPLIT]] = {task for _, task in split.search}
    return set.intersection(*searched.values()) - held_out if searched else set()
