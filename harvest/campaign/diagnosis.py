"""Has the Analyst diagnose failed runs, verifies its findings, and has the Clusterer group them."""

from collections import defaultdict
from collections.abc import Sequence

from gaft.categories import Category
from harvest.campaign.frozen_config import same_split
from harvest.campaign.repeated_runs import RepeatedRuns
from harvest.errors import ModelError
from harvest.progress import note
from harvest.records import digest
from harvest.roles import Analyst, Clusterer
from harvest.roles.clusterer import build_modes
from harvest.roles.parallel import parallel_map_with_refusals
from harvest.roles.verifier import category_of, verify
from harvest.roles.view import SearchView, TaskEvidence
from ledger.corrections import read_corrections
from ledger.diagnosed import DiagnosedRun
from ledger.reader import LedgerReader
from ledger.records import (
    Analysis,
    CampaignRecord,
    Diagnosis,
    Finding,
    Grouping,
    Mode,
    NotAnalysed,
    OriginalMode,
    Record,
)
from ledger.writer import Ledger


def analyse_failures(
    analyst: Analyst, view: SearchView, ledger: Ledger, campaign: int, round: int, model: str | None = None
) -> None:
    """Record the Analyst's findings on each task with a failure. A resume analyses no task twice.

    Given the name of the `model` that plays the Analyst, it is shown no failed run that it has explained.
    """
    analysed = {analysis.task_id for analysis in ledger.read(Analysis, campaign=campaign, round=round)}
    waiting = [task for task in view.tasks if task.failures and task.card.id not in analysed]
    recorders = {
        task.card.id: _Recorder(ledger, campaign, round, view.harness, task, model) for task in waiting
    }
    questions = [each.question for each in recorders.values() if each.question]
    if unchanged := [each for each in recorders.values() if each.question is None]:
        ledger.add(*(record for each in unchanged for record in each.records(())))
        note(f"  Findings carry over for {len(unchanged)} of {len(waiting)} tasks, whose runs are unchanged.")
    answers = parallel_map_with_refusals(
        analyst, lambda task: analyst.analyse(view, task), questions, require_answer=not analysed
    )
    for task, diagnoses in answers:
        recorder = recorders[task.card.id]
        if isinstance(diagnoses, ModelError):
            omitted = NotAnalysed(campaign=campaign, round=round, task_id=task.card.id, reason=str(diagnoses))
            ledger.add(omitted, *recorder.records(()))
            note(f"  {task.card.id} was not analysed: {diagnoses}")
        else:
            ledger.add(*recorder.records(diagnoses))


class _Recorder:
    """Turns the Analyst's answer on one task into records."""

    def __init__(
        self,
        reader: LedgerReader,
        campaign: int,
        round: int,
        harness: str,
        task: TaskEvidence,
        model: str | None,
    ) -> None:
        self._campaign, self._round, self._harness, self._task = campaign, round, harness, task
        self._model = model or ""
        self._repeated = RepeatedRuns(reader, campaign, model, harness, task) if model else None
        self.question = self._repeated.to_analyse() if self._repeated else task
        """What the Analyst must be shown, if anything."""

    def records(self, diagnoses: Sequence[Diagnosis]) -> list[Record]:
        task, repeated = self._task, self._repeated
        done = Analysis(campaign=self._campaign, round=self._round, task_id=task.card.id)
        carried = repeated.carried if repeated else {}
        new = [diagnosis for diagnosis in diagnoses if diagnosis.rollout not in carried]
        findings = [self._verified(diagnosis, number) for number, diagnosis in enumerate(new)]
        if repeated is None:
            return [*findings, done]
        copies = [(finding, copy) for finding in findings for copy in repeated.copies_of(finding)]
        copies += carried.values()
        findings += [self._verified(copy, number) for number, (_, copy) in enumerate(copies, len(new))]
        origins = {copy.rollout: finding.id for finding, copy in copies}
        place = done.model_dump(exclude={"recorded_at"})
        runs = [
            DiagnosedRun(
                **place,
                analyst=self._model,
                rollout=rollout,
                content=content,
                carried_from=origins.get(rollout),
            )
            for rollout, content in repeated.contents.items()
        ]
        return [*findings, *runs, done]

    def _verified(self, diagnosis: Diagnosis, number: int) -> Finding:
        task = self._task
        diagnosis, objection = verify(diagnosis, self._harness, task)
        return Finding(
            **diagnosis.model_dump(),
            id=digest(self._campaign, self._round, task.card.id, number)[:12],
            campaign=self._campaign,
            round=self._round,
            domain=task.card.domain,
            task_id=task.card.id,
            category=Category.unknown if objection else category_of(diagnosis, task),
            dropped=objection,
        )


