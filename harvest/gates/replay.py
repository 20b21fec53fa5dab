"""The default gate: replay, a survey of the runs that changed, and a test on fresh pairs of runs.

The survey uses recorded endings, which whoever wrote the patch may have seen. So it never promotes by itself.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from harvest.config import SearchSettings
from harvest.formatting import counted
from harvest.gates.pairs import Pair, PairedRuns
from harvest.gates.trial import Stage, TrialResult
from harvest.gates.usage import cost_measure
from harvest.gates.wins import confirm_broad_gain, confirm_wins
from harvest.stats import Estimate, paired_mean, signed_mean
from ledger.records import CheckResult

MAX_RISK = 0.05
SECOND_TRIAL_SHARE = 0.1
"""Of the risk, for a patch that is registered again. It was picked for looking good against this baseline."""
CONFIDENCE = 0.9
# In standard errors of the mean change.
SURVEY_SLACK = 0.5
"""The survey is noisy, so it takes a split for harmed only if it is this much further below zero."""
HARM = -0.7
BEYOND_DOUBT = 2.0
RETESTS = 2
"""The fresh pairs that each changed task gets, on a split that has losses and whose gain is in doubt."""
MAX_ROUNDS_FOR_COST = 8


def replay_gate(
    pairs: PairedRuns,
    predicted: Sequence[str],
    check_behaviour: Callable[[], CheckResult],
    settings: SearchSettings,
) -> TrialResult:
    """Decide on a candidate. wins.py has the tests that keep a useless one from passing."""
    if not pairs.affected:
        pairs.survey(pairs.tasks)
        reason = f"It changes none of {pairs.outcomes.total():,} recorded runs, so nothing was run live."
        check = CheckResult(gate="utility", passed=False, reason=reason)
        return TrialResult((check,), 0.0, 0.0, Estimate(0.0, 0.0, 0.0), "replay")
    for_score = settings.objective == "score"
    behaviour: tuple[CheckResult, ...] = ()
    if predicted:
        pairs.survey([*predicted, *(task.id for task in pairs.validation)])
        if for_score and not any(pair.change > 0 for each in pairs.surveyed.values() for pair in each):
            return _result(pairs, "survey", "No run of the predicted or the validation tasks got better")
        if not (behaviour := (check_behaviour(),))[0].passed:
            return replace(_result(pairs, "survey", ""), checks=behaviour)
    pairs.survey(pairs.tasks)
    result = (_test_for_gain if for_score else _test_for_saving)(pairs, settings)
    return replace(result, checks=(*result.checks, *behaviour))


def _test_for_gain(pairs: PairedRuns, settings: SearchSettings) -> TrialResult:
    """Require that the wins come again on fresh pairs, and that the losses do not outweigh them."""
    if reason := _why_no_gain(pairs, SURVEY_SLACK):
        return _result(pairs, "survey", reason)
    risk, reason = min(settings.risk, MAX_RISK), "The gain did not hold"
    if pairs.draw_suffix:
        risk *= SECOND_TRIAL_SHARE
    if confirm_wins(pairs, risk) or confirm_broad_gain(pairs, risk):
        _retest_for_harm(pairs)
        reason = _why_no_gain(pairs, 0)
    summary = (
        f"{reason or 'The gain held'} on {counted(pairs.fresh_count, 'fresh pair')} of runs, at risk {risk:g}"
    )
    return _result(pairs, "confirmation", summary, passed=not reason)


def _retest_for_harm(pairs: PairedRuns) -> None:
    """Run fresh pairs where the candidate may do harm that the survey missed or mistook."""
    # A validation task has had one run, which may have passed by luck.
    affected = [
        task.id for task in pairs.validation if task.id in pairs.affected and not pairs.fresh[task.id]
    ]
    pairs.run_fresh([task for task in affected if any(old and old.score for old, _ in pairs.surveyed[task])])
    for count in range(RETESTS):
        doubtful = []
        for split in (pairs.search, pairs.validation):
            changes = {task.id: pairs.changes(task.id) for task in split}
            has_loss = any(sum(each) < 0 for each in changes.values())
            if has_loss and signed_mean(list(changes.values())).z_score < BEYOND_DOUBT:
                doubtful += [
                    task for task in changes if sum(changes[task]) and len(pairs.fresh[task]) <= count
                ]
        pairs.run_fresh(doubtful)


def _why_no_gain(pairs: PairedRuns, slack: float) -> str:
    """Say why the pairs so far show no gain over all tasks, or harm on a split. Empty if they do neither."""
    changes = {task: pairs.changes(task) for task in pairs.tasks}
    for name, tasks in (("search", pairs.search), ("validation", pairs.validation)):
        if signed_mean([changes[task.id] for task in tasks]).z_score < HARM - slack:
            return f"Evidence of harm on the {name} split"
    if signed_mean(list(changes.values())).z_score <= 1e-9:
        return "No gain over all tasks"
    if not any(sum(changes[task.id]) > 0 for task in pairs.tasks.values() if task.feasible):
        return "No gain apart from the infeasible tasks"
    return ""


def _test_for_saving(pairs: PairedRuns, settings: SearchSettings) -> TrialResult:
    """Run fresh pairs until they show a saving at a score within the margin.

    Every task is run, as the candidate may harm one on which it happened not to act in the baseline.
    """
    name, margin = settings.objective, settings.margin
    runs = [run for each in pairs.surveyed.values() for pair in each for run in pair if run]
    cost = (lambda run: run.steps) if name == "steps" else cost_measure(runs)

    def savings(found: Iterable[Pair]) -> list[float]:
        return [cost(before) - cost(after) for before, after in found if before and after]

    if sum(savings(pair for each in pairs.surveyed.values() for pair in each)) <= 0:
        return _result(pairs, "survey", f"It saves no {name}")
    if fmean(fmean(pairs.changes(task)) for task in pairs.tasks) <= -margin:
        return _result(pairs, "survey", f"It loses {100 * margin:g} points or more")
    for rounds in range(1, MAX_ROUNDS_FOR_COST + 1):
        pairs.run_fresh(list(pairs.tasks))
        changes = [[pair.change for pair in pairs.fresh[task]] or [0.0] for task in pairs.tasks]
        score = signed_mean(changes, unseen=3 / rounds**2)
        saving = signed_mean([savings(pairs.fresh[task]) or [0.0] for task in pairs.tasks])
        if passed := score.value - 1.645 * score.error > -margin and saving.z_score > 2:
            break
        reach = math.sqrt(MAX_ROUNDS_FOR_COST / rounds)
        if score.value + score.error < 1.645 * score.error / reach - margin or saving.z_score < 0:
            break
    found = "show" if passed else "do not show"
    summary = (
        f"{sum(map(len, pairs.fresh.values()))} fresh pairs of runs {found} that it saves {name} and loses "
        f"under {100 * margin:g} points (at worst {100 * (score.value - 1.645 * score.error):+.1f})"
    )
    return _result(pairs, "confirmation", summary, passed=passed)


def _result(pairs: PairedRuns, stage: Stage, summary: str, *, passed: bool = False) -> TrialResult:
    """Report the survey's figures. Fresh pairs are left out, as their tasks were chosen by those figures."""
    if passed:
        pairs.renew_validation()
    changes = {task: fmean(pair.change for pair in each) for task, each in pairs.surveyed.items()}
    search, validation = (
        [changes.get(task.id) for task in part] for part in (pairs.search, pairs.validation)
    )
    whole = None not in search
    estimate = paired_mean([c for c in (search if whole else []) + validation if c is not None], CONFIDENCE)
    value, low, high = (100 * figure for figure in (estimate.value, estimate.low, estimate.high))
    reason = (
        f"{summary}: {value:+.1f} points{'' if whole else ' on validation'} (90% interval {low:+.1f} to "
        f"{high:+.1f}). {pairs.outcomes['unchanged']:,} of {pairs.outcomes.total():,} runs were unchanged."
    )
    search_change, validation_change = (fmean(c or 0 for c in part) for part in (search, validation))
    check = CheckResult(gate="utility", passed=passed, reason=reason)
    return TrialResult((check,), search_change if whole else None, validation_change, estimate, stage)
