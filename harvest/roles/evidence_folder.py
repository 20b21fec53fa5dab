"""Writes an Engineer's brief as a folder, for a coding agent that reads files."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from gaft import RunFacts
from gaft.evidence import pack_evidence
from harvest.roles.prompting import describe_elements
from harvest.roles.view import Brief, TaskEvidence
from ledger.history import Attempt
from ledger.records import Proposal


def write_evidence_folder(brief: Brief, folder: Path, *, link: bool) -> None:
    """Write the brief to `folder`. With `link`, frames are hard links, so the folder must be read-only."""
    (folder / "attempts").mkdir(parents=True)
    _write_json(folder / "plan.schema.json", Proposal.model_json_schema())
    _write_json(folder / "modes.json", [mode.model_dump(mode="json") for mode in brief.modes])
    _write_json(folder / "findings.json", [finding.model_dump(mode="json") for finding in brief.findings])
    attempts = TypeAdapter(Attempt)
    for attempt in brief.attempts:
        name = folder / "attempts" / str(attempt.plan.attempt)
        _write_json(name.with_suffix(".json"), attempts.dump_python(attempt, mode="json", exclude={"patch"}))
        if attempt.patch is not None:
            name.with_suffix(".diff").write_bytes(attempt.patch.diff.encode(errors="replace"))
    write_tasks(brief.view.tasks, folder / "tasks", link=link)


def write_tasks(tasks: Sequence[TaskEvidence], folder: Path, *, link: bool) -> None:
    """Write a folder for each task, with its runs."""
    for task in tasks:
        (task_folder := folder / task.card.id).mkdir(parents=True)
        _write_json(task_folder / "task.json", vars(task.card))
        (task_folder / "runs.txt").write_bytes(
            pack_evidence(task.runs, max_images=0).text.encode(errors="replace")
        )
        for rollout, facts in task.runs.items():
            _write_run(facts, task_folder / rollout, link)


def _write_run(facts: RunFacts, folder: Path, link: bool) -> None:
    folder.mkdir()
    run = facts.run
    steps = [
        {"step": s.step.number, "said": s.step.text, "did": s.step.source, "screen": s.effect}
        | {"refused": s.step.error}
        | ({"page": s.step.url, "feedback": s.step.feedback} if s.step.url else {})
        for s in facts.steps
    ]
    _write_json(
        folder / "run.json", {"score": run.score, "error": run.error, "answer": run.answer, "steps": steps}
    )
    frames = [step.before for step in run.steps[:1]] + [step.after for step in run.steps]
    for number, frame in enumerate(frames):
        if frame is not None and frame.is_file():
            if elements := describe_elements(frame):
                (folder / f"step_{number}.txt").write_bytes(elements.encode(errors="replace"))
            target = folder / f"step_{number}{frame.suffix}"
            try:
                (os.link if link else shutil.copyfile)(frame, target)
            except OSError:  # another file system
                shutil.copyfile(frame, target)


def _write_json(path: Path, content: object) -> None:
    path.write_bytes(json.dumps(content, indent=1, ensure_ascii=False).encode(errors="replace"))
