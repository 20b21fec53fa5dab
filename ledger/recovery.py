"""Finds out whether the writer's ledger is damaged, so that it never replaces a good snapshot."""

import filecmp
import time
from pathlib import Path

import duckdb

from ledger.reader import NO_EXTERNAL_ACCESS


def set_aside_if_damaged(live: Path, snapshot: Path) -> Path | None:
    """Rename `live` if it is unreadable or has lost records, and `snapshot` is whole. Return its new path."""
    if not (live.exists() and snapshot.exists()) or filecmp.cmp(live, snapshot, shallow=False):
        return None
    published = _count_records(snapshot)
    if published is None or ((written := _count_records(live)) is not None and written >= published):
        return None
    aside = live.with_name(f"damaged-{time.time_ns()}.duckdb")
    if (log := live.with_name(f"{live.name}.wal")).exists():
        log.rename(aside.with_name(f"{aside.name}.wal"))
    return live.rename(aside)


def _count_records(path: Path) -> int | None:
    """Count a ledger's records, or return None if it is damaged. Reading each tests DuckDB's checksums."""
    try:
        with duckdb.connect(path, read_only=True, config=NO_EXTERNAL_ACCESS) as connection:
            tables = connection.sql("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'records'")
            queries = [
                f'SELECT count(*), max(hash(r)) FROM records."{name}" r' for (name,) in tables.fetchall()
            ]
            return sum(connection.sql(query).fetchall()[0][0] for query in queries)
    except duckdb.Error as error:
        if isinstance(error, duckdb.ConnectionException) or "Could not set lock" in str(error):
            raise  # another program has it open, which is no damage
        return None
