"""An Engineer's brief as a folder, for an agent that reads files."""

import json
import os
import shutil
from pathlib import Path

from pydantic import TypeAdapter

from gaft import RunFacts
from gaft.evidence import pack_evidence
from harvest.roles.elements import reported_with
from harvest.roles.view import Brief
from ledger.history import Attempt
from ledger.records import Proposal


def write_evidence_folder(brief: Brief, folder: Path, *, link: bool) -> None:
    """With `link`, frames are hard links to the stored ones, so the reader must be unable to write."""
    (folder / "attempts").mkdir(parents=True)
    _write(folder / "plan.schema.json", Proposal.model_json_schema())
    _write(folder / "modes.json", [mode.model_dump(mode="json") for mode in brief.modes])
    _write(folder / "findings.json", [finding.model_dump(mode="json") for finding in brief.findings])
    attempts = TypeAdapter(Attempt)
    for attempt in brief.attempts:
        name = folder / "attempts" / str(attempt.plan.attempt)
        _write(name.with_suffix(".json"), attempts.dump_python(attempt, mode="json", exclude={"patch"}))
        if attempt.patch is not None:
            name.with_suffix(".diff").write_bytes(attempt.patch.diff.encode(errors="replace"))
    for task in brief.view.tasks:
        (place := folder / "tasks" / task.card.id).mkdir(parents=True)
        _write(place / "task.json", vars(task.card))
        (place / "runs.txt").write_bytes(pack_evidence(task.runs, max_images=0).text.encode(errors="replace"))
        for rollout, facts in task.runs.items():
            _write_run(facts, place / rollout, link)


def _write_run(facts: RunFacts, folder: Path, link: bool) -> None:
    folder.mkdir()
    run = facts.run
    steps = [
        {"step": s.step.number, "said": s.step.text, "did": s.step.source, "screen": s.effect}
        | {"refused": s.step.error}
        | ({"page": s.step.url, "feedback": s.step.feedback} if s.step.url else {})
        for s in facts.steps
    ]
    _write(
        folder / "run.json", {"score": run.score, "error": run.error, "answer": run.answer, "steps": steps}
    )
    frames = [step.before for step in run.steps[:1]] + [step.after for step in run.steps]
    for number, frame in enumerate(frames):
        if frame is not None and frame.is_file():
            if report := reported_with(frame):
                (folder / f"step_{number}.txt").write_bytes(report.encode(errors="replace"))
            target = folder / f"step_{number}{frame.suffix}"
            try:
                (os.link if link else shutil.copyfile)(frame, target)
            except OSError:  # another file system
                shutil.copyfile(frame, target)


def _write(path: Path, content: object) -> None:
    path.write_bytes(json.dumps(content, indent=1, ensure_ascii=False).encode(errors="replace"))
