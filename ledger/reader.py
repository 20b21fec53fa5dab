"""Reading records and views. Readers use the published snapshot, so they never block a campaign."""

import contextlib
import json
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb

from ledger.errors import LedgerError, QueryError
from ledger.records import Record
from ledger.schema import is_current, migrate

SNAPSHOT = "ledger.duckdb"
# No other files, no downloads of extensions, and no way to turn either back on.
NO_EXTERNAL_ACCESS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "lock_configuration": True,
}

R = TypeVar("R", bound=Record)
Filter = str | int | Sequence[str] | Sequence[int]


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]


class LedgerReader:
    """Safe to share between threads, which take turns at its one connection."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._turn = threading.RLock()

    def read(self, kind: type[R], **where: Filter) -> list[R]:
        """Records in the order written. A filter is a value, or a list of accepted values."""
        rows = self._select("to_json(r)", kind, where, "ORDER BY rowid")
        return [kind.model_validate_json(text) for (text,) in rows]

    def last(self, kind: type[R], **where: Filter) -> R | None:
        rows = self._select("to_json(r)", kind, where, "ORDER BY rowid DESC LIMIT 1")
        return kind.model_validate_json(rows[0][0]) if rows else None

    def count(self, kind: type[Record], **where: Filter) -> int:
        return int(self._select("count(*)", kind, where)[0][0])

    def query(self, sql: str) -> Table:
        """Run one statement of a user's that only reads."""
        try:
            with self._turn:
                kinds = [statement.type for statement in self._connection.extract_statements(sql)]
                if kinds not in ([duckdb.StatementType.SELECT], [duckdb.StatementType.EXPLAIN]):
                    raise QueryError("The ledger is read-only. Give exactly one SELECT statement.")
                result = self._connection.execute(sql)
                return Table(tuple(column[0] for column in result.description), tuple(result.fetchall()))
        except duckdb.Error as error:
            raise QueryError(
                f"{error}\n`SHOW TABLES` lists the views, `DESCRIBE name` their columns."
            ) from error

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _select(self, what: str, kind: type[Record], where: dict[str, Filter], tail: str = "") -> list[Any]:
        accepted = {name: [v] if isinstance(v, str | int) else list(v) for name, v in where.items()}
        tests = [
            f'"{name}"::VARCHAR IN (SELECT unnest(from_json({json_literal(values)}, \'["VARCHAR"]\')))'
            for name, values in accepted.items()
        ]
        sql = f"SELECT {what} FROM records.{kind.table} r WHERE {' AND '.join(tests) or 'true'} {tail}"
        with self._turn:
            return self._connection.execute(sql).fetchall()


def json_literal(value: object) -> str:
    """Used instead of parameters: for each, DuckDB tries to import pandas, slowly, and can swallow Ctrl-C."""
    return "'" + json.dumps(value).replace("'", "''") + "'"


def open_snapshot(state: Path) -> LedgerReader:
    with current_snapshot(state) as path:
        return LedgerReader(_connect(path))


@contextlib.contextmanager
def current_snapshot(state: Path) -> Iterator[Path]:
    """A file in this release's format. Open it inside the block; it then stays readable.

    An older ledger is upgraded in a temporary copy, so reading never shuts out the release that wrote it.
    """
    path = state / SNAPSHOT
    if not path.is_file():
        raise LedgerError(f"There is no ledger in {state} yet. Start a campaign with `harvest run`.")
    with _connect(path) as connection:
        if is_current(connection, path):
            yield path
            return
    with tempfile.TemporaryDirectory(prefix="harvest-") as scratch:
        _upgrade(path, copy := Path(scratch) / SNAPSHOT)
        yield copy


def _connect(path: Path) -> duckdb.DuckDBPyConnection:
    try:
        return duckdb.connect(path, read_only=True, config=NO_EXTERNAL_ACCESS)
    except duckdb.Error as error:
        raise LedgerError(
            f"Cannot read {path}: {error}. Open it elsewhere only read-only; `harvest run` rewrites it."
        ) from error


def _upgrade(path: Path, copy: Path) -> None:
    try:
        if (log := path.with_name(f"{path.name}.wal")).exists():  # a killed writer's own file has one
            shutil.copyfile(log, copy.with_name(log.name))
        with duckdb.connect(shutil.copyfile(path, copy), config=NO_EXTERNAL_ACCESS) as connection:
            migrate(connection, path)
    except (duckdb.Error, OSError) as error:
        raise LedgerError(
            f"{path} is from an older Harvest, and a copy of it in {copy.parent.parent} could not be "
            f"upgraded: {error}. Check the space there, or set TMPDIR."
        ) from error
