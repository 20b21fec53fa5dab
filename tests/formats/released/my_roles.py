# Written against the first release, 0.1.0. Never update it to newer names: mend Harvest instead.
"""The four roles. Each works from the records that it is given."""

import threading

from seen import SEEN, see

from harvest.errors import HarvestError
from harvest.roles import Analyst, Clusterer, Engineer, Validator
from harvest.roles.view import Brief, Comparison, SearchView, TaskEvidence
from ledger.history import Attempt
from ledger.records import (
    Assessment,
    Check,
    Claim,
    Diagnosis,
    Grouping,
    Plan,
    Prediction,
    Proposal,
    Quote,
    Ruling,
)


class MyAnalyst(Analyst):
    at_once = 2

    def analyse(self, view: SearchView, task: TaskEvidence):
        SEEN["analyst in a thread"].append(threading.current_thread() is not threading.main_thread())
        see("view", view, "harness_card search_score validation_score")
        see("task", task, "card.domain card.instruction card.feasible labels facts.divergences")
        return [
            Diagnosis(
                harness=view.harness,
                rollout=rollout,
                step=1,
                outcome="no_change",
                signal="refused",
                did=task.runs[rollout].steps[0].step.source,
                machine=task.runs[rollout].steps[0].step.error,
                mechanism="It trusts the ranker.",
                counterfactual="Press the other button.",
                reference=None,
                quotes=(Quote(rollout=rollout, step=1, text=task.runs[rollout].steps[0].step.text),),
                claims=(Claim(signal="repeat", step=2),),
            )
            for rollout in task.rollouts
            if rollout in task.failures
        ]


class MyClusterer(Clusterer):
    def cluster(self, findings, earlier):
        for finding in findings:
            see("finding", finding, "campaign round domain step signal did machine dropped")
        return [
            Grouping(
                id=earlier[0].id if earlier else "alarm",
                category=first.category,
                label="Rings the alarm",
                mechanism=first.mechanism,
                membership_test="The click is refused.",
                behavioural_target=first.counterfactual,
                signal=first.signal,
                findings=tuple(finding.id for finding in findings),
            )
            for first in findings[:1]
        ]


def recall(attempt: Attempt):
    see("attempt", attempt, "plan.title patch.revision promoted decision.decision decision.charged")
    SEEN["sound"].append(attempt.sound_patch and "+CHOOSE = min" in attempt.sound_patch.diff)
    SEEN["gates"].append({gate.gate: gate.passed for gate in attempt.gates})
    SEEN["verdicts"].append([verdict.verdict for verdict in attempt.verdicts])


class MyEngineer(Engineer):
    """Its first patch is broken, and once repaired is useless. Its second works. Then it goes home."""

    def plan(self, brief: Brief, folder):
        if any(attempt.promoted for attempt in brief.attempts):
            for attempt in brief.attempts:
                recall(attempt)
            raise HarvestError("The Engineer went home.")
        mode = brief.modes[0]
        see("mode", mode, "id label round signal behavioural_target")
        tasks = tuple(finding.task_id for finding in brief.findings if finding.id in mode.findings)
        assert set(tasks) == set(mode.tasks) == {task.card.id for task in brief.view.tasks}
        return Proposal(
            title="Choose the worst" if brief.attempts else "Add a comment",
            modes=(mode.id,),
            mechanism=mode.mechanism,
            change="CHOOSE = min" if brief.attempts else "CHOOSE = max  # the best",
            locations=(brief.rules.entry_file,),
            predictions=(
                Prediction(id="P1", statement="No alarm.", tasks=tasks, check=Check(fewer="refused")),
            ),
            invariants=("It still clicks.",),
            remedy=None,
        )

    def patch(self, brief: Brief, plan: Plan, folder, failure: Ruling | None):
        assert plan.base == brief.view.harness and brief.rules.allows(plan.locations[0])
        agent = folder / plan.locations[0]
        if failure:
            see("failure", failure, "gate passed reason")
            agent.write_text(agent.read_text().removesuffix("(\n"))
            return
        agent.write_text(agent.read_text().replace("CHOOSE = max", plan.change) + "(\n" * (plan.attempt == 1))
        (folder / brief.rules.card).write_text(f"{plan.title}.\n")


class MyValidator(Validator):
    def assess(self, prediction: Prediction, comparison: Comparison):
        assert comparison.card.id in prediction.tasks
        before, after = (
            sum(facts.count(prediction.check.fewer) for facts in runs.values())
            for runs in (comparison.before, comparison.after)
        )
        rollout, facts = next(iter(comparison.after.items()))
        return Assessment(
            verdict="supported" if after < before else "refuted",
            reason=f"{prediction.id}: from {before} to {after}.",
            citations=(Quote(rollout=rollout, step=1, text=facts.steps[0].step.source),),
        )
