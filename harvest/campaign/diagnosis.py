"""Has the Analyst diagnose failed runs, verifies its findings, and has the Clusterer group them."""

from collections.abc import Sequence

from gaft.categories import Category
from harvest.campaign.frozen_config import same_split
from harvest.errors import ModelError
from harvest.progress import note
from harvest.records import digest
from harvest.roles import Analyst, Clusterer
from harvest.roles.clusterer import build_modes
from harvest.roles.parallel import parallel_map_with_refusals
from harvest.roles.verifier import category_of, verification_error
from harvest.roles.view import SearchView
from ledger.reader import LedgerReader
from ledger.records import Analysis, CampaignRecord, Finding, Mode, NotAnalysed
from ledger.writer import Ledger


def analyse_failures(analyst: Analyst, view: SearchView, ledger: Ledger, campaign: int, round: int) -> None:
    """Record the Analyst's findings on each task with a failure. A resume analyses no task twice."""
    analysed = {analysis.task_id for analysis in ledger.read(Analysis, campaign=campaign, round=round)}
    waiting = [task for task in view.tasks if task.failures and task.card.id not in analysed]
    answers = parallel_map_with_refusals(
        analyst, lambda task: analyst.analyse(view, task), waiting, require_answer=not analysed
    )
    for task, diagnoses in answers:
        done = Analysis(campaign=campaign, round=round, task_id=task.card.id)
        if isinstance(diagnoses, ModelError):
            ledger.add(NotAnalysed(**done.model_dump(), reason=str(diagnoses)), done)
            note(f"  {task.card.id} was not analysed: {diagnoses}")
            continue
        findings = []
        for number, diagnosis in enumerate(diagnoses):
            objection = verification_error(diagnosis, view.harness, task)
            findings.append(
                Finding(
                    **diagnosis.model_dump(),
                    id=digest(campaign, round, task.card.id, number)[:12],
                    campaign=campaign,
                    round=round,
                    domain=task.card.domain,
                    task_id=task.card.id,
                    category=Category.unknown if objection else category_of(diagnosis, task),
                    dropped=objection,
                )
            )
        ledger.add(*findings, done)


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
    earlier = [
        mode if mode.campaign == campaign else mode.model_copy(update={"tasks": (), "findings": ()})
        for mode in {mode.id: mode for mode in reader.read(Mode, campaign=[campaign, *alike])}.values()
    ]
    return build_modes(clusterer.cluster(findings, earlier), findings, earlier, campaign, round)
