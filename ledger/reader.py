"""Reads records and views. Readers use the published snapshot, so they never block a campaign."""

import contextlib
import json
import shutil
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb

from harvest_core.scratch import scratch_folder
from ledger.errors import LedgerError, QueryError
from ledger.records import Correction, Finding, Mode, Record
from ledger.schema import expecting_known_tables, is_current, migrate
from ledger.standing import standing_condition

SNAPSHOT = "ledger.duckdb"
NO_EXTENSIONS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
NO_EXTERNAL_ACCESS = NO_EXTENSIONS | {"enable_external_access": False, "lock_configuration": True}

R = TypeVar("R", bound=Record)
Filter = str | int | Sequence[str] | Sequence[int]


@dataclass(frozen=True)
class QueryResult:
    columns: tuple[str, ...]
    rows: tuple[tuple[Any, ...], ...]


class LedgerReader:
    """Reads one ledger. Threads may share it, and take turns at its one connection."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._lock = threading.RLock()

    def read(self, kind: type[R], /, **where: Filter) -> list[R]:
        """Return the matching records that stand, in the order written. A filter is a value, or a list."""
        return self._read(kind, where, "")

    def last(self, kind: type[R], /, **where: Filter) -> R | None:
        return next(iter(self._read(kind, where, "DESC LIMIT 1")), None)

    def count(self, kind: type[Record], /, **where: Filter) -> int:
        return int(self._select("count(*)", f"records.{kind.table}", kind, where)[0][0])

    def query(self, sql: str) -> QueryResult:
        """Run one SELECT statement, which may be a user's. Anything else raises QueryError."""
        with self._allowing_only_select(sql):
            result = self._connection.execute(sql)
            return QueryResult(tuple(column[0] for column in result.description), tuple(result.fetchall()))

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _allowing_only_select(self, sql: str) -> Iterator[None]:
        """Refuse `sql` unless it is one SELECT, and turn DuckDB's errors in the block into QueryError."""
        try:
            with self._lock:
                kinds = self._statement_types(sql)
                if kinds == [duckdb.StatementType.EXPLAIN]:  # EXPLAIN ANALYZE runs what follows it
                    tails = text_from_each_token(sql)
                    explained = (t for t in tails if not t.lower().startswith(("explain", "analyze")))
                    kinds = self._statement_types(next(explained, ""))
                if kinds != [duckdb.StatementType.SELECT]:
                    raise QueryError("The ledger is read-only. Give exactly one SELECT statement.")
                yield
        except duckdb.Error as error:
            hint = "`SHOW TABLES` lists the views, `DESCRIBE name` their columns."
            raise QueryError(f"{error}\n{hint}") from error

    def _statement_types(self, sql: str) -> list[duckdb.StatementType]:
        return [statement.type for statement in self._connection.extract_statements(sql)]

    def _read(self, kind: type[R], where: dict[str, Filter], tail: str) -> list[R]:
        table, record, order = f"records.{kind.table}", "r", "rowid"
        if kind in (Finding, Mode) and self.last(Correction):  # the views are slower than the tables
            fields = ", ".join(f'"{name}" := r."{name}"' for name in kind.model_fields)
            table, record, order = f"standing.{kind.table}", f"struct_pack({fields})", "place"
        rows = self._select(f"to_json({record})", table, kind, where, f"ORDER BY {order} {tail}")
        return [kind.model_validate_json(text) for (text,) in rows]

    def _select(
        self, columns: str, table: str, kind: type[Record], where: dict[str, Filter], tail: str = ""
    ) -> list[Any]:
        lists = {name: json.dumps([v] if isinstance(v, str | int) else [*v]) for name, v in where.items()}
        conditions = [
            f'"{name}"::VARCHAR IN (SELECT unnest(from_json({sql_literal(values)}, \'["VARCHAR"]\')))'
            for name, values in lists.items()
        ]
        condition = " AND ".join([standing_condition(kind), *conditions])
        sql = f"SELECT {columns} FROM {table} r WHERE {condition} {tail}"
        with self._lock, expecting_known_tables():
            return self._connection.execute(sql).fetchall()


def sql_literal(text: str) -> str:
    """Quote text for SQL. For each bound parameter DuckDB tries to import pandas, and can swallow Ctrl-C."""
    return "'" + text.replace("'", "''") + "'"


def text_from_each_token(sql: str) -> list[str]:
    """Return the rest of the text from each SQL token on. DuckDB gives the tokens' offsets in bytes."""
    return [sql.encode()[start:].decode(errors="replace") for start, _ in duckdb.tokenize(sql)]


def open_snapshot(state: Path) -> LedgerReader:
    with current_snapshot(state) as path:
        return LedgerReader(_connect_read_only(path))


@contextlib.contextmanager
def current_snapshot(state: Path) -> Iterator[Path]:
    """Yield the path of a snapshot in this release's format. Once opened, it outlives the block.

    An older ledger is upgraded in a temporary copy, so the release that wrote it can still open it.
    """
    path = state / SNAPSHOT
    if not path.is_file():
        raise LedgerError(f"There is no ledger in {state} yet. Start a campaign with `harvest run`.")
    with _connect_read_only(path) as connection:
        if is_current(connection, path):
            yield path
            return
    with scratch_folder() as scratch:
        _migrate_copy(path, copy := scratch / SNAPSHOT)
        yield copy


def _connect_read_only(path: Path) -> duckdb.DuckDBPyConnection:
    try:
        return duckdb.connect(path, read_only=True, config=NO_EXTERNAL_ACCESS)
    except duckdb.Error as error:
        raise LedgerError(
            f"Cannot read {path}: {error}. Open it elsewhere only read-only; `harvest run` rewrites it."
        ) from error


def _migrate_copy(path: Path, copy: Path) -> None:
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
