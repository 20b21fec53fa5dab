"""The staged gate: a cheap screen, a sequential test on fresh runs, and a last look for harm.

Only the test can promote. Every other rule here can only reject, so none of them adds to its error rate.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harvest.gates.betting import BettingTest, plan_sampling
from harvest.gates.scores import ChangeEstimate, TrialScores
from harvest.gates.trial import Arm, RunRequest, Stage, Trial, TrialResult, paired_change
from harvest.stats import Estimate, paired_mean
from ledger.records import CheckResult

ARMS: tuple[Arm, Arm] = ("incumbent", "candidate")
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
"""A survey runs a task again while the variance of its guessed change is above this."""

# In standard errors of the guessed change.
PROMISING, CLEAR_GAIN, UCB_WIDTH = 0.5, 2.0, 1.4
SOME_HARM, CLEAR_HARM = 0.0, 1.5


def staged_gate(trial: Trial, risk: float) -> TrialResult:
    tally = TrialScores(trial)
    if not trial.predicted:
        _survey(tally)
        if split := _harmed(tally, CLEAR_HARM):
            return _stopped(tally, "survey", f"Evidence of harm on the {split} split")
        if tally.guess().standard_score() <= PROMISING:
            return _stopped(tally, "survey", "No measurable change in a survey of all tasks")
        return _confirm(tally, min(risk, UNSCREENED_RISK))
    if not _shows_promise(tally):
        return _stopped(tally, "predicted", "No measurable gain on the predicted tasks")
    if _is_futile(BettingTest(risk), tally.guess(), _most_pairs(tally)):
        return _stopped(tally, "predicted", "Too small a gain to be confirmed, on the predicted tasks")
    if not (behaviour := trial.behaviour()).passed:
        return replace(_stopped(tally, "predicted", ""), rulings=(behaviour,))
    judgement = _confirm(tally, risk)
    return replace(judgement, rulings=(*judgement.rulings, behaviour))


def _shows_promise(tally: TrialScores) -> bool:
    """The predicted tasks were picked for having failed, so a doubtful gain is checked on new runs."""
    tasks, repeats = tally.trial.predicted, tally.trial.repeats
    predicted = np.isin(tally.tasks, tasks)
    tally.run([RunRequest("candidate", task, repeat) for task in tasks for repeat in range(repeats)])
    for _ in range(repeats):
        if not PROMISING < tally.guess().within(predicted).standard_score() < CLEAR_GAIN:
            break
        _run_pairs(tally, tasks)
    return tally.guess().within(predicted).standard_score() > PROMISING


def _survey(tally: TrialScores) -> None:
    """Leave no task unseen, and look again where the outcome is in doubt."""
    tally.run([RunRequest(arm, task, 0) for arm in ARMS for task in tally.unknown(arm)])
    for _ in range(2):
        _run_pairs(
            tally, [tally.tasks[task] for task in np.flatnonzero(tally.guess().doubt > MAX_SURVEY_VARIANCE)]
        )


def _confirm(tally: TrialScores, risk: float) -> TrialResult:
    overall, earned, pairs = _bet_on_fresh_runs(tally, risk)
    if won := overall.won and earned.won:
        _survey(tally)
    if harmed := _harmed(tally, SOME_HARM if won else CLEAR_HARM):
        verdict = f"Evidence of harm on the {harmed} split"
    elif won:
        verdict = "The mean rose"
    elif not earned.won and earned.wealth < overall.wealth:
        verdict = "No measurable change apart from the infeasible tasks"
    else:
        verdict = "No measurable change"
    verdict += f", after {pairs} fresh pairs of runs at risk {risk:g}"
    estimate = overall.estimate(CONFIDENCE)
    if not tally.unknown("candidate"):  # with every task seen, the plain mean is the steadier figure
        mean = float(tally.differences().mean())
        estimate = Estimate(mean, min(estimate.low, mean), max(estimate.high, mean))
    return _judgement(tally, "confirmation", verdict, estimate, won and not harmed)


def _bet_on_fresh_runs(tally: TrialScores, risk: float) -> tuple[BettingTest, BettingTest, int]:
    """Giving up more often wins infeasible tasks, so a second bet counts those as unchanged."""
    count, lots, most = len(tally.tasks), random.Random(tally.trial.name), _most_pairs(tally)
    feasible = np.array([task not in tally.trial.infeasible for task in tally.tasks])
    bets = [(BettingTest(risk), np.full(count, True))] + (
        [] if feasible.all() else [(BettingTest(risk), feasible)]
    )
    pairs, guess = 0, tally.guess()
    while True:
        smallest_in_reach = float(guess.spread.mean()) * math.sqrt(-2 * math.log(risk) / most)
        wager = plan_sampling(guess.change, guess.spread, max(_optimistic_gain(guess), smallest_in_reach))
        drawn = np.array(lots.choices(range(count), wager.chances.tolist(), k=BATCH))
        differences = np.array(_run_pairs(tally, [tally.tasks[task] for task in drawn]))
        for bet, counted in bets:
            bet.settle(replace(wager, centres=wager.centres * counted), drawn, differences * counted[drawn])
        pairs, guess = pairs + BATCH, tally.guess()
        hopeless = [
            _is_futile(bet, guess.within(counted), most - pairs) for bet, counted in bets if not bet.won
        ]
        if not hopeless or any(hopeless) or pairs >= most or _harmed(tally, CLEAR_HARM):
            return bets[0][0], bets[-1][0], pairs


def _most_pairs(tally: TrialScores) -> int:
    return max(PAIRS_PER_TASK * len(tally.tasks), MIN_PAIRS)


def _optimistic_gain(guess: ChangeEstimate) -> float:
    """A hopeful view of the change in the mean, which allows for gains that have not been found yet."""
    return max(float(guess.change.sum()) + UCB_WIDTH * math.sqrt(guess.doubt.sum()), 0) / len(guess.change)


def _is_futile(bet: BettingTest, guess: ChangeEstimate, pairs_left: int) -> bool:
    growth = (_optimistic_gain(guess) / float(guess.spread.mean())) ** 2 / 2
    return bet.wealth < FUTILITY_BOUND or bet.wealth + growth * pairs_left < bet.goal


def _harmed(tally: TrialScores, errors: float) -> str | None:
    """A split whose guessed change is below zero by so many standard errors."""
    guess = tally.guess()
    return next(
        (name for name, part in tally.splits.items() if guess.within(part).standard_score() < -errors), None
    )


def _run_pairs(tally: TrialScores, tasks: Sequence[str]) -> list[float]:
    """A new run of each task by both harnesses, and the differences in score."""
    scores = tally.run([tally.fresh(arm, task) for task in tasks for arm in ARMS])
    return [paired_change([old], [new]) for old, new in zip(scores[::2], scores[1::2], strict=True)]


def _stopped(tally: TrialScores, stage: Stage, verdict: str) -> TrialResult:
    tasks = tally.trial.predicted if stage == "predicted" else tally.tasks
    differences = tally.differences()[[tally.index[task] for task in tasks]]
    return _judgement(tally, stage, verdict, paired_mean(differences.tolist(), CONFIDENCE), passed=False)


def _judgement(
    tally: TrialScores, stage: Stage, verdict: str, estimate: Estimate, passed: bool
) -> TrialResult:
    value, low, high = (100 * figure for figure in (estimate.value, estimate.low, estimate.high))
    reason = f"{verdict}: {value:+.1f} points (90% interval {low:+.1f} to {high:+.1f})."
    rulings = (CheckResult(gate="utility", passed=passed, reason=reason),)
    if stage == "predicted":
        return TrialResult(rulings, estimate=estimate, stage=stage)
    search, validation = (float(tally.differences()[part].mean()) for part in tally.splits.values())
    return TrialResult(rulings, search, validation, estimate, stage)
