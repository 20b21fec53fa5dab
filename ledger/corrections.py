"""Reads people's corrections. ledger/views/06_corrections.sql applies them to findings and modes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import (
    ACCOUNT,
    Correction,
    CorrectionKind,
    Finding,
    OriginalFinding,
    SealOpening,
    Stop,
    SuiteOpening,
)

MIN_DISTINCTIVE_ID_CHARS = 6
"""A shorter id cannot be told from an ordinary word or number."""
_UUID_START = re.compile(r"[0-9a-f]{8}(?=-[0-9a-f]{4}-)")
_SENTENCES = {
    "reject": "Rejected finding {subject}.",
    "amend": "Amended finding {subject}.",
    "rename": 'Renamed mode {subject} to "{label}".',
    "merge": "Merged mode {subject} into {to_mode}.",
    "mute": "Muted mode {subject}, so that it gets no patch.",
    "broken": "Marked task {subject} as broken.",
    "note": "Left the Engineer a note.",
    "turn_down": "Turned down the patch of attempt {subject}.",
    "undo": "Undid correction {subject}.",
}


@dataclass(frozen=True)
class Corrections:
    """The corrections that have not been taken back. They hold for every campaign of the ledger."""

    standing: tuple[Correction, ...] = ()
    merged_into: Mapping[str, str] = field(default_factory=dict)
    """For each merged mode, the mode that it is now part of."""
    by_finding: Mapping[str, tuple[Correction, ...]] = field(default_factory=dict)
    """The rejections and amendments that cover each finding."""
    named_findings: Mapping[str, Finding] = field(default_factory=dict)
    """The findings that those name, in the Analyst's words."""

    def of(self, kind: CorrectionKind) -> tuple[Correction, ...]:
        return tuple(each for each in self.standing if each.kind == kind)

    def subjects(self, kind: CorrectionKind) -> frozenset[str]:
        """Return the ids that the corrections of a kind are about, such as those of the broken tasks."""
        return frozenset(each.subject for each in self.of(kind) if each.subject)

    @property
    def amended(self) -> frozenset[str]:
        return frozenset(
            name for name, found in self.by_finding.items() if any(each.kind == "amend" for each in found)
        )


def read_corrections(reader: LedgerReader) -> Corrections:
    if reader.last(Correction) is None:
        return Corrections()
    recorded = reader.read(Correction)
    undone = {each.subject for each in recorded if each.kind == "undo"}
    standing = {each.id: each for each in recorded if each.kind != "undo" and each.id not in undone}
    named = [each.subject or "" for each in standing.values() if each.kind in ("reject", "amend")]
    covered = reader.query("SELECT finding, list(correction) FROM standing.covered_findings GROUP BY finding")
    return Corrections(
        tuple(standing.values()),
        read_merges(reader),
        {finding: tuple(c for c in standing.values() if c.id in names) for finding, names in covered.rows},
        {each.id: each for each in reader.read(OriginalFinding, id=named)},
    )


def read_merges(reader: LedgerReader) -> dict[str, str]:
    """Return, for each merged mode, the mode that it is now part of."""
    if reader.last(Correction, kind="merge") is None:
        return {}
    return dict(reader.query("SELECT id, whole FROM standing.merges WHERE id != whole").rows)


def describe_correction(correction: Correction) -> str:
    return _SENTENCES[correction.kind].format_map(vars(correction))


def correction_details(correction: Correction) -> list[str]:
    """List the note or the reason, and what an amendment changed."""
    names = (*ACCOUNT, "counterfactual", "explains", "to_mode") if correction.kind == "amend" else ()
    changed = [f"{name.removeprefix('to_')}: {new}" for name in names if (new := getattr(correction, name))]
    return [*changed, *filter(None, [correction.text])]


def tasks_named(correction: Correction, task_ids: Iterable[str]) -> list[str]:
    """List the tasks that a correction's words name: by their id, or by the first part of a UUID."""
    words = correction.words.lower()

    def is_named(name: str) -> bool:
        forms = [name, *_UUID_START.findall(name)[:1]]
        return any(
            form in words and re.search(rf"(?<![\w-]){re.escape(form)}(?![\w-])", words) for form in forms
        )

    return sorted(n for n in task_ids if len(n) >= MIN_DISTINCTIVE_ID_CHARS and is_named(n.lower()))


class SealedCorrections(FrozenModel):
    """How people's corrections bear on a sealed result. Those that were taken back count too."""

    during_search: int
    """Made before the search stopped, so that they may have shaped the selected harness."""
    after_opening: int
    """Of those, the ones made when scores on some of the sealed tasks could already have been seen."""
    naming_sealed_tasks: int
    """Of those, the ones whose words name a sealed task."""
    since: int
    """Made after the search stopped."""
    notice: str
    """The same in sentences, to be shown wherever the result is."""


def read_sealed_corrections(reader: LedgerReader, campaign: int) -> SealedCorrections | None:
    """Count the corrections behind a campaign's sealed scores. None if there are none, or no such scores."""
    made = [each for each in reader.read(Correction) if each.kind != "undo"]
    if not made or not (own := reader.read(SealOpening, campaign=campaign)):
        return None
    sealed, stop = {task for each in own for task in each.tasks}, reader.last(Stop, campaign=campaign)
    openings = [*reader.read(SealOpening), *reader.read(SuiteOpening)]
    opened = min(each.recorded_at for each in (*own, *(o for o in openings if sealed.intersection(o.tasks))))
    during = [each for each in made if stop is None or each.recorded_at < stop.recorded_at]
    informed = sum(each.recorded_at > opened for each in during)
    naming = sum(bool(tasks_named(each, sealed)) or each.subject in sealed for each in during)
    since = len(made) - len(during)
    sentences = [
        (len(during), "People made {0} correction{1} before the search stopped, and may have steered it."),
        (informed, "Of those, {0} came after the seal had been opened, so the gain may be too high."),
        (naming, "Of those, {0} named a sealed task, so the gain may be too high."),
        (since, "No score reflects the {0} correction{1} that people have made since the search stopped."),
    ]
    return SealedCorrections(
        during_search=len(during),
        after_opening=informed,
        naming_sealed_tasks=naming,
        since=since,
        notice=" ".join(sentence.format(count, "s" * (count > 1)) for count, sentence in sentences if count),
    )
