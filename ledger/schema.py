"""The schema's version, and the numbered steps that bring an older ledger up to it."""

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path

import duckdb

from ledger.errors import LedgerError, TablesDifferError

MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("[0-9]*"))
VIEWS = Path(__file__).parent / "views"
"""The public views. They may gain columns and never lose one. They hold no data, so need no migration."""


def is_current(connection: duckdb.DuckDBPyConnection, path: Path) -> bool:
    """Whether the ledger has this release's tables and views. A newer format raises LedgerError."""
    version = _query_int(connection, "SELECT max(version) FROM schema_version")
    if version > len(MIGRATIONS):
        raise LedgerError(f"{path} has format {version}, newer than this Harvest reads. Upgrade Harvest.")
    return version == len(MIGRATIONS) and _query_int(connection, "FROM records.views") == _views_checksum()


@contextlib.contextmanager
def expecting_known_tables() -> Iterator[None]:
    """Raise TablesDifferError where our own SQL misses a table or a column."""
    try:
        yield
    except (duckdb.CatalogException, duckdb.BinderException) as error:
        raise TablesDifferError(error) from error


@expecting_known_tables()
def migrate(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Apply the missing steps and rebuild the views, all or nothing."""
    if is_current(connection, path):
        return
    version = _query_int(connection, "SELECT max(version) FROM schema_version")
    connection.begin()
    connection.execute(
        "CREATE SCHEMA IF NOT EXISTS records; CREATE TABLE IF NOT EXISTS schema_version (version INTEGER)"
    )
    for number, step in enumerate(MIGRATIONS[version:], start=version + 1):
        connection.execute(_scripts_in(step))
        connection.execute(f"INSERT INTO schema_version VALUES ({number})")
    connection.execute(_scripts_in(VIEWS))
    connection.execute(f"CREATE OR REPLACE VIEW records.views AS SELECT {_views_checksum()} AS checksum")
    connection.commit()


def _query_int(connection: duckdb.DuckDBPyConnection, sql: str) -> int:
    try:
        return int(connection.execute(sql).fetchall()[0][0])
    except duckdb.CatalogException:
        return 0


def _views_checksum() -> int:
    return zlib.crc32(_scripts_in(VIEWS).encode())


def _scripts_in(folder: Path) -> str:
    return "\n;".join(script.read_text(encoding="utf-8") for script in sorted(folder.glob("*.sql")))
