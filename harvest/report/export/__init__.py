"""Exports rollouts as training data."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from gaft import Run, read_run
from gaft.pixels import refusal_of
from harvest.errors import InputError
from harvest.records import digest
from harvest.report.export.chats import chat_rows
from harvest.report.export.folder import ExportFolder, replace_export_folder
from harvest.report.export.grounding import grounding_pairs
from harvest.report.export.groups import advantage_rows, group_repeats
from harvest.report.export.rows import ChatRow, ExportRow, Manifest, Provenance
from harvest.rollout.cleanup import was_cleaned
from ledger.records import Rollout

__all__ = ["Manifest", "write_export"]


def write_export(
    rollouts: Sequence[Rollout],
    tasks: Set[str],
    state: Path,
    out: Path,
    *,
    max_screens: int,
    include_judged: bool,
) -> Manifest:
    """Write the runs of `tasks` to the folder `out`, and return what it holds."""
    with replace_export_folder(out) as draft:
        exporter = _Exporter(draft, state, tasks, max_screens, include_judged)
        for group in group_repeats([rollout for rollout in rollouts if rollout.split == "search"]):
            exporter.add_group(group)
        if not draft.rows:
            reasons = "; ".join(f"{count:,} {why}" for why, count in exporter.left_out.items())
            raise InputError(
                f"There is nothing to export{f' (runs left out: {reasons})' if reasons else ''}. "
                "It takes a success on a search task, or a click that had an effect. Run more rollouts."
            )
        draft.write_manifest(manifest := exporter.manifest())
    return manifest


class _Exporter:
    def __init__(
        self, draft: ExportFolder, state: Path, tasks: Set[str], max_screens: int, include_judged: bool
    ) -> None:
        self._draft, self._state, self._tasks = draft, state, tasks
        self._max_screens, self._include_judged = max_screens, include_judged
        self._seen: set[str] = set()
        self._used: dict[str, Provenance] = {}
        self.left_out: Counter[str] = Counter()

    def add_group(self, group: Sequence[Rollout]) -> None:
        chats: list[list[ChatRow]] = []
        for rollout in group:
            if isinstance(run := self._read_run(rollout), str):
                self.left_out[run] += 1
                continue
            provenance = _provenance(rollout)
            chats.append(chat := list(chat_rows(run, provenance, self._max_screens, self._draft.image_name)))
            if rollout.score == 1 and self._is_new(rollout.judge, [(r.messages, r.images) for r in chat]):
                self._write("train", chat)
            pairs = grounding_pairs(run, provenance, self._draft.image_name)
            self._write("grounding", [pair for pair in pairs if self._is_new(pair.images, pair.messages[0])])
        if len({chat[0].provenance.score for chat in chats}) > 1:
            self._write("groups", advantage_rows(chats))

    def manifest(self) -> Manifest:
        rows, used = self._draft.rows, self._used.values()
        return Manifest(
            train=rows["train"],
            groups=rows["groups"],
            grounding=rows["grounding"],
            images=len(self._draft.images),
            runs=len(used),
            tasks=tuple(sorted({run.task_id for run in used})),
            judged_runs=sum(not run.verified for run in used),
            left_out=dict(self.left_out),
        )

    def _read_run(self, rollout: Rollout) -> Run | str:
        """Return the run, or else why it is left out."""
        if rollout.task_id not in self._tasks:
            return "of tasks that another split of this ledger may hold out"
        if rollout.status != "completed":
            return "in which the harness crashed or timed out"
        if rollout.judge is not None and not self._include_judged:
            return "scored by a judge (--judged includes them)"
        folder = self._state / rollout.path
        if was_cleaned(folder):
            return "whose frames `harvest clean` removed"
        run = read_run(folder) if folder.is_dir() else None
        if run is None or run.warnings or not run.instruction or len(run.steps) != rollout.steps:
            return "whose files are missing or damaged"
        if not run.steps or any(step.before is None or refusal_of(step.before) for step in run.steps):
            return "whose files are missing or damaged"
        return "that ran scripts, which no row shows" if _ran_scripts(folder) else run

    def _write(self, table: str, rows: Iterable[ExportRow]) -> None:
        self._draft.add(table, rows := list(rows))
        self._used |= {row.provenance.rollout: row.provenance for row in rows}

    def _is_new(self, *content: object) -> bool:
        """Whether this content has not been seen before. It is then remembered."""
        known = len(self._seen)
        self._seen.add(digest(ascii(content)))
        return len(self._seen) > known


def _ran_scripts(folder: Path) -> bool:
    lines = (folder / "traj.jsonl").read_bytes().splitlines()
    return any(b'"scripts"' in line and json.loads(line).get("scripts") for line in lines)


def _provenance(rollout: Rollout) -> Provenance:
    return Provenance(
        rollout=rollout.id,
        **rollout.model_dump(include=set(Provenance.model_fields)),
        verified=rollout.judge is None,
        scored_by="verifier" if rollout.judge is None else f"judge:{rollout.judge}",
    )