def verified_findings(reader: LedgerReader, campaign: int, round: int) -> tuple[Finding, ...]:
    """Read a round's findings that passed the verifier, in a fixed order."""
    findings = [f for f in reader.read(Finding, campaign=campaign, round=round) if f.dropped is None]
    return tuple(sorted(findings, key=lambda finding: (finding.domain, finding.task_id, finding.rollout)))


def find_modes(clusterer: Clusterer, reader: LedgerReader, campaign: int, round: int) -> Sequence[Mode]:
    """Have the Clusterer group a round's findings, showing it the modes of earlier rounds."""
    findings = verified_findings(reader, campaign, round)
    # Under another split, a mode may describe this campaign's validation or test tasks.
    ours = reader.last(CampaignRecord, id=campaign)
    alike = [other.id for other in reader.read(CampaignRecord) if ours and same_split(ours, other)]
    recorded = reader.read(OriginalMode, campaign=[campaign, *alike])
    earlier = latest_modes(recorded, campaign)
    shown = latest_modes(reader.read(Mode, campaign=[campaign, *alike]), campaign)
    runs = reader.read(DiagnosedRun, campaign=campaign, round=round)
    origins = {run.rollout: run.carried_from for run in runs if run.carried_from}
    alike_findings = defaultdict(list)
    for finding in findings:
        alike_findings[origins.get(finding.rollout, finding.id)].append(finding)
    mode_of = {name: mode.id for mode in recorded for name in mode.findings}
    amended = read_corrections(reader).amended
    for origin, copies in alike_findings.items():
        if copies[0].id in amended:  # so that the Clusterer reads the new words
            mode_of.pop(origin, None)
    groups = _cluster_new(clusterer, alike_findings, mode_of, earlier, shown)
    return build_modes(in_original_words(groups, earlier, shown), findings, earlier, campaign, round)


def latest_modes(modes: Sequence[Mode], campaign: int) -> list[Mode]:
    """Return the last record of each mode. One of another campaign keeps only its description."""
    return [
        mode if mode.campaign == campaign else mode.model_copy(update={"tasks": (), "findings": ()})
        for mode in {mode.id: mode for mode in modes}.values()
    ]


def in_original_words(
    groups: Sequence[Grouping], originals: Sequence[Mode], shown: Sequence[Mode]
) -> list[Grouping]:
    """Take out the words that the Clusterer copied from corrected modes, so that undoing still works."""
    before, after = ({mode.id: mode for mode in modes} for modes in (originals, shown))
    restored = []
    for group in groups:
        names = ("label", "mechanism", "membership_test") if group.id in before.keys() & after else ()
        copied = [name for name in names if getattr(group, name) == getattr(after[group.id], name)]
        restored.append(group.model_copy(update={name: getattr(before[group.id], name) for name in copied}))
    return restored


def _cluster_new(
    clusterer: Clusterer,
    copies: dict[str, list[Finding]],
    mode_of: dict[str, str],
    earlier: Sequence[Mode],
    shown: Sequence[Mode],
) -> list[Grouping]:
    """Group findings, given by the one that they copy. A copy stays in its original's mode, or follows it."""
    kept, followers = defaultdict[str, list[str]](list), {}
    for origin, findings in copies.items():
        if origin in mode_of:
            kept[mode_of[origin]] += [finding.id for finding in findings]
        else:
            followers[findings[0].id] = [finding.id for finding in findings]
    new = [findings[0] for findings in copies.values() if findings[0].id in followers]
    unchanged = [mode.model_copy(update={"findings": ()}) for mode in earlier if mode.id in kept]
    groups = []
    for group in (*(clusterer.cluster(new, shown) if new or not kept else ()), *unchanged):
        members = [name for first in group.findings for name in followers.get(first, ())]
        groups.append(group.model_copy(update={"findings": (*members, *kept.pop(group.id, ()))}))
    return groups
