"""Lists runs as plain rows, which is many times quicker than reading their records."""

from typing import NamedTuple

from ledger.reader import LedgerReader
from ledger.records import CONTROL

_SHOWN = f"draw != '{CONTROL}' AND id NOT IN (SELECT unnest(rollouts) FROM records.breakages)"
_HELD_OUT = "SELECT DISTINCT task_id FROM records.rollouts WHERE split != 'search'"


class ListedRun(NamedTuple):
    """A rollout or an imported run. An imported run's `harness` is its arm."""

    id: str
    task_id: str
    domain: str
    harness: str
    conditions: str
    """The setting and the epoch. Runs are repeats of one another only if they share it."""
    draw: str
    status: str
    score: float | None
    judged: bool
    steps: int
    max_steps: int | None
    source: str | None
    path: str


def held_out_tasks(reader: LedgerReader) -> frozenset[str]:
    """Return the ids of the tasks that were ever run outside the search split."""
    return frozenset(task for (task,) in reader.query(_HELD_OUT).rows)


def list_search_rollouts(reader: LedgerReader, campaign: int) -> list[ListedRun]:
    """List the runs of search tasks that a campaign made or could reuse, by task and then oldest first."""
    sql = f"""
        SELECT id, task_id, domain, harness, setting || '/' || epoch, draw, status, score, judge IS NOT NULL,
               steps, max_steps, source, path
        FROM records.rollouts r
        LEFT JOIN (SELECT setting, number AS epoch, max_steps FROM records.epochs) USING (setting, epoch)
        WHERE {_SHOWN} AND task_id NOT IN ({_HELD_OUT}) AND setting IN (
            SELECT setting FROM records.rollouts WHERE campaign = {campaign:d}
            OR id IN (SELECT rollout FROM records.findings WHERE campaign = {campaign:d}))
        ORDER BY task_id, min(r.rowid) OVER (PARTITION BY harness),
                 min(r.rowid) OVER (PARTITION BY harness, draw), repeat
    """
    return list(map(ListedRun._make, reader.query(sql).rows))


def list_imported_runs(reader: LedgerReader, imported: int) -> list[ListedRun]:
    sql = f"""
        SELECT id, task_id, domain, arm, '', '', status, score, false, steps, max_steps, NULL, path
        FROM records.imported_runs WHERE campaign = {imported:d} ORDER BY task_id, rowid
    """
    return list(map(ListedRun._make, reader.query(sql).rows))


def list_patched_harnesses(reader: LedgerReader, campaign: int) -> dict[str, tuple[int, str]]:
    """Return, for each harness that a patch made, the first attempt that did and the harness it patched."""
    sql = f"""
        SELECT harness, min(attempt), arg_min(base, attempt) FROM standing.patches
        JOIN standing.plans USING (attempt) WHERE campaign = {campaign:d} AND harness != base GROUP BY harness
    """
    return {harness: (attempt, base) for harness, attempt, base in reader.query(sql).rows}
