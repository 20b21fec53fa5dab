"""Plays series of branches, in which each run's result decides whether there is another, and which."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import TypeVar

from harvest.rollout.replay.branch import NOT_REPEATED
from harvest.rollout.runner import RolloutRequest, Runner
from ledger.records import Record, Rollout
from ledger.replays import FailedRestore


@dataclass(frozen=True)
class NotPlayed:
    """A branch that has no score."""

    reason: str


Result = TypeVar("Result", bound=Record)
Series = Generator[RolloutRequest, Rollout | NotPlayed, Result]
"""Asks for runs one at a time, and returns what they showed. It must depend on nothing but those runs, so
that a resume asks for the same ones, and finds them stored."""


def play_series(runner: Runner, series: Iterable[Series[Result]], label: str) -> list[Result]:
    """Play the series side by side, one run of each at a time, and record each result as it comes."""
    results: list[Result] = []
    answers: dict[Series[Result], Rollout | NotPlayed | None] = dict.fromkeys(series)
    while answers:
        requests = {}
        for each, answer in answers.items():
            try:
                requests[each] = next(each) if answer is None else each.send(answer)
            except StopIteration as finished:
                runner.ledger.add(finished.value)
                results.append(finished.value)
        runs = runner.run(list(requests.values()), label) if requests else []
        answers = {
            each: _usable(runner, request, run)
            for (each, request), run in zip(requests.items(), runs, strict=True)
        }
    return results


def _usable(runner: Runner, request: RolloutRequest, run: Rollout | None) -> Rollout | NotPlayed:
    if run is None:
        (key,) = runner.rollout_keys([request])
        if failure := runner.ledger.last(FailedRestore, rollout=key.id):
            return NotPlayed(f"the run could not be restored: {failure.reason}")
        return NotPlayed("faults left a continuation without a score")
    if request.source and run.source != request.source.id:
        return NotPlayed("the executor cannot continue a stored run")
    return run if run.live else NotPlayed(f"the run could not be restored: {NOT_REPEATED}")
