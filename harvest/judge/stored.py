"""Judges many stored runs at once, and says what each verdict cost."""

from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import partial

from gaft import Run
from harvest.judge.judge import Judge
from harvest.judge.verdict import Verdict
from harvest.models.structured import StructuredClient
from harvest.progress import Progress
from harvest_core.threads import DaemonPool
from ledger.records import Usage


@dataclass(frozen=True)
class JudgedRun:
    run: Run
    verdict: Verdict
    usage: Usage


def judge_runs(
    judge: Judge, asker: StructuredClient, runs: Sequence[Run], at_once: int, progress: Progress
) -> list[JudgedRun]:
    def one(run: Run) -> JudgedRun:
        own = asker.with_own_usage()
        return JudgedRun(run, judge.asking(own).judge(run), own.usage())

    pool = DaemonPool(at_once)
    progress.begin("Judging", len(runs))
    work = [pool.submit(partial(one, run)) for run in runs]
    try:
        for finished in as_completed(work):
            finished.result()
            progress.advance()
    finally:
        for each in work:
            each.cancel()
    return [each.result() for each in work]
