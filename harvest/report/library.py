"""The runs that a page may show, and the only way to their files. No held-out run is among them."""

import json
import threading
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from gaft import Ending, Run, RunFacts, RunStatus, analyse_all, find_runs, read_run
from gaft.endings import find_ending, settle_ending
from gaft.languages.normal_form import normalise_run
from gaft.pixels import Size, frame_size
from gaft.readers.osworld import LOG
from gaft.readers.screenshots import cache_folder
from harvest.rollout.store import FACTS
from ledger import listing
from ledger.imports import ImportedRun, RunImport
from ledger.listing import ListedRun
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Finding, Mode

ENDINGS = {
    Ending.crashed: "It crashed",
    Ending.no_steps: "It took no step",
    Ending.done: "It declared DONE",
    Ending.fail: "It declared FAIL",
    Ending.environment: "The environment ended it",
    Ending.step_limit: "It ran out of steps",
    Ending.other: "It stopped without DONE or FAIL",
}
RUNS_IN_MEMORY = 512
# A JPEG states its size after its thumbnail and colour profile.
HEADER_BYTES = 2**17


@dataclass(frozen=True)
class HarnessName:
    """What a page calls a harness or an arm. `base` is the one that it patches, or is compared with."""

    name: str
    base: str | None = None


class RunLibrary:
    """The last campaign's runs of search tasks, or else the last imported runs.

    It reads the ledger once, when it is made, and a run's files only when asked. Threads may share it.
    """

    def __init__(
        self,
        reader: LedgerReader,
        state: Path,
        imported: RunImport | None = None,
        facts: Mapping[str, RunFacts] | None = None,
    ) -> None:
        subject = imported or reader.last(CampaignRecord) or reader.last(RunImport)
        assert subject is not None
        self._state, self._known = state, facts or {}
        self._imported: dict[str, ImportedRun] = {}
        self.is_imported = isinstance(subject, RunImport)
        if isinstance(subject, RunImport):
            rows = listing.list_imported_runs(reader, subject.id)
            self._imported = {run.id: run for run in reader.read(ImportedRun, campaign=subject.id)}
            self.harnesses = {arm.name: HarnessName(arm.name, arm.baseline) for arm in subject.arms}
        else:
            rows = listing.list_search_rollouts(reader, subject.id)
            patched = listing.list_patched_harnesses(reader, subject.id)
            self.harnesses = {name: HarnessName(f"Attempt {n}", base) for name, (n, base) in patched.items()}
            self.harnesses[subject.seed] = HarnessName("Seed harness")
        self.listed = {row.id: row for row in rows}
        self.stamp = f"{zlib.crc32(str(subject.recorded_at).encode()):x}"
        """Tells this campaign's pictures from another's in a browser's cache."""
        self.modes = reader.read(Mode, campaign=subject.id)
        self.findings: dict[str, list[Finding]] = defaultdict(list)
        """Those that the verifier kept, by run."""
        for finding in reader.read(Finding, campaign=subject.id):
            if finding.dropped is None and finding.rollout in self.listed:
                self.findings[finding.rollout].append(finding)
        self._read_once, self._reading = lru_cache(RUNS_IN_MEMORY)(self._read), threading.Lock()
        self.facts = lru_cache(RUNS_IN_MEMORY)(lambda run_id: self.analyse([run_id]).get(run_id))
        """Compares a run's frames, which takes about a second for 30 at 1080p unless they are cached."""
        self._runs_in = lru_cache(8)(_find_runs)

    def run(self, run_id: str) -> Run | None:
        """Read a run. Return None if it may not be shown, or its files are gone."""
        with self._reading:  # several requests for one run come at once
            return self._read_once(run_id)

    def analyse(self, run_ids: Sequence[str]) -> dict[str, RunFacts]:
        """Return the facts of those of the runs that can be read, using every core."""
        runs = {name: run for name in run_ids if name not in self._known and (run := self.run(name))}
        cache = cache_folder() / "facts" if self.is_imported else self._state / FACTS
        found = dict(zip(runs, analyse_all(runs.values(), cache=cache), strict=True))
        return found | {name: self._known[name] for name in run_ids if name in self._known}

    def is_analysed(self, run_id: str) -> bool:
        """Whether its facts were given, so that they cost nothing."""
        return run_id in self._known

    def instruction(self, run_id: str) -> str | None:
        """Return what the agent was told, without reading the run."""
        if run_id in self._imported:
            return self._imported[run_id].instruction
        with suppress(KeyError, OSError):
            path = self._state / self.listed[run_id].path / "instruction.txt"
            return path.read_text("utf-8", "replace").strip() or None
        return None

    def words(self, run_id: str) -> str:
        """Return all that the agent said and did, and what was found about it, to search in."""
        texts = [text for f in self.findings.get(run_id, ()) for text in (f.did, f.machine, f.mechanism)]
        if self.is_imported:
            run = self.run(run_id)
            texts += [text for step in (run.steps if run else ()) for text in (step.text, step.source)]
        else:  # the log alone, which is far quicker than the run
            with suppress(OSError, ValueError):
                rows = map(
                    json.loads, (self._state / self.listed[run_id].path / LOG).read_bytes().splitlines()
                )
                texts += [str(row.get(key, "")) for row in rows for key in ("response", "action")]
        return "\n".join(texts)

    @cached_property
    def usual_size(self) -> Size:
        """The size of one run's screen, by which a served page leaves room for pictures not yet loaded."""
        run = self.run(next((row.id for row in self.listed.values() if row.steps), ""))
        return next(filter(None, map(read_size, frames_of(run) if run else ())), Size(1920, 1080))

    def _read(self, run_id: str) -> Run | None:
        if (row := self.listed.get(run_id)) is None:
            return None
        if run_id in self._known:
            return self._known[run_id].run
        run = self._read_imported(self._imported[run_id]) if self.is_imported else self._read_rollout(row)
        return run and normalise_run(run)

    def _read_rollout(self, row: ListedRun) -> Run | None:
        try:
            run = settle_ending(read_run(self._state / row.path))
        except FileNotFoundError:  # as when only the ledger was copied
            return None
        if row.judged:  # its folder holds no score
            run = replace(run, score=row.score, status=RunStatus.scored)
        rightly_gave_up = row.score == 1 and find_ending(run) is Ending.fail
        return replace(run, max_steps=row.max_steps, feasible=False if rightly_gave_up else run.feasible)

    def _read_imported(self, run: ImportedRun) -> Run | None:
        rereads = self._runs_in((self._state.resolve() / run.path).resolve(), run.max_steps)
        one_task = len({reread.task_id for reread in rereads}) == 1
        for reread in reversed(rereads):
            same_task = one_task or run.task_id in (reread.task_id, f"{reread.domain}/{reread.task_id}")
            # A runner that resumed has put another attempt there, whose pictures would mislead.
            same_attempt = (reread.episode, len(reread.steps)) == (run.episode, run.steps)
            if same_task and same_attempt and reread.score in (run.score, None):
                known = replace(reread, instruction=run.instruction, feasible=run.feasible)
                return replace(known, score=run.score, status=RunStatus(run.status))
        return None


def frames_of(run: Run) -> list[Path]:
    """List a run's frames in order, each once."""
    return list(dict.fromkeys(path for step in run.steps for path in (step.before, step.after) if path))


def read_size(frame: Path) -> Size | None:
    """Return the size that a frame's header states, or None if it is no image."""
    with suppress(OSError):
        if frame.is_file():
            with frame.open("rb") as file:
                return frame_size(file.read(HEADER_BYTES))
    return None


def _find_runs(path: Path, max_steps: int | None) -> Sequence[Run]:
    return find_runs(path, max_steps=max_steps).runs if path.exists() else ()
