"""Writes a ledger, and publishes the snapshot that readers see."""

import contextlib
import fcntl
import json
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar, cast

import duckdb

from harvest_core.threads import start_thread
from ledger import inbox
from ledger.errors import LedgerBusyError, LedgerError, TablesDifferError
from ledger.reader import NO_EXTERNAL_ACCESS, SNAPSHOT, Filter, LedgerReader, R, open_snapshot, sql_literal
from ledger.records import Correction, Record
from ledger.recovery import set_aside_if_damaged
from ledger.schema import migrate
from ledger.standing import NOT_WITHDRAWN, WITHDRAWABLE

PUBLISH_EVERY_SECONDS = 5.0
INBOX_EVERY_SECONDS = 0.25
_AFFECT_OTHERS = ("breakages", "corrections")
"""The tables whose records change what is read from other tables."""

T = TypeVar("T")


class Ledger(LedgerReader):
    """A ledger open for writing, which locks out other writers. A record is on disk when `add` returns.

    While it is open, it takes in the corrections that other processes leave in the inbox.
    """

    def __init__(self, state: Path) -> None:
        self._state, self._snapshot = state, state / SNAPSHOT
        self._live = state / "live" / SNAPSHOT
        self.added = 0
        """The records added since it was opened."""
        with contextlib.ExitStack() as resources:
            resources.enter_context(_hold_write_lock(state))
            with self._as_ledger_error():
                self.damaged_copy = set_aside_if_damaged(self._live, self._snapshot)
                self._create_live_file()
                super().__init__(
                    resources.enter_context(duckdb.connect(self._live, config=NO_EXTERNAL_ACCESS))
                )
                migrate(self._connection, self._live)
            self._column_types = self._read_column_types()
            self._cache: dict[str, dict[str, Any]] = defaultdict(dict)
            self.publish()
            self._take_in_corrections()
            self._resources = resources.pop_all()
        self._closed = threading.Event()
        start_thread(self._watch_inbox)

    def read(self, kind: type[R], /, **where: Filter) -> list[R]:
        return list(self._cached(super().read, kind, where))

    def last(self, kind: type[R], /, **where: Filter) -> R | None:
        return self._cached(super().last, kind, where)

    def add(self, *records: Record) -> None:
        """Append the records, all or none."""
        for kind in {type(record) for record in records}:
            if missing := kind.model_fields.keys() - self._column_types.get(kind.table, {}).keys():
                raise TablesDifferError(f"records.{kind.table} lacks {', '.join(sorted(missing))}.")
        with self._lock, self._as_ledger_error():
            self._connection.begin()
            try:
                for table, group in groupby(records, lambda record: record.table):
                    for changed in list(self._cache) if table in _AFFECT_OTHERS else [table]:
                        self._cache.pop(changed, None)
                    rows = sql_literal(json.dumps([record.model_dump(mode="json") for record in group]))
                    types = json.dumps([self._column_types[table]])
                    self._connection.execute(
                        f"INSERT INTO records.{table} BY NAME SELECT unnest(entry) "
                        f"FROM (SELECT unnest(from_json_strict({rows}, '{types}')) AS entry)"
                    )
                    self._require_unique_keys(table)
            except BaseException:
                self._connection.rollback()
                raise
            self._connection.commit()
            self.added += len(records)
        if time.monotonic() > self._next_publication:
            self.publish()

    def publish(self) -> None:
        """Replace the snapshot that readers see. A reader that has it open keeps the old one."""
        with self._lock, self._as_ledger_error():
            started = time.monotonic()
            self._connection.execute("CHECKPOINT")
            partial = self._live.with_name("snapshot.partial")
            shutil.copyfile(self._live, partial)
            partial.replace(self._snapshot)
        # However large the ledger grows, copying it takes a small share of the time.
        self._next_publication = started + max(PUBLISH_EVERY_SECONDS, 50 * (time.monotonic() - started))

    @contextlib.contextmanager
    def unchanging(self) -> Iterator[None]:
        """Keep other threads from adding records, so that the block's reads agree with one another."""
        with self._lock:
            yield

    def close(self) -> None:
        with self._lock, self._resources:
            self._closed.set()
            self.publish()

    def _watch_inbox(self) -> None:
        while not self._closed.wait(INBOX_EVERY_SECONDS):
            # After an error the files stay for the next look. The command's own writes will report it.
            with contextlib.suppress(LedgerError, OSError, duckdb.Error), self._lock:
                if not self._closed.is_set():
                    self._take_in_corrections()

    def _take_in_corrections(self) -> None:
        """Add and publish the inbox's corrections, and only then delete their files, so a kill loses none."""
        if waiting := inbox.waiting(self._state):
            known = {each.id for each in self.read(Correction)}
            self.add(*{each.id: each for each in waiting.values() if each.id not in known}.values())
            self.publish()
            for path in waiting:
                path.unlink(missing_ok=True)

    def _cached(self, read: Callable[..., T], kind: type[Record], where: dict[str, Filter]) -> T:
        """Return `read(kind, **where)`, from a cache that holds until `add` changes that table."""
        with self._lock:
            cache, key = (
                self._cache[kind.table],
                json.dumps([read.__name__, kind.__name__, where], default=list),
            )
            if key not in cache:
                cache[key] = read(kind, **where)
            return cast(T, cache[key])

    def _require_unique_keys(self, table: str) -> None:
        if key := WITHDRAWABLE.get(table):
            sql = f"SELECT {key} FROM records.{table} WHERE {NOT_WITHDRAWN} GROUP BY ALL HAVING count(*) > 1"
            if repeated := self._connection.execute(sql).fetchone():
                raise duckdb.ConstraintException(f"{table} has ({key}) = {repeated} twice.")

    def _create_live_file(self) -> None:
        """Make the live file by renaming, so that a kill never leaves half of one."""
        if self._live.exists():
            return
        partial = self._live.with_name("new.partial")
        partial.unlink(missing_ok=True)
        if self._snapshot.exists():
            shutil.copyfile(self._snapshot, partial)
        else:
            duckdb.connect(partial).close()
        partial.replace(self._live)

    def _read_column_types(self) -> dict[str, dict[str, str]]:
        """Return the type of each column of each table."""
        rows = self._connection.execute(
            "SELECT table_name, json_group_object(column_name, data_type) "
            "FROM information_schema.columns WHERE table_schema = 'records' GROUP BY table_name"
        )
        return {table: json.loads(columns) for table, columns in rows.fetchall()}

    @contextlib.contextmanager
    def _as_ledger_error(self) -> Iterator[None]:
        try:
            yield
        except duckdb.ConstraintException as error:
            raise LedgerError(
                f"The ledger already holds this record, and records never change: {error}"
            ) from error
        except (duckdb.Error, OSError) as error:
            raise LedgerError(
                f"Cannot write {self._live}: {error}. Check the disk's space and permissions, then run again."
            ) from error


def add_correction(state: Path, correction: Correction, seconds: float) -> bool:
    """Add a correction, whether or not another process is writing. Return whether readers now see it.

    If they do not within `seconds`, it is still safe in the inbox, where the next writer finds it.
    """
    path, deadline = inbox.post(state, correction), time.monotonic() + seconds
    while path.exists() and time.monotonic() <= deadline:
        try:
            Ledger(state).close()
        except LedgerBusyError:
            time.sleep(INBOX_EVERY_SECONDS / 5)
    return not path.exists()


@contextlib.contextmanager
def open_locked(state: Path) -> Iterator[LedgerReader]:
    """Yield a reader of all records, published or not, with writers locked out, even on a full disk."""
    with (
        _hold_write_lock(state),
        open_snapshot(state / "live" if (state / "live" / SNAPSHOT).exists() else state) as reader,
    ):
        yield reader


@contextlib.contextmanager
def _hold_write_lock(state: Path) -> Iterator[None]:
    (state / "live").mkdir(parents=True, exist_ok=True)
    with (state / "live" / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LedgerBusyError(
                f"Another Harvest is writing to {state}. Wait for it, or stop it. "
                "`harvest status` and `harvest sql` work meanwhile."
            ) from None
        yield
