"""The built-in Harness Engineer, and the rules that any Engineer's proposal must keep."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gaft import SignalKind
from harvest.roles.clusterer import MIN_TASKS
from harvest.roles.remedies import LIBRARY, MINIWOB_CAVEAT, MINIWOB_ONLY, library_for
from harvest.roles.remedies.remedy import ClassEdit, Remedy
from harvest.roles.validator import countable_signals
from harvest.roles.view import Brief
from ledger.records import CheckResult, Plan, Prediction, Proposal, SignalCheck
from ledger.rescues import expected_rescues

MAX_REJECTIONS = 2
"""A remedy gets a second try on a later harness, as another patch may have cleared its way."""


class BuiltinEngineer:
    """An Engineer that applies to the largest failure mode a remedy that has not been tried on it."""

    def plan(self, brief: Brief, folder: Path) -> Proposal | None:
        proposals = [
            proposal
            for remedy in candidate_remedies(brief, folder)
            for signal in remedy.signals
            if (proposal := _propose_for_signal(remedy, signal, brief, folder))
        ]
        return min(proposals, key=lambda proposal: _proposal_order(proposal, brief), default=None)

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        for name in _remedy_names(plan):
            if failure is None and name in LIBRARY:
                LIBRARY[name].apply(folder, brief.rules)


def plan_errors(proposal: Proposal, brief: Brief) -> Iterator[str]:
    """Yield a sentence for each rule that the proposal breaks."""
    modes = {mode.id for mode in brief.modes}
    tasks = {task.card.id for task in brief.view.tasks}
    if unknown := set(proposal.modes) - modes:
        yield f"These are not modes of this round: {', '.join(sorted(unknown))}."
    predicted = {task for prediction in proposal.predictions for task in prediction.tasks}
    if predicted and predicted <= brief.guidance.muted_tasks:
        yield "Its tasks fail only in modes for which the harness's owners want no patch."
    if not proposal.predictions:
        yield "It needs at least one prediction."
    if len({prediction.id for prediction in proposal.predictions}) < len(proposal.predictions):
        yield "Each prediction needs an id of its own."
    for prediction in proposal.predictions:
        if not prediction.tasks or not tasks.issuperset(prediction.tasks):
            yield f"{prediction.id} must name search tasks, and only those."
        if prediction.check is not None and prediction.check.fewer not in list(SignalKind):
            yield f"{prediction.id} checks {prediction.check.fewer!r}. Use one of {', '.join(SignalKind)}."


def candidate_remedies(brief: Brief, folder: Path) -> list[Remedy]:
    """Return the remedies that fit the harness, and that no rejection or reviewer rules out."""
    candidates = []
    for remedy in library_for(brief.view.environment).values():
        rejected_on = [a.plan.base for a in brief.not_to_repeat if _remedy_names(a.plan)[0] == remedy.name]
        ruled_out = brief.view.harness in rejected_on or len(rejected_on) >= MAX_REJECTIONS
        if not ruled_out and _may_apply(remedy, brief, folder):
            candidates.append(remedy)
    return candidates


def propose_remedy(
    remedy: Remedy,
    signal: SignalKind,
    modes: Sequence[str],
    tasks: Sequence[str],
    brief: Brief,
    companions: Sequence[Remedy] = (),
) -> Proposal:
    """Return a proposal to apply the remedy and its companions as one patch."""
    remedies = [remedy, *companions]
    caveats = [MINIWOB_CAVEAT] if remedy.name in MINIWOB_ONLY else []
    in_entry = isinstance(remedy.edits[0], ClassEdit)
    place = f"{brief.rules.entry}.predict" if in_entry else "the agent's own file"
    statement, check = f"The agent takes other actions in the runs in which it {signal.description}.", None
    if signal in countable_signals(tasks, brief):
        statement, check = f"The agent less often {signal.description}.", SignalCheck(fewer=signal)
    return Proposal(
        title=", and ".join([remedy.title, *(each.title[0].lower() + each.title[1:] for each in companions)]),
        modes=tuple(modes),
        mechanism=f"The agent {signal.description}.",
        change=" ".join(each.summary for each in remedies),
        locations=(place, *(f"{each.name}.py" for each in remedies)),
        predictions=(Prediction(id="P1", statement=statement, tasks=tuple(tasks), check=check),),
        invariants=("The model and its decoding stay the same.", "The harness's tests still pass."),
        risks=(*(risk for each in remedies for risk in each.risks), *caveats),
        remedy="+".join(each.name for each in remedies),
    )


def _may_apply(remedy: Remedy, brief: Brief, folder: Path) -> bool:
    turned_down = any(remedy.name in patch.remedies for patch in brief.guidance.turned_down)
    return not turned_down and remedy.why_not_applicable(folder, brief.rules) is None


def _remedy_names(plan: Proposal) -> list[str]:
    """Return the name of the plan's main remedy, and then those of its companions."""
    return (plan.remedy or "").split("+")


def _propose_for_signal(remedy: Remedy, signal: SignalKind, brief: Brief, folder: Path) -> Proposal | None:
    parts = brief.guidance.merged_parts
    unmerged = [mode for mode in brief.modes if all(part.id != mode.id for part in parts)]
    modes = [mode for mode in (*unmerged, *parts) if mode.signal == signal]
    if not modes and any(mode.signal == signal for mode in brief.guidance.muted):
        return None
    tasks = {task for mode in modes for task in mode.tasks} | _lone_tasks(remedy, signal, brief)
    if not modes and len(tasks) < MIN_TASKS:
        return None
    if remedy.narrows:
        varying = {t.card.id for t in brief.view.tasks if len({r.count(signal) for r in t.facts.runs}) > 1}
        tasks = (tasks & varying) or tasks
    companions = [LIBRARY[name] for name in remedy.companions]
    fitting = [each for each in companions if _may_apply(each, brief, folder)]
    return propose_remedy(
        remedy, signal, [*dict.fromkeys(mode.id for mode in modes)], sorted(tasks), brief, fitting
    )


def _lone_tasks(remedy: Remedy, signal: SignalKind, brief: Brief) -> set[str]:
    """Return the tasks with a finding in no shared mode that the remedy answers, if its run has the signal.

    One fault can show as different signals on different tasks, and then makes no mode.
    """
    shared = {name for mode in brief.modes for name in mode.findings}
    showing = {name for task in brief.view.tasks for name, run in task.failures.items() if run.count(signal)}
    lone = (finding for finding in brief.findings if finding.id not in shared and finding.rollout in showing)
    return {finding.task_id for finding in lone if finding.signal in remedy.signals}


def _proposal_order(proposal: Proposal, brief: Brief) -> tuple[int, int, float]:
    """Sort untried remedies first, then modes with fewest rejections here, then most runs to rescue."""
    rejected = [attempt.plan for attempt in brief.not_to_repeat]
    rescues = {
        name: expected_rescues(mode, brief.interventions) / len(mode.findings)
        for mode in brief.modes
        if mode.id in proposal.modes
        for name in mode.findings
    }
    return (
        sum(_remedy_names(plan)[0] == _remedy_names(proposal)[0] for plan in rejected),
        sum(plan.base == brief.view.harness and plan.modes == proposal.modes for plan in rejected),
        -sum(rescues.get(f.id, 0) for f in brief.findings if f.task_id in proposal.predictions[0].tasks),
    )
