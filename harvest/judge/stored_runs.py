"""Judges many stored runs at once, and says what each verdict cost."""

from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass

from gaft import Run
from harvest.judge.judge import Judge
from harvest.judge.verdict import Verdict
from harvest.models.structured import StructuredClient
from harvest.progress import Progress
from harvest_core.threads import DaemonPool
from ledger.records import Usage


@dataclass(frozen=True)
class JudgedRun:
    """A stored run, its verdict, and what the verdict cost."""

    run: Run
    verdict: Verdict
    usage: Usage


def judge_runs(
    judge: Judge, client: StructuredClient, runs: Sequence[Run], max_concurrency: int, progress: Progress
) -> list[JudgedRun]:
    """Judge the runs in parallel, and return them in order. The first error cancels the rest."""

    def judge_one(run: Run) -> JudgedRun:
        own = client.with_own_usage()
        return JudgedRun(run, judge.with_model(own).judge(run), own.usage())

    pool = DaemonPool(max_concurrency)
    progress.begin("Judging", len(runs))
    work = [pool.submit(judge_one, run) for run in runs]
    try:
        for finished in as_completed(work):
            finished.result()
            progress.advance()
    finally:
        for each in work:
            each.cancel()
    return [each.result() for each in work]
