"""Copies a finding to each run that did the same, so that a model is paid once to explain them all."""

from collections.abc import Mapping
from dataclasses import replace

from gaft import RunFacts, analyse_task
from harvest.records import digest
from harvest.roles.verifier import verification_error
from harvest.roles.view import TaskEvidence
from harvest.rollout.replay.difference import IMAGE_FILE
from ledger.diagnosed import DiagnosedRun
from ledger.reader import LedgerReader
from ledger.records import Diagnosis, Finding, OriginalFinding


def run_digest(facts: RunFacts) -> str:
    """Return a digest of what the agent asked its model, said and did in a run, and how that went."""
    run = facts.run
    steps = [
        (s.step.text, s.step.source, s.step.url, s.step.error, s.step.feedback, s.effect) for s in facts.steps
    ]
    # A finding may blame what the model was sent, which a patch can mend without changing an action.
    sent = [IMAGE_FILE.sub("", exchange.request) for step in run.steps for exchange in step.exchanges]
    return digest(run.task_id, run.instruction, run.score, run.error, steps, sent)


class RepeatedRuns:
    """Sorts one task's failed runs into those that an earlier round explained, and new ones."""

    def __init__(
        self, reader: LedgerReader, campaign: int, analyst: str, harness: str, task: TaskEvidence
    ) -> None:
        self._task, self._harness = task, harness
        self.contents = {rollout: run_digest(facts) for rollout, facts in task.runs.items()}
        self._first_with = {content: rollout for rollout, content in reversed(self.contents.items())}
        seen = reader.read(DiagnosedRun, campaign=campaign, task_id=task.card.id, analyst=analyst)
        earlier = {(run.round, run.rollout): run.content for run in seen}
        # A copy has its original's words, so that the corrections of that one cover it too.
        findings = reader.read(OriginalFinding, campaign=campaign, task_id=task.card.id)
        explained = {earlier.get((f.round, f.rollout)): f for f in findings if f.dropped is None}
        renamed = {
            run.rollout: self._first_with[run.content] for run in seen if run.content in self._first_with
        }
        passing = {self.contents[rollout] for rollout in task.rollouts if rollout not in task.failures}
        self.carried: dict[str, tuple[Finding, Diagnosis]] = {}
        """For each run that needs no new finding: the earlier one, and its copy."""
        for rollout in task.failures:
            if (finding := explained.get(self.contents[rollout])) is None:
                continue
            # A first passing run shows the Analyst what it could not know before.
            if passing and finding.reference is None and passing.isdisjoint(earlier.values()):
                continue
            copy = self._copy(finding, rollout, renamed)
            if verification_error(copy, harness, task) is None:
                self.carried[rollout] = finding, copy

    def to_analyse(self) -> TaskEvidence | None:
        """Return the task with one of each new failed run, and of each better run. None if none is new."""
        task = self._task
        distinct = {r: facts for r, facts in task.runs.items() if self._first_with[self.contents[r]] == r}
        if not (new := [r for r in distinct if r in task.failures and r not in self.carried]):
            return None
        lowest = min(distinct[rollout].run.score or 0 for rollout in new)
        kept = {r: facts for r, facts in distinct.items() if r in new or (facts.run.score or 0) > lowest}
        return replace(task, rollouts=tuple(kept), facts=analyse_task(list(kept.values())))

    def copies_of(self, diagnosis: Diagnosis) -> list[Diagnosis]:
        """Return a copy of a new diagnosis for each other run that did the same."""
        same = [r for r, content in self.contents.items() if content == self.contents.get(diagnosis.rollout)]
        unchanged = {rollout: rollout for rollout in self.contents}
        return [self._copy(diagnosis, r, unchanged) for r in same if r != diagnosis.rollout]

    def _copy(self, diagnosis: Diagnosis, rollout: str, renamed: Mapping[str, str]) -> Diagnosis:
        """Return the diagnosis as one of `rollout`, without what it cites of runs that are gone."""
        renamed = {**renamed, diagnosis.rollout: rollout}
        quotes = [
            q.model_copy(update={"rollout": renamed[q.rollout]})
            for q in diagnosis.quotes
            if q.rollout in renamed
        ]
        moved = {
            "harness": self._harness,
            "rollout": rollout,
            "reference": renamed.get(diagnosis.reference or ""),
        }
        fields = diagnosis.model_dump(include=set(Diagnosis.model_fields))
        return Diagnosis.model_validate(fields | moved | {"quotes": quotes})
