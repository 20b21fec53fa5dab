"""Copies the steps of search runs and imported runs from their folders into the ledger, for SQL.

It is done in batches, between rounds and as a command ends, so that no episode waits for it.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gaft import Run, Step, read_run
from gaft.languages.idioms import essential_code
from harvest.models.keys import redact_credentials
from harvest.models.prompting import clipped
from harvest.progress import note
from harvest.records import digest, to_valid_utf8
from harvest.report.library import RunLibrary
from ledger.imports import RunImport
from ledger.reader import LedgerReader
from ledger.records import Record, Rollout
from ledger.steps import RunSteps, StepText, StoredStep, readable_without_steps, stored_text_ids
from ledger.writer import Ledger

MAX_TEXT_CHARS = 1000
BATCH_RECORDS = 2000
MANY_RUNS = 2000
"""So many take some seconds to read."""


def store_missing_steps(ledger: Ledger, state: Path) -> None:
    """Read the runs whose steps the ledger lacks, and store them."""
    if missing := readable_without_steps(ledger, state):
        if len(missing) >= MANY_RUNS:
            note(f"Reading the steps of {len(missing):,} runs from their folders.")
        store_steps(ledger, state, _read_runs(ledger, state, missing))


def store_steps(ledger: Ledger, state: Path, runs: Iterable[tuple[int, str, Run]]) -> None:
    """Store the steps of these runs, each given with its campaign and its id."""
    known, state = stored_text_ids(ledger), state.resolve()
    texts, lists = list[Record](), list[Record]()
    for campaign, name, run in runs:
        ids = [_text_id(step) for step in run.steps]
        for number, step in zip(ids, run.steps, strict=True):
            if number not in known:
                known.add(number)
                texts.append(_step_text(number, step))
        lists.append(_run_steps(campaign, name, run, ids, state))
        if len(texts) + len(lists) >= BATCH_RECORDS:
            ledger.add(*texts, *lists)
            texts, lists = [], []
    if lists:
        ledger.add(*texts, *lists)


def _read_runs(reader: LedgerReader, state: Path, ids: list[str]) -> Iterator[tuple[int, str, Run]]:
    if imported := reader.last(RunImport):
        library = RunLibrary(reader, state, imported)
        yield from ((imported.id, name, run) for name in ids if (run := library.run(name)))
    for rollout in reader.read(Rollout, id=ids):
        try:
            yield rollout.campaign, rollout.id, read_run(state / rollout.path)
        except OSError:  # no score rests on the steps, so this must not end a campaign
            continue


def _text_id(step: Step) -> int:
    texts = (step.source, _kind(step), step.text, step.url, step.error, step.feedback)
    return int(digest(*texts)[:15], 16)


def _kind(step: Step) -> str | None:
    return next((action.kind.value for action in (*step.inputs, *step.actions)), None)


def _step_text(number: int, step: Step) -> StepText:
    return StepText(
        id=number,
        action=_safe(essential_code(step) or step.code) or "",
        kind=_kind(step),
        words=_safe(step.text),
        url=_safe(step.url),
        error=_safe(step.error),
        feedback=_safe(step.feedback),
    )


def _run_steps(campaign: int, name: str, run: Run, ids: list[int], state: Path) -> RunSteps:
    frames = {frame for step in run.steps for frame in (step.before, step.after) if frame}
    parents = {parent: parent.resolve() for parent in {frame.parent for frame in frames}}
    folder = Path(os.path.commonpath(list(parents.values()) or [state]))
    names = {f: to_valid_utf8((parents[f.parent].relative_to(folder) / f.name).as_posix()) for f in frames}
    return RunSteps(
        campaign=campaign,
        rollout=name,
        instruction=_safe(run.instruction, max_chars=10 * MAX_TEXT_CHARS),
        folder=to_valid_utf8(os.path.relpath(folder, state)),
        steps=tuple(
            StoredStep(
                text=number,
                frame=names[step.before] if step.before else None,
                frame_after=names[step.after] if step.after else None,
            )
            for number, step in zip(ids, run.steps, strict=True)
        ),
    )


def _safe(text: str | None, max_chars: int = MAX_TEXT_CHARS) -> str | None:
    """Shorten a text and remove keys from it. A campaign's secrets were masked before the run was stored."""
    return clipped(redact_credentials(to_valid_utf8(text)), max_chars) if text else None
