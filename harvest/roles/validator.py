"""The built-in Validator, and the rules that hold whoever validates."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from gaft import Action, Ending, RunFacts, SignalKind
from gaft.actions import same_actions
from harvest.roles.behaviour import (
    code_without_words,
    is_commoner,
    runs_like,
    runs_that_act_differently,
    signals_in_actions,
    stops_short,
)
from harvest.roles.view import Brief, Comparison
from ledger.records import Assessment, Prediction, Proposal, Quote

MAX_CITATION_CHARS = 300
NOTHING_NEW = "The new runs act as the old ones did, or only stop short."
_TOLERANCE = 1e-9
_FAILED_INPUTS = (SignalKind.no_effect, SignalKind.refused, SignalKind.off_screen)
"""The harness may be unable to prevent these, so it is enough that the agent recovers from them."""

Steps = Mapping[str, Sequence[int]]
"""For each run, the steps at which one signal arose."""


class BuiltinValidator:
    """A Validator that counts a prediction's signal in the actions and screens before and after the patch."""

    def assess(self, prediction: Prediction, comparison: Comparison) -> Assessment:
        if not comparison.before or not comparison.after:
            return inconclusive("There are no runs to compare.")
        if prediction.check is None:
            return _assess_without_check(comparison)
        signal = SignalKind(prediction.check.fewer)
        old, new = (_find_signal(signal, runs) for runs in (comparison.before, comparison.after))
        before, after = (fmean(map(len, steps.values())) for steps in (old, new))
        reason = f"{signal} went from {before:.1f} to {after:.1f} times a run."
        if before == after == 0:
            return inconclusive(f"{signal} arose neither before nor after.")
        if before and runs_that_act_differently(comparison):
            if fmean(_fair_count(run, comparison, old, new) for run in new) < before - _TOLERANCE:
                return Assessment(verdict="supported", reason=reason)
            if signal in _FAILED_INPUTS and after <= before and _recovers(comparison, old, new):
                return Assessment(verdict="supported", reason=f"{reason} The agent now recovers from it.")
        if after < before:
            return inconclusive(f"{reason} But the runs without it only stop short, or act as before.")
        citations = [
            Quote(
                rollout=run,
                step=step,
                text=code_without_words(facts.run.steps[step - 1])[:MAX_CITATION_CHARS],
            )
            for run, facts in comparison.after.items()
            for step in list(filter(None, new[run]))[:1]
        ]
        return Assessment(verdict="refuted", reason=reason, citations=tuple(citations))


def inconclusive(reason: str) -> Assessment:
    return Assessment(verdict="inconclusive", reason=reason)


def require_new_actions(assessment: Assessment, comparison: Comparison) -> Assessment:
    """Withdraw any Validator's support from a patch that changed only words, or only made runs stop short."""
    if assessment.verdict == "supported" and not runs_that_act_differently(comparison):
        return inconclusive(f"{NOTHING_NEW} The Validator had found: {assessment.reason}")
    return assessment


def countable_signals(tasks: Sequence[str], brief: Brief) -> set[str]:
    """Return the signals that these tasks' actions and screens now show, and that could so become rarer."""
    runs = (run for task in brief.view.tasks if task.card.id in tasks for run in task.facts.runs)
    return {signal.kind.value for run in runs for signal in signals_in_actions(run)}


def undecidable_predictions(proposal: Proposal, brief: Brief) -> list[str]:
    """Return a sentence on each prediction that no run could ever support."""
    problems = []
    for prediction in proposal.predictions if brief.gated else ():
        if prediction.check and prediction.check.fewer not in (
            shown := countable_signals(prediction.tasks, brief)
        ):
            problems.append(
                f"{prediction.id} could never be decided, as the actions and screens of its tasks show no "
                f"{prediction.check.fewer}. They show {', '.join(sorted(shown)) or 'no signal'}. "
                "Name other tasks or another signal, or give it no check."
            )
    return problems


def _assess_without_check(comparison: Comparison) -> Assessment:
    """Decide the one part of a statement that needs no model: that the agent acts differently."""
    if not (changed := runs_that_act_differently(comparison)):
        return inconclusive(NOTHING_NEW)
    reason = (
        f"{len(changed)} of {len(comparison.after)} runs act differently. Only that was checked: "
        "it takes a model as the Validator to read the statement."
    )
    return Assessment(verdict="supported", reason=reason)


def _find_signal(kind: SignalKind, runs: Mapping[str, RunFacts]) -> Steps:
    return {run: [s.step for s in signals_in_actions(facts) if s.kind is kind] for run, facts in runs.items()}


def _fair_count(run: str, comparison: Comparison, old: Steps, new: Steps) -> float:
    """Count the signal in a new run. One that stops short counts as if it had gone on like the old ones."""
    facts, showing = comparison.after[run], [steps for steps in old.values() if steps]
    alike = runs_like(run, comparison.before, comparison)
    ends_before_it = facts.ending is Ending.done and len(facts.steps) < min(steps[0] for steps in showing)
    is_short = stops_short(run, comparison) or (ends_before_it and run not in comparison.solved)
    if is_short and is_commoner(run, comparison):
        return max(len(new[run]), fmean(map(len, showing)))
    # An answer that repeats the instruction hides a signal, and the same actions are no cure.
    return max(len(new[run]), min((len(old[name]) for name in alike), default=0))


def _recovers(comparison: Comparison, old: Steps, new: Steps) -> bool:
    """Whether most new runs that show the signal go on to an input that works, which no old run did there."""
    usual = [_next_effective_input(comparison.before[run], steps[0]) for run, steps in old.items() if steps]
    acting = runs_that_act_differently(comparison)
    recovered = [
        run in acting
        and bool(inputs := _next_effective_input(comparison.after[run], steps[0]))
        and not any(same_actions(inputs, each) for each in usual)
        for run, steps in new.items()
        if steps
    ]
    return 2 * sum(recovered) > len(recovered)


def _next_effective_input(facts: RunFacts, after_step: int) -> Sequence[Action]:
    later = (each for each in facts.steps[after_step:] if each.step.inputs)
    return next((each.step.inputs for each in later if each.changed or each.step.done), ())
