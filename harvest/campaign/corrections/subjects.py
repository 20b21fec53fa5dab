"""Finds the finding, mode, task, attempt or correction that a person names."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from harvest.config import FILE_NAME, Config, read_config
from harvest.errors import InputError
from harvest.validation import closest_match
from ledger.corrections import read_corrections
from ledger.imports import HARNESS, ROUND, ImportedRun, RunImport
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Correction, Finding, Mode, Patch, Rollout
from splits import OpenSplit, read_split

MIN_PREFIX_CHARS = 4
_LIST_FINDINGS = '`harvest sql "SELECT id, round, task_id, mechanism FROM findings"` lists them.'


class Subjects:
    """What can be corrected in a folder. It never reads the sealed tasks, so no answer tells of them."""

    def __init__(self, reader: LedgerReader, folder: Path) -> None:
        if (last := reader.last(CampaignRecord) or reader.last(RunImport)) is None:
            raise InputError(f"{folder} holds no campaign or diagnosis to correct. Pass its folder to -C.")
        self.reader, self.campaign, self._folder = reader, last.id, folder
        self.corrections = read_corrections(reader)
        has_config = isinstance(last, CampaignRecord) and (folder / FILE_NAME).exists()
        self.config: Config | None = read_config(folder) if has_config else None

    @property
    def validation(self) -> set[str]:
        if self._split:
            return {task for _, task in self._split.validation}
        return {run.task_id for run in self.reader.read(Rollout, split="validation")}

    def resolve(self, asked: Correction) -> Correction:
        """Return the correction with whole ids. Raises InputError if it names what cannot be corrected."""
        name, found = asked.subject or "", dict[str, str]()
        match asked.kind:
            case "note" if name:
                raise InputError("A note has no subject. Give its words as the text.")
            case "reject":
                found["subject"] = self._finding(name).id
            case "amend":
                found = self._amendment(asked)
            case "mute":
                found["subject"] = self._mode(name)
            case "rename":
                found["subject"] = self._renamed(name, asked.label or "")
            case "merge":
                found = self._merge(name, asked.to_mode or "")
            case "broken":
                found["subject"] = self._search_task(name)
            case "turn_down":
                found["subject"] = self._attempt(name)
            case "undo":
                found["subject"] = self._correction(name)
        return asked.model_copy(update=found)

    @cached_property
    def _split(self) -> OpenSplit | None:
        return read_split(self._folder / self.config.tasks.split) if self.config else None

    @cached_property
    def _modes(self) -> list[Mode]:
        return self.reader.read(Mode)

    def _finding(self, name: str) -> Finding:
        findings = {finding.id: finding for finding in self.reader.read(Finding)}
        return findings[_by_prefix(name, findings, "finding", _LIST_FINDINGS)]

    def _amendment(self, asked: Correction) -> dict[str, str]:
        finding = self._finding(asked.subject or "")
        if finding.dropped:
            raise InputError(
                f"Finding {finding.id} is no evidence, so amending it would change nothing: "
                f"{finding.dropped} If a correction dropped it, undo that first."
            )
        found = {"subject": finding.id}
        if asked.mechanism and not asked.explains and finding.explains == "unknown":
            found["explains"] = "cause"
        if asked.to_mode:
            found["to_mode"] = self._mode(asked.to_mode)
            round = ROUND if finding.harness == HARNESS else finding.round
            there = [m.id for m in self._modes if (m.campaign, m.round) == (finding.campaign, round)]
            if found["to_mode"] not in there:
                raise InputError(
                    f"{found['to_mode']} was no mode in the round of this finding. Amend a later finding, "
                    f"or give one of: {', '.join(there) or 'none'}."
                )
        return found

    def _mode(self, name: str) -> str:
        """Return the id of the mode with this id or label."""
        labels = {mode.id: mode.label for mode in self._modes}
        if name in labels:
            return name
        if whole := self.corrections.merged_into.get(name):
            raise InputError(f"{name} has been merged into {whole}. Name that mode, or undo the merge.")
        called = [mode for mode, label in labels.items() if label.casefold() == name.casefold()]
        if len(called) == 1:
            return called[0]
        if called:
            raise InputError(f"Several modes are called {name!r}. Give one of the ids {', '.join(called)}.")
        raise InputError(f"There is no mode {name!r}.{_suggest(name, labels)} `harvest modes` lists them.")

    def _renamed(self, name: str, label: str) -> str:
        mode = self._mode(name)
        labels = {each.id: each.label for each in self._modes if each.campaign == self.campaign}
        for other, taken in labels.items():
            if other != mode and taken.casefold() == label.casefold():
                raise InputError(f"{other} already has that label. Choose another, or merge the two modes.")
        return mode

    def _merge(self, name: str, into: str) -> dict[str, str]:
        whole = self._mode(into)
        part = name if self.corrections.merged_into.get(name) == whole else self._mode(name)
        if part == whole:
            raise InputError(f"{part} cannot be merged into itself. Name two different modes.")
        return {"subject": part, "to_mode": whole}

    def _search_task(self, name: str) -> str:
        if self._split:
            tasks = {task for _, task in self._split.search}
        else:
            tasks = {run.task_id for run in self.reader.read(ImportedRun, campaign=self.campaign)}
            tasks |= {run.task_id for run in self.reader.read(Rollout, split="search")}
        if name in tasks:
            return name
        # One message for a validation task, a sealed task and a misspelling, so that it reveals none.
        rule = " Only those are evidence; to change the other splits, repair the task or split again."
        what = f"search task {name!r}." if self.config else f"task {name!r}."
        raise InputError(
            f"There is no {what}{_suggest(name, tasks)}{rule if self.config else ''} "
            '`harvest sql "SELECT DISTINCT task_id FROM findings"` lists those that failed.'
        )

    def _attempt(self, name: str) -> str:
        if not self.reader.count(Patch, attempt=name):
            raise InputError(f"There is no attempt {name!r} with a patch. `harvest status` lists them.")
        return name

    def _correction(self, name: str) -> str:
        made = {each.id: each for each in self.reader.read(Correction)}
        found = made[_by_prefix(name, made, "correction", "`harvest correct list` lists them.")]
        if found.kind == "undo":
            raise InputError(f"{found.id} is itself an undo. Make correction {found.subject} again instead.")
        if found not in self.corrections.standing:
            raise InputError(f"Correction {found.id} has already been undone, so there is nothing to do.")
        return found.id


def _by_prefix(name: str, ids: Collection[str], noun: str, advice: str) -> str:
    """Return the one id that is `name`, or begins with it."""
    if name in ids:
        return name
    found = [each for each in ids if len(name) >= MIN_PREFIX_CHARS and each.startswith(name.lower())]
    if len(found) > 1:
        raise InputError(f"Several {noun}s begin with {name}. Give the whole id. {advice}")
    if not found:
        raise InputError(f"There is no {noun} {name!r}. {advice}")
    return found[0]


def _suggest(name: str, known: Collection[str]) -> str:
    close = closest_match(name, sorted(known))
    return f" Did you mean {close}?" if close else ""
