"""Chooses the runs that may become tasks: those that passed, and that no split holds out."""

from collections import Counter
from pathlib import Path

from gaft import Run, find_runs
from harvest.campaign.export import never_held_out
from harvest.campaign.generate.application import Application, RecordedStep
from harvest.campaign.generate.documents import Document
from harvest.campaign.generate.recorded import Recording, starting_state
from harvest.campaign.generate.review import task_files_in
from harvest.campaign.status import open_ledger
from harvest.config import STATE_FOLDER, read_config
from harvest.envs.task_files import TASK_FIX, rows_by_task_id
from harvest.errors import InputError
from harvest.rollout.store import RECEIPT
from harvest_core.files import read_json, read_toml
from ledger.reader import SNAPSHOT
from ledger.records import Rollout
from splits import read_split

HELD_OUT = "that are not of this campaign's search tasks"


def recordings_of_runs(
    source: Path, campaign: Path, tasks: Path, application: Application, start: Document
) -> tuple[list[Recording], Counter[str]]:
    """Return a recording of each usable run, shortest first, and how many were left out for each reason."""
    if not source.exists() or not (runs := find_runs(source).runs):
        raise InputError(f"There are no runs in {source}. Name a folder that `harvest inspect` reads.")
    files = {
        task_id: (path, document.get("group", task_id))
        for path, document in ((path, read_toml(path, TASK_FIX)) for path in task_files_in(tasks))
        for task_id in rows_by_task_id(path.stem, document.get("parameters", []))
    }
    searched, recordings, left_out = _search_tasks(campaign), [], Counter[str]()
    for run in sorted(runs, key=lambda run: len(run.steps)):
        if reason := _why_left_out(run, run.task_id in files, searched):
            left_out[reason] += 1
            continue
        screens = [*(step.elements for step in run.steps[1:]), ()]
        steps = [
            RecordedStep(step.code, step.actions, step.elements, after)
            for step, after in zip(run.steps, screens, strict=True)
            if not step.error
        ]
        path, group = files.get(run.task_id, (None, None))
        own = (
            starting_state(application, path, run.task_id)
            if path
            else application.start_at(run.steps[0].url) | start
        )
        recordings.append(
            Recording(
                str(run.instruction), steps, own, "Made from a run", run.domain or "recorded", group, path
            )
        )
    return recordings, left_out


def _why_left_out(run: Run, is_known_task: bool, searched: set[str]) -> str | None:
    """The split comes first, so that the reason says nothing of how a held-out run went."""
    if (receipt := run.path / RECEIPT).is_file():
        stored = read_json(receipt, "Leave that run out.")
        if not (
            is_known_task and isinstance(stored, dict) and stored.get("rollout", {}).get("split") == "search"
        ):
            return HELD_OUT
    if is_known_task and run.task_id not in searched:
        return HELD_OUT
    if run.score != 1:
        return "that did not pass"
    if run.feasible is False:
        return "of tasks that cannot be done"
    return None if run.instruction and run.steps else "whose log lacks the request or the steps"


def _search_tasks(campaign: Path) -> set[str]:
    if (campaign / STATE_FOLDER / SNAPSHOT).is_file():
        with open_ledger(campaign) as reader:
            return never_held_out(reader, reader.read(Rollout), campaign)
    split = campaign / read_config(campaign).tasks.split
    return {task for _, task in read_split(split).search} if split.exists() else set()
