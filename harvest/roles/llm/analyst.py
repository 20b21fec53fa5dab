"""The model-driven Evidence Analyst."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import model_validator

from gaft import RunFacts, SignalKind
from gaft.categories import Outcome
from harvest.models.chat import REQUEST_REFUSED, Conversation
from harvest.roles.llm import ModelRole, RoleSchema, by_short_name
from harvest.roles.llm.trajectory_viewer import LOOK_LIMITS, InspectingReply, StepCitation, TrajectoryViewer
from harvest.roles.verifier import quote_is_in_runs, verification_error
from harvest.roles.view import SearchView, TaskEvidence
from ledger.records import Diagnosis, Explains

MAX_KEY_IMAGES = 12


class FindingReply(RoleSchema):
    """Why one run failed."""

    run: str
    also: list[str]
    step: int
    """The decisive step; 0 only if the run took none."""
    quotes: list[StepCitation]
    did: str
    machine: str
    outcome: Outcome
    mechanism: str
    signal: SignalKind | None
    counterfactual: str | None
    reference: str | None
    explains: Explains
    correction: str | None

    @model_validator(mode="before")
    @classmethod
    def _accept_earlier_form(cls, reply: object) -> object:
        """Accept a reply to the first release's prompt, which asked for neither of the last two fields."""
        if not isinstance(reply, dict):
            return reply
        explains = "unknown" if reply.get("outcome") == Outcome.unknown else "symptom"
        return {"explains": explains, "correction": None} | reply


class AnalystReply(InspectingReply):
    """The findings on one task, or a request for a look."""

    findings: list[FindingReply]
    """Together they cover each failed run. Empty while you ask for a look."""


class ModelAnalyst(ModelRole):
    """An Analyst that holds one conversation for each task, with one chance to correct false findings."""

    def analyse(self, view: SearchView, task: TaskEvidence) -> list[Diagnosis]:
        id_of = by_short_name("R", task.rollouts)
        renamed = replace(task, rollouts=tuple(id_of))
        viewer = TrajectoryViewer(renamed.runs)
        hints = {name: task.labels[rollout] for name, rollout in id_of.items() if rollout in task.labels}
        # A user's copy of the first release's prompt still lists `signals`.
        system = self._prompts.render(
            "analyst", card=view.harness_card, actions=view.actions, signals=SignalKind, **LOOK_LIMITS
        )
        conversation = Conversation.opening(
            system,
            self._prompts.render(
                "analyst_task",
                task=task.card,
                failed=list(renamed.failures),
                hints=hints,
                signals=sorted({signal.kind for facts in task.facts.runs for signal in facts.signals}),
                milestones=task.milestones,
            ),
            *viewer.overview(MAX_KEY_IMAGES),
            *viewer.first_screen_elements(),
            *viewer.sample_request(),
        )
        conversation, reply = viewer.ask_with_looks(self._model, conversation, AnalystReply)
        findings = _findings_by_run(reply, renamed.failures)

        def error_in(finding: FindingReply) -> str | None:
            return verification_error(_to_diagnosis(finding, view.harness, {}), view.harness, renamed)

        problems = [f"{run}: {why}" for run, finding in findings.items() if (why := error_in(finding))]
        problems += [
            f"{run} failed, and has no finding, nor the same actions as a run that has."
            for run in renamed.failures
            if run not in findings
        ]
        if problems:
            conversation = self._with_correction(conversation, reply, problems)
            try:
                reply = viewer.ask_with_looks(self._model, conversation, AnalystReply)[1]
            except REQUEST_REFUSED:
                if all(map(error_in, findings.values())):
                    raise
            for run, finding in _findings_by_run(reply, renamed.failures).items():
                if run not in findings or error_in(findings[run]):
                    findings[run] = finding
        return [_to_diagnosis(finding, view.harness, id_of) for finding in findings.values()]


def _findings_by_run(reply: AnalystReply, failures: Mapping[str, RunFacts]) -> dict[str, FindingReply]:
    """Return one finding for each run, copying a shared one to the runs that took the same actions."""

    def first_actions(run: str, steps: int) -> list[str] | None:
        return [step.step.code for step in failures[run].steps[:steps]] if run in failures else None

    shared = {
        run: _copy_to_run(finding, run, failures)
        for finding in reply.findings
        for run in finding.also
        if run in failures and first_actions(run, finding.step) == first_actions(finding.run, finding.step)
    }
    findings = shared | {finding.run: finding for finding in reply.findings}
    return dict(sorted(findings.items()))


def _copy_to_run(finding: FindingReply, run: str, failures: Mapping[str, RunFacts]) -> FindingReply:
    """Return the finding as one of `run`. Where that run's words were others, its action is quoted."""

    def moved(citation: StepCitation) -> StepCitation:
        copy = citation.model_copy(update={"run": run})
        if quote_is_in_runs(copy.to_quote({}), failures) or not 1 <= copy.step <= len(failures[run].steps):
            return copy
        is_true = quote_is_in_runs(citation.to_quote({}), failures)
        return (
            copy.model_copy(update={"text": failures[run].run.steps[copy.step - 1].source})
            if is_true
            else copy
        )

    quotes = [moved(each) if each.run == finding.run else each for each in finding.quotes]
    return finding.model_copy(update={"run": run, "quotes": quotes})


def _to_diagnosis(finding: FindingReply, harness: str, id_of: dict[str, str]) -> Diagnosis:
    return Diagnosis(
        **finding.model_dump(mode="json", exclude={"run", "also", "quotes", "reference"}),
        harness=harness,
        rollout=id_of.get(finding.run, finding.run),
        reference=id_of.get(finding.reference, finding.reference) if finding.reference else None,
        quotes=tuple(citation.to_quote(id_of) for citation in finding.quotes),
    )
