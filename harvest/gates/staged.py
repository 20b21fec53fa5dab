"""The staged gate: a cheap screen, a sequential test on fresh runs, and a final check for harm.

Only the test can promote. Every other rule here can only reject, so none of them adds to its error rate.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harvest.gates.betting import BettingTest, plan_sampling
from harvest.gates.scores import ChangeEstimate, TrialScores
from harvest.gates.trial import SIDES, RunRequest, Stage, Trial, TrialResult
from harvest.scoring import paired_change
from harvest.stats import Estimate, paired_mean
from ledger.records import CheckResult

UNSCREENED_RISK = 0.05
"""With no predictions to screen it, a candidate meets the test at this risk or less."""
PAIRS_PER_TASK = 8
MIN_PAIRS = 200
"""The test gives up after the larger of these two numbers of pairs."""
BATCH = 12
CONFIDENCE = 0.9
FUTILITY_BOUND = -2.0
"""It also gives up when the logarithm of its wealth falls below this, which takes two bad pairs."""
MAX_SURVEY_VARIANCE = 0.06
"""A survey runs a task again while the variance of its estimated change is above this."""

# In standard errors of the estimated change.
PROMISING, CLEAR_GAIN, UCB_WIDTH = 0.5, 2.0, 1.4
SOME_HARM, CLEAR_HARM = 0.0, 1.5


def staged_gate(trial: Trial, risk: float) -> TrialResult:
    """Decide on a candidate. One that does not raise the mean passes with probability `risk` at most."""
    scores = TrialScores(trial)
    if not trial.predicted:
        _run_every_task(scores)
        if split := _harmed_split(scores, CLEAR_HARM):
            return _rejection(scores, "survey", f"Evidence of harm on the {split} split")
        if scores.estimate().z_score() <= PROMISING:
            return _rejection(scores, "survey", "No measurable change in a survey of all tasks")
        return _confirm_on_fresh_runs(scores, min(risk, UNSCREENED_RISK))
    if not _screen_predicted_tasks(scores):
        return _rejection(scores, "predicted", "No measurable gain on the predicted tasks")
    if _is_futile(BettingTest(risk), scores.estimate(), _max_pairs(scores)):
        return _rejection(scores, "predicted", "Too small a gain to be confirmed, on the predicted tasks")
    if not (behaviour := trial.check_behaviour()).passed:
        return replace(_rejection(scores, "predicted", ""), checks=(behaviour,))
    result = _confirm_on_fresh_runs(scores, risk)
    return replace(result, checks=(*result.checks, behaviour))


def _screen_predicted_tasks(scores: TrialScores) -> bool:
    """Whether the predicted tasks show a gain. They were picked for failing, so a small one is run again."""
    tasks, repeats = scores.trial.predicted, scores.trial.repeats
    predicted = np.isin(scores.tasks, tasks)
    scores.run([RunRequest("candidate", task, repeat) for task in tasks for repeat in range(repeats)])
    for _ in range(repeats):
        if not PROMISING < scores.estimate().within(predicted).z_score() < CLEAR_GAIN:
            break
        _run_pairs(scores, tasks)
    return scores.estimate().within(predicted).z_score() > PROMISING


def _run_every_task(scores: TrialScores) -> None:
    """Get a score of every task from both harnesses, and more where the change is uncertain."""
    unscored = {side: set(scores.unscored_tasks(side)) for side in SIDES}
    scores.run(
        [RunRequest(side, task, 0) for task in scores.tasks for side in SIDES if task in unscored[side]]
    )
    for _ in range(2):
        _run_pairs(
            scores,
            [scores.tasks[task] for task in np.flatnonzero(scores.estimate().variance > MAX_SURVEY_VARIANCE)],
        )


def _confirm_on_fresh_runs(scores: TrialScores, risk: float) -> TrialResult:
    """Run the sequential test, then check that neither split was harmed."""
    overall, feasible_only, pairs = _bet_on_fresh_runs(scores, risk)
    if won := overall.won and feasible_only.won:
        _run_every_task(scores)
    if harmed := _harmed_split(scores, SOME_HARM if won else CLEAR_HARM):
        summary = f"Evidence of harm on the {harmed} split"
    elif won:
        summary = "The mean rose"
    elif not feasible_only.won and feasible_only.wealth < overall.wealth:
        summary = "No measurable change apart from the infeasible tasks"
    else:
        summary = "No measurable change"
    summary += f", after {pairs} fresh pairs of runs at risk {risk:g}"
    estimate = overall.estimate(CONFIDENCE)
    if not scores.unscored_tasks("candidate"):  # with every task seen, the plain mean is the steadier figure
        mean = float(scores.differences().mean())
        estimate = Estimate(mean, min(estimate.low, mean), max(estimate.high, mean))
    return _result(scores, "confirmation", summary, estimate, won and not harmed)


def _bet_on_fresh_runs(scores: TrialScores, risk: float) -> tuple[BettingTest, BettingTest, int]:
    """Run pairs until decided. Return the test of all tasks, that of the feasible ones, and the count.

    Giving up more often wins infeasible tasks, so the second test counts those as unchanged.
    """
    count, rng, max_pairs = len(scores.tasks), random.Random(scores.trial.name), _max_pairs(scores)
    feasible = np.array([task not in scores.trial.infeasible for task in scores.tasks])
    bets = [(BettingTest(risk), np.full(count, True))] + (
        [] if feasible.all() else [(BettingTest(risk), feasible)]
    )
    pairs, estimate = 0, scores.estimate()
    while True:
        smallest_in_reach = float(estimate.spread.mean()) * math.sqrt(-2 * math.log(risk) / max_pairs)
        plan = plan_sampling(
            estimate.change, estimate.spread, max(_optimistic_gain(estimate), smallest_in_reach)
        )
        drawn = np.array(rng.choices(range(count), plan.probabilities.tolist(), k=BATCH))
        differences = np.array(_run_pairs(scores, [scores.tasks[task] for task in drawn]))
        for bet, counted in bets:
            bet.update(replace(plan, centres=plan.centres * counted), drawn, differences * counted[drawn])
        pairs, estimate = pairs + BATCH, scores.estimate()
        futile = [
            _is_futile(bet, estimate.within(counted), max_pairs - pairs)
            for bet, counted in bets
            if not bet.won
        ]
        if not futile or any(futile) or pairs >= max_pairs or _harmed_split(scores, CLEAR_HARM):
            return bets[0][0], bets[-1][0], pairs


def _max_pairs(scores: TrialScores) -> int:
    return max(PAIRS_PER_TASK * len(scores.tasks), MIN_PAIRS)


def _optimistic_gain(estimate: ChangeEstimate) -> float:
    """Return an upper confidence bound on the change in the mean."""
    return max(float(estimate.change.sum()) + UCB_WIDTH * math.sqrt(estimate.variance.sum()), 0) / len(
        estimate.change
    )


def _is_futile(bet: BettingTest, estimate: ChangeEstimate, pairs_left: int) -> bool:
    """Whether the test cannot expect to reach its goal, even on an optimistic view of the gain."""
    growth = (_optimistic_gain(estimate) / float(estimate.spread.mean())) ** 2 / 2
    return bet.wealth < FUTILITY_BOUND or bet.wealth + growth * pairs_left < bet.goal


def _harmed_split(scores: TrialScores, z_limit: float) -> str | None:
    """Name a split whose estimated change is below zero by so many standard errors, if there is one."""
    estimate = scores.estimate()
    return next(
        (name for name, part in scores.splits.items() if estimate.within(part).z_score() < -z_limit), None
    )


def _run_pairs(scores: TrialScores, tasks: Sequence[str]) -> list[float]:
    """Run each task afresh with both harnesses, and return the differences in score."""
    runs = scores.run([scores.fresh_request(side, task) for task in tasks for side in SIDES])
    return [paired_change([old], [new]) for old, new in zip(runs[::2], runs[1::2], strict=True)]


def _rejection(scores: TrialScores, stage: Stage, summary: str) -> TrialResult:
    tasks = scores.trial.predicted if stage == "predicted" else scores.tasks
    differences = scores.differences()[[scores.index[task] for task in tasks]]
    return _result(scores, stage, summary, paired_mean(differences.tolist(), CONFIDENCE), passed=False)


def _result(scores: TrialScores, stage: Stage, summary: str, estimate: Estimate, passed: bool) -> TrialResult:
    value, low, high = (100 * figure for figure in (estimate.value, estimate.low, estimate.high))
    reason = f"{summary}: {value:+.1f} points (90% interval {low:+.1f} to {high:+.1f})."
    checks = (CheckResult(gate="utility", passed=passed, reason=reason),)
    if stage == "predicted":
        return TrialResult(checks, estimate=estimate, stage=stage)
    search, validation = (float(scores.differences()[part].mean()) for part in scores.splits.values())
    return TrialResult(checks, search, validation, estimate, stage)
