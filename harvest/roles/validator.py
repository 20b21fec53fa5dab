"""The built-in Validator."""

from statistics import fmean

from gaft import Ending, SignalKind
from harvest.roles.view import Comparison
from ledger.records import Assessment, Prediction, Quote

MAX_CITATION_CHARS = 300


class BuiltinValidator:
    """A Validator that counts a prediction's signal in the runs before and after the patch."""

    def assess(self, prediction: Prediction, comparison: Comparison) -> Assessment:
        if prediction.check is None:
            return inconclusive("The prediction has no check that facts can decide.")
        if not comparison.before or not comparison.after:
            return inconclusive("There are no runs to compare.")
        signal = SignalKind(prediction.check.fewer)
        before = fmean(facts.count(signal) for facts in comparison.before.values())
        after = fmean(facts.count(signal) for facts in comparison.after.values())
        reason = f"{signal} went from {before:.1f} to {after:.1f} times a run."
        if before == after == 0:
            return inconclusive(f"{signal} arose neither before nor after.")
        if after < before and _more_runs_quit(comparison):
            return inconclusive(f"{reason} But more runs crashed or gave up.")
        if after < before:
            return Assessment(verdict="supported", reason=reason)
        citations = [
            Quote(rollout=rollout, step=step, text=facts.steps[step - 1].step.source[:MAX_CITATION_CHARS])
            for rollout, facts in comparison.after.items()
            for step in [found.step for found in facts.signals if found.kind is signal and found.step][:1]
        ]
        return Assessment(verdict="refuted", reason=reason, citations=tuple(citations))


def inconclusive(reason: str) -> Assessment:
    return Assessment(verdict="inconclusive", reason=reason)


def _more_runs_quit(comparison: Comparison) -> bool:
    """Whether more runs crash or give up after the patch. Those show fewer signals without being cured."""
    quitting = (Ending.crashed, Ending.no_steps, *([Ending.fail] if comparison.card.feasible else []))
    before = fmean(facts.ending in quitting for facts in comparison.before.values())
    return fmean(facts.ending in quitting for facts in comparison.after.values()) > before
