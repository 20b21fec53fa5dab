"""Reads a web application's SQLite database for a model, without its passwords, and finds what changed."""

import contextlib
import re
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harvest.errors import InputError
from harvest.masking import Masker

QUERY_SECONDS = 10
MAX_ROWS_SHOWN = 60
MAX_ROWS_COMPARED = 50_000
MAX_VALUE_BYTES = 2**24
_PRIVATE_TABLE = re.compile(r"session|token|credential|secret|otk", re.IGNORECASE)
_PRIVATE_COLUMN = re.compile(
    r"passw|pwd|(^|_)pass($|_)|secret|token|(api|private|access)_?key|salt|hash|otp($|_)|cookie",
    re.IGNORECASE,
)
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)

Row = dict[str, object]
Snapshot = dict[str, dict[object, Row]]
"""Each table's rows, by their rowid, or by their content where the table has none."""


@dataclass(frozen=True)
class RowChange:
    """`values` are the whole row that was added or removed, or else the new values of a changed one."""

    table: str
    kind: Literal["added", "changed", "removed"]
    rowid: int | None
    values: Row


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Database:
    """A SQLite file, opened read-only for each call, as a reset replaces it."""

    def __init__(self, path: Path, mask: Masker) -> None:
        self._path, self._mask = path, mask

    def query(self, sql: str) -> str:
        """Run a model's query, in which private columns read as NULL. Return its rows or its error."""
        try:
            with self._connect() as db:
                private = _allow_only_reading(db)
                rows = (cursor := db.execute(sql)).fetchmany(MAX_ROWS_SHOWN + 1)
        except (sqlite3.Error, ValueError) as error:
            return f"It cannot run: {error}. Give one SELECT statement."
        lines = ["|".join(column[0] for column in cursor.description or ())]
        lines += ["|".join("" if value is None else str(value)[:200] for value in row) for row in rows]
        if len(rows) > MAX_ROWS_SHOWN:
            lines[-1] = "(and more rows)"
        return "\n".join(lines + [f"({name} is hidden)" for name in sorted(private)])

    def refusal(self, sql: str) -> str | None:
        """Return why a model's check may not make this query, if so. It is compiled, and not run."""
        if not re.match(r"\s*(select|with)\b", sql, re.IGNORECASE):
            return "its query must begin with SELECT or WITH"
        try:
            with self._connect() as db:
                private = _allow_only_reading(db)
                db.execute(f"EXPLAIN {sql}")
        except (sqlite3.Error, ValueError) as error:
            return f"its query cannot run: {error}"
        return f"its query reads {min(private)}, which may hold passwords or keys" if private else None

    def count(self, sql: str) -> int:
        with self._connect_for_own_use() as db:
            return int(db.execute(sql).fetchone()[0])

    def describe(self) -> str:
        """Return a line for each table that is not private, with its columns and its number of rows."""
        with self._connect_for_own_use() as db:
            return "\n".join(
                f"{name} ({rows} rows): {', '.join(columns)}" for name, columns, rows in _tables(db)
            )

    def snapshot(self) -> Snapshot:
        tables: Snapshot = {}
        with self._connect_for_own_use() as db:
            for name, columns, count in _tables(db):
                if count <= MAX_ROWS_COMPARED:
                    rest = f"{', '.join(map(quote_name, columns))} FROM {quote_name(name)}"
                    try:
                        keyed = [(row[0], row[1:]) for row in db.execute(f"SELECT _rowid_, {rest}")]
                    except sqlite3.OperationalError:  # WITHOUT ROWID
                        keyed = [(row, row) for row in db.execute(f"SELECT {rest}")]
                    tables[name] = {key: dict(zip(columns, row, strict=True)) for key, row in keyed}
        return tables

    @contextlib.contextmanager
    def _connect_for_own_use(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connect() as db:
                db.set_progress_handler(None, 0)
                db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 2**30)
                yield db
        except sqlite3.Error as error:
            fix = "Correct [environment.options] database."
            raise InputError(f"{self._path.name} cannot be read as SQLite: {error}. {fix}") from error

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        address, end = f"{self._path.absolute().as_uri()}?mode=ro", time.monotonic() + QUERY_SECONDS
        with contextlib.closing(sqlite3.connect(address, uri=True, timeout=30)) as db:
            db.text_factory = lambda data: self._mask(data.decode(errors="replace"))
            db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            db.set_progress_handler(lambda: time.monotonic() > end, 100_000)
            yield db


def _allow_only_reading(db: sqlite3.Connection) -> set[str]:
    """Return a set that gains each private column that a later statement asks for, and gets as NULL."""
    private: set[str] = set()

    def authorize(action: int, table: str | None, column: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and (
            _PRIVATE_TABLE.search(table or "") or _PRIVATE_COLUMN.search(column or "")
        ):
            private.add(f"{table}.{column}".rstrip("."))
            return sqlite3.SQLITE_IGNORE
        return sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY

    db.set_authorizer(authorize)
    return private


def _tables(db: sqlite3.Connection) -> Iterator[tuple[str, list[str], int]]:
    """Yield the name, the columns and the number of rows of each ordinary table, less what is private."""
    ordinary = "type = 'table' AND name NOT GLOB 'sqlite_*' AND sql NOT LIKE 'CREATE VIRTUAL%'"
    for (name,) in db.execute(f"SELECT name FROM sqlite_master WHERE {ordinary} ORDER BY name").fetchall():
        names = [column for (column,) in db.execute("SELECT name FROM pragma_table_info(?)", [name])]
        columns = [column for column in names if not _PRIVATE_COLUMN.search(column)]
        if columns and not _PRIVATE_TABLE.search(name):
            yield name, columns, db.execute(f"SELECT count(*) FROM {quote_name(name)}").fetchone()[0]


def changes_between(before: Snapshot, after: Snapshot) -> list[RowChange]:
    changes = []
    for table in sorted(before.keys() & after.keys()):
        old, new = before[table], after[table]
        for key in {**old, **new}:
            rowid = key if isinstance(key, int) else None
            if key not in old:
                changes.append(RowChange(table, "added", rowid, new[key]))
            elif key not in new:
                changes.append(RowChange(table, "removed", rowid, old[key]))
            elif values := {name: value for name, value in new[key].items() if old[key].get(name) != value}:
                changes.append(RowChange(table, "changed", rowid, values))
    return changes
