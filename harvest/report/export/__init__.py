"""Exports rollouts as training data."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from pathlib import Path

from gaft import Run, read_run
from gaft.pixels import why_image_unreadable
from harvest.errors import InputError
from harvest.report.export.chats import advantage_rows, chat_rows
from harvest.report.export.folder import ExportFolder, replace_export_folder
from harvest.report.export.grounding import grounding_pairs
from harvest.report.export.rows import Manifest, Provenance
from harvest.rollout.cleanup import was_cleaned
from ledger.records import Rollout


def write_export(
    rollouts: Sequence[Rollout], tasks: Set[str], state: Path, out: Path, *, max_screens: int, judged: bool
) -> Manifest:
    """Write the runs of `tasks` to the folder `out`, with those that a judge scored only if `judged`."""
    left_out: Counter[str] = Counter()
    with replace_export_folder(out) as export:
        for group in _group_repeats([rollout for rollout in rollouts if rollout.split == "search"]):
            runs = []
            for rollout in group:
                if isinstance(run := read_exportable_run(rollout, tasks, state, judged), str):
                    left_out[run] += 1
                else:
                    runs.append((run, _provenance_of(rollout)))
            _export_group(export, runs, max_screens)
        if not export.rows:
            reasons = "; ".join(f"{count:,} {why}" for why, count in left_out.items())
            raise InputError(
                f"There is nothing to export{f' (runs left out: {reasons})' if reasons else ''}. "
                "It needs a success on a search task, or a click that had an effect. Run more rollouts."
            )
        return export.write_manifest(left_out)


def _group_repeats(rollouts: Sequence[Rollout]) -> list[list[Rollout]]:
    """Group rollouts, in the ledger's order, by task, harness and settings. An edited task starts anew."""
    tasks: dict[tuple[object, ...], list[list[Rollout]]] = defaultdict(lambda: [[]])
    for run in rollouts:
        groups = tasks[run.harness, run.setting, run.epoch, run.domain, run.task_id, run.judge, run.is_branch]
        # The same draw and repeat come again only after the task was edited.
        if any((other.draw, other.repeat) == (run.draw, run.repeat) for other in groups[-1]):
            groups.append([])
        groups[-1].append(run)
    return [group for groups in tasks.values() for group in groups]


def _export_group(export: ExportFolder, runs: Sequence[tuple[Run, Provenance]], max_screens: int) -> None:
    chats = []
    for run, provenance in runs:
        chats.append(chat := list(chat_rows(run, provenance, max_screens, export.image_name)))
        content = [(row.messages, row.images) for row in chat]
        if provenance.score == 1 and export.is_new(provenance.scored_by, content):
            export.add_rows("train", chat)
        pairs = grounding_pairs(run, provenance, export.image_name)
        export.add_rows("grounding", [pair for pair in pairs if export.is_new(pair.images, pair.messages[0])])
    if len({provenance.score for _, provenance in runs}) > 1:
        export.add_rows("groups", advantage_rows(chats))


def read_exportable_run(rollout: Rollout, tasks: Set[str], state: Path, judged: bool) -> Run | str:
    """Return the run, or else why it is left out."""
    if rollout.task_id not in tasks:
        return "of tasks that another split of this ledger may hold out"
    if not rollout.live:
        return "that only repeat another harness's run"
    if rollout.status != "completed":
        return "in which the harness crashed or timed out"
    if rollout.judge is not None and not judged:
        return "scored by a judge (--judged includes them)"
    folder = state / rollout.path
    if was_cleaned(folder):
        return "whose frames `harvest clean` removed"
    run = read_run(folder) if folder.is_dir() else None
    if run is None or run.warnings or not run.instruction or len(run.steps) != rollout.steps:
        return "whose files are missing or damaged"
    if not run.steps or any(step.before is None or why_image_unreadable(step.before) for step in run.steps):
        return "whose files are missing or damaged"
    lines = (folder / "traj.jsonl").read_bytes().splitlines()
    ran_scripts = any(b'"scripts"' in line and json.loads(line).get("scripts") for line in lines)
    return "that ran scripts, which no row shows" if ran_scripts else run


def _provenance_of(rollout: Rollout) -> Provenance:
    return Provenance(
        rollout=rollout.id,
        **rollout.model_dump(include=set(Provenance.model_fields)),
        verified=rollout.judge is None,
        scored_by="verifier" if rollout.judge is None else f"judge:{rollout.judge}",
    )
