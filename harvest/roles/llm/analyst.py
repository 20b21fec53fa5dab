"""The model-driven Evidence Analyst: one conversation for each task."""

from collections.abc import Mapping
from dataclasses import replace

from gaft import RunFacts, SignalKind
from gaft.categories import Outcome
from harvest.models.chat import REQUEST_REFUSED, Conversation, StrictSchema
from harvest.roles.llm.base import ModelRole
from harvest.roles.llm.trajectory_viewer import (
    MAX_LOOKS,
    MAX_VIEWS,
    InspectingReply,
    StepCitation,
    TrajectoryViewer,
)
from harvest.roles.verifier import verification_error
from harvest.roles.view import SearchView, TaskEvidence
from ledger.records import Diagnosis

IMAGES = 12


class FindingReply(StrictSchema):
    run: str
    also: list[str]
    """Other failed runs that took the same actions up to and including the decisive step."""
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
    """A run with a higher score that shows the better way."""


class AnalystReply(InspectingReply):
    findings: list[FindingReply]
    """Together they cover each failed run. Empty while you ask for a look."""


class ModelAnalyst(ModelRole):
    def analyse(self, view: SearchView, task: TaskEvidence) -> list[Diagnosis]:
        ids = {f"R{number}": rollout for number, rollout in enumerate(task.rollouts, start=1)}
        named = replace(task, rollouts=tuple(ids))
        exhibit = TrajectoryViewer(named.runs)
        hints = {name: task.labels[rollout] for name, rollout in ids.items() if rollout in task.labels}
        talk = Conversation.opening(
            self._prompts.render(
                "analyst",
                card=view.harness_card,
                actions=view.actions,
                signals=SignalKind,
                looks=MAX_LOOKS,
                views=MAX_VIEWS,
            ),
            self._prompts.render("analyst_task", task=task.card, failed=list(named.failures), hints=hints),
            *exhibit.overview(IMAGES),
            *exhibit.first_elements(),
        )
        talk, reply = exhibit.answer(self._model, talk, AnalystReply)
        accounts = _by_run(reply, named.failures)

        def objection(account: FindingReply) -> str | None:
            return verification_error(_diagnosis(account, view.harness, {}), view.harness, named)

        problems = [f"{run}: {why}" for run, account in accounts.items() if (why := objection(account))]
        problems += [
            f"{run} failed, and has no finding, nor the same actions as a run that has."
            for run in named.failures
            if run not in accounts
        ]
        if problems:
            talk = talk.continued(reply, self._correction(problems))
            try:
                reply = exhibit.answer(self._model, talk, AnalystReply)[1]
            except REQUEST_REFUSED:
                if all(map(objection, accounts.values())):
                    raise
            for run, account in _by_run(reply, named.failures).items():
                if run not in accounts or objection(accounts[run]):
                    accounts[run] = account
        return [_diagnosis(account, view.harness, ids) for account in accounts.values()]


def _by_run(reply: AnalystReply, failures: Mapping[str, RunFacts]) -> dict[str, FindingReply]:
    """A run counts once, however often it is explained. A shared account is verified for each run."""

    def actions(run: str, steps: int) -> list[str] | None:
        return [step.step.code for step in failures[run].steps[:steps]] if run in failures else None

    shared = {
        run: _retold(account, run)
        for account in reply.findings
        for run in account.also
        if run in failures and actions(run, account.step) == actions(account.run, account.step)
    }
    accounts = shared | {account.run: account for account in reply.findings}
    return dict(sorted(accounts.items()))


def _retold(account: FindingReply, run: str) -> FindingReply:
    quotes = [q.model_copy(update={"run": run}) if q.run == account.run else q for q in account.quotes]
    return account.model_copy(update={"run": run, "quotes": quotes})


def _diagnosis(account: FindingReply, harness: str, ids: dict[str, str]) -> Diagnosis:
    return Diagnosis(
        **account.model_dump(mode="json", exclude={"run", "also", "quotes", "reference"}),
        harness=harness,
        rollout=ids.get(account.run, account.run),
        reference=ids.get(account.reference, account.reference) if account.reference else None,
        quotes=tuple(citation.quote(ids) for citation in account.quotes),
    )
