"""Means with intervals that allow for tasks of one family succeeding and failing together."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

_RESAMPLES = 10_000
# Below this, even the full range of the cluster means misses their median more than 5% of the time.
_ENOUGH_CLUSTERS = 6


@dataclass(frozen=True)
class Estimate:
    """A value and the bounds of its confidence interval."""

    value: float
    low: float
    high: float


def paired_mean(changes: Sequence[float], confidence: float = 0.95) -> Estimate:
    """The mean of per-task changes in score, with Student's interval."""
    from scipy import special

    count = len(changes)
    mean = math.fsum(changes) / count
    if count < 2:
        return Estimate(mean, -1.0, 1.0)
    error = math.sqrt(math.fsum((change - mean) ** 2 for change in changes) / (count - 1) / count)
    margin = error * float(special.stdtrit(count - 1, (1 + confidence) / 2))
    return Estimate(mean, max(mean - margin, -1.0), min(mean + margin, 1.0))


def cluster_mean(
    values: Iterable[float], clusters: Iterable[Hashable], confidence: float = 0.95, seed: int = 0
) -> Estimate:
    """The mean of `values`, with a bootstrap interval that resamples whole clusters.

    `clusters` labels each value. For a gain, pass each task's difference between two harnesses. With
    fewer than six clusters the interval also spans the one from resampling single values, and speaks for
    these clusters more than for unseen ones. Identical values give an interval of no width.
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence}")
    groups: dict[Hashable, list[float]] = {}
    for value, cluster in zip(values, clusters, strict=True):
        groups.setdefault(cluster, []).append(value)
    flat = [value for group in groups.values() for value in group]
    if not flat or not all(map(math.isfinite, flat)):
        raise ValueError("a mean needs at least one value, and every value must be finite")

    mean = math.fsum(flat) / len(flat)
    bounds = [mean, *_bootstrap(list(groups.values()), confidence, seed)]
    if len(groups) < _ENOUGH_CLUSTERS:
        bounds += _bootstrap([[value] for value in flat], confidence, seed)
    return Estimate(mean, min(bounds), max(bounds))


def _bootstrap(groups: Sequence[Sequence[float]], confidence: float, seed: int) -> list[float]:
    """The two ends of a percentile interval, or nothing if there is only one group to draw."""
    import numpy as np
    from scipy import special

    count = len(groups)
    if count < 2:
        return []
    # Sorted, so that the order in which results arrived cannot move the interval.
    totals, sizes = np.array(sorted((math.fsum(group), len(group)) for group in groups)).T
    generator = np.random.default_rng(seed)
    draws = (generator.integers(count, size=count) for _ in range(_RESAMPLES))
    means = [totals[draw].sum() / sizes[draw].sum() for draw in draws]
    # Plain percentiles are too narrow for small samples; Student's t says how much further out to read.
    tail = special.ndtr(math.sqrt(count / (count - 1)) * special.stdtrit(count - 1, (1 - confidence) / 2))
    return [float(bound) for bound in np.quantile(means, [tail, 1 - tail])]


def binomial_interval(successes: float, trials: int, confidence: float = 0.95) -> Estimate:
    """Return a success rate with its Clopper-Pearson interval. A trial may count as part of a success."""
    from scipy import special

    failures, tail = trials - successes, (1 - confidence) / 2
    low = special.betaincinv(successes, failures + 1, tail) if successes else 0
    high = special.betaincinv(successes + 1, failures, 1 - tail) if failures else 1
    return Estimate(successes / trials, float(low), float(high))


def mean_of_rates(first: Estimate, second: Estimate) -> Estimate:
    """Return the mean of two independent rates. By Newcombe's rule, their margins add in squares."""
    mean = (first.value + second.value) / 2
    below = math.hypot(first.value - first.low, second.value - second.low) / 2
    above = math.hypot(first.high - first.value, second.high - second.value) / 2
    return Estimate(mean, max(0, mean - below), min(1, mean + above))
