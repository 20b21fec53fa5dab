"""Tests on fresh pairs that a candidate really wins: on the tasks where it has won, or a little on all.

The first is a bet on each pair, whose stake is fixed before the pair is run. If on no task a win is likelier
than a loss, the wealth is a nonnegative supermartingale, which by Ville's inequality reaches 1 / risk with a
chance of at most `risk`. So its constants, which were tuned in simulation, change only its power and cost.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

from harvest.gates.pairs import Pair, PairedRuns
from harvest.stats import signed_mean

MAX_STAKE = 0.85
NEAR_BEST = 0.7
"""A task gets the next pairs if its stake is at least this share of the highest."""
FUTILITY_BOUND = -2.5
"""The test gives up when the logarithm of its wealth falls below this."""
MIN_PAIRS, PAIRS_PER_TASK = 30, 0.75
"""It also gives up after so many pairs for each task that the candidate affects, or up to three times as
many as its wealth nears the goal."""
MAX_PASSES = 3


def confirm_wins(pairs: PairedRuns, risk: float) -> bool:
    """Run fresh pairs of the surveyed tasks until they show that the candidate helps, or it gives up."""
    totals = [sum(pairs.changes(task)) for task in pairs.affected]
    losses_per_win = sum(total < 0 for total in totals) / max(1, sum(total > 0 for total in totals))
    wealth, goal, limit = 0.0, -math.log(risk), max(MIN_PAIRS, PAIRS_PER_TASK * len(totals))
    # Giving up more often wins infeasible tasks, so nothing is staked on those.
    feasible = [task for task in pairs.affected if pairs.tasks[task].feasible]
    while FUTILITY_BOUND < wealth < goal and pairs.fresh_count < limit * (1 + 2 * max(0, wealth) / goal):
        stakes = {task: _stake(pairs.all_pairs(task), losses_per_win) for task in feasible}
        if (best := max(stakes.values(), default=0)) <= 0:
            break
        tasks = sorted(
            (task for task in stakes if stakes[task] >= NEAR_BEST * best), key=lambda t: -stakes[t]
        )
        tasks = tasks[: math.ceil((goal - wealth) / math.log1p(best))]  # fewer could not reach the goal
        for task, pair in zip(tasks, pairs.run_fresh(tasks), strict=True):
            wealth += math.log1p(stakes[task] * _sign(pair.change)) if pair else 0
    return wealth >= goal


def confirm_broad_gain(pairs: PairedRuns, risk: float) -> bool:
    """Run passes over all tasks until they show a gain, for a candidate that changes nearly every run.

    It is a z-test on all pairs, the survey's included, at a level that allows for the repeated looks.
    """
    if not pairs.changes_nearly_all:
        return False
    feasible = [task.id for task in pairs.tasks.values() if task.feasible]
    needed = NormalDist().inv_cdf(1 - risk / MAX_PASSES)

    def z_score() -> float:
        return signed_mean([[change for task in feasible for change in pairs.changes(task)]]).z_score

    for done in range(MAX_PASSES):
        if not 1 + done / 4 <= z_score() < needed:
            break
        pairs.run_fresh(feasible)
    return z_score() >= needed


def _stake(seen: Sequence[Pair], losses_per_win: float) -> float:
    """Return the share of its wealth that the test bets on a task's next pair.

    It is the Kelly stake, shrunk where a win is likely to be luck: if other tasks lost, and the more so if
    the incumbent at times does as well on this one.
    """
    signs = [_sign(pair.change) for pair in seen]
    best = max((pair.after.score for pair in seen if pair.after), default=1)
    as_good = sum(pair.before.score >= best for pair in seen if pair.before)
    shrinkage = 0.3 + 2 * losses_per_win * (1 + 3 * as_good)
    return min(MAX_STAKE, sum(signs) / (sum(map(abs, signs)) + shrinkage))


def _sign(change: float) -> int:
    return (change > 0) - (change < 0)
