"""An analyst's queries, over one ledger or several as if they were one."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import duckdb

from ledger.errors import QueryError
from ledger.reader import LedgerReader, Table, current_snapshot

_NUMBERED = ("campaign", "attempt")
_MIN_STRIDE = 1000


class Ledgers(LedgerReader):
    """`states` maps a name to a state folder. With several, each view holds the rows of them all."""

    def __init__(self, states: Mapping[str, Path]) -> None:
        self._names = list(states)
        self._scratch = tempfile.TemporaryDirectory(prefix="harvest-")
        quiet: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": self._scratch.name,
        }
        super().__init__(duckdb.connect(config=quiet))
        for index, state in enumerate(states.values()):
            with current_snapshot(state) as path:
                self._connection.execute(
                    f"ATTACH {_literal(str(path.absolute()))} AS ledger{index} (READ_ONLY)"
                )
        if len(states) == 1:
            self._connection.execute("USE ledger0")
        else:
            self._unite()
        self._connection.execute(
            f"SET allowed_directories = [{_literal(self._scratch.name)}]; "
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def select(self, sql: str) -> Table:
        self._require_select(sql)
        return self.query(sql)

    def write_parquet(self, sql: str, out: Path) -> None:
        """Written in our own folder first, which is the only one that the connection can reach."""
        self._require_select(sql)
        written = Path(self._scratch.name) / "rows.parquet"
        # DuckDB wraps the text in a COPY, which a closing semicolon would cut short.
        sql = sql.removesuffix(next((rest for rest in _rests(sql) if rest.startswith(";")), ""))
        try:
            self._connection.sql(f"{sql}\n").write_parquet(str(written))
        except duckdb.Error as error:
            raise QueryError(str(error)) from error
        shutil.copyfile(written, out)

    def modes_query(self, campaign: int | None, every: bool) -> str:
        """Each mode's size by round: in one campaign, in all, or in each ledger's last that has modes."""
        several = len(self._names) > 1
        ledger = "ledger, " if several else ""
        last = f"campaign IN (SELECT max(campaign) FROM modes {'GROUP BY ledger' if several else ''})"
        wanted = f"campaign = {campaign:d}" if campaign is not None else "true" if every else last
        return f"""
            SELECT {ledger}campaign, backbone, id, arg_max(label, round) AS label,
                   arg_max(category, round) AS category, min(round) AS first_round,
                   list(tasks ORDER BY round) AS tasks_by_round, arg_max(tasks, round) AS tasks,
                   arg_max(mechanism, round) AS mechanism
            FROM modes WHERE {wanted} GROUP BY {ledger}campaign, backbone, id
            ORDER BY campaign, arg_max(modes.tasks, round) DESC, max(modes.tasks) DESC, id
        """

    def close(self) -> None:
        super().close()
        self._scratch.cleanup()

    def _require_select(self, sql: str) -> None:
        """EXPLAIN ANALYZE runs what follows it, so that must be a SELECT too."""
        try:
            statements = self._connection.extract_statements(sql)
            if [statement.type for statement in statements] == [duckdb.StatementType.EXPLAIN]:
                explained = next(r for r in _rests(sql) if not r.lower().startswith(("explain", "analyze")))
                statements = self._connection.extract_statements(explained)
        except duckdb.Error as error:
            raise QueryError(str(error)) from error
        except StopIteration:
            statements = []
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise QueryError("The ledger is read-only. Give exactly one SELECT statement.")

    def _unite(self) -> None:
        """Campaigns and attempts are numbered apart, so that a query written for one ledger joins rightly."""
        views = self._connection.execute(
            "SELECT view_name, list(column_name) FROM duckdb_views() v JOIN duckdb_columns() c "
            "ON (c.database_name, c.schema_name, c.table_name) = (v.database_name, 'main', view_name) "
            "WHERE v.database_name = 'ledger0' AND v.schema_name = 'main' GROUP BY view_name"
        ).fetchall()
        numbers = " UNION ALL ".join(
            f"SELECT id FROM ledger{index}.records.campaigns "
            f"UNION ALL SELECT attempt FROM ledger{index}.records.plans"
            for index in range(len(self._names))
        )
        ((largest,),) = self._connection.execute(f"SELECT coalesce(max(id), 0) FROM ({numbers})").fetchall()
        stride = max(_MIN_STRIDE, 10 ** len(str(largest)))
        for view, columns in views:
            parts = []
            for index, name in enumerate(self._names):
                moved = ", ".join(f"{c} + {index * stride} AS {c}" for c in _NUMBERED if c in columns)
                replaced = f"REPLACE ({moved})" if moved else ""
                parts.append(f'SELECT {_literal(name)} AS ledger, * {replaced} FROM ledger{index}."{view}"')
            self._connection.execute(f'CREATE VIEW "{view}" AS {" UNION ALL BY NAME ".join(parts)}')


def _rests(sql: str) -> list[str]:
    """The text from each token on."""
    return [sql.encode()[start:].decode(errors="replace") for start, _ in duckdb.tokenize(sql)]


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
