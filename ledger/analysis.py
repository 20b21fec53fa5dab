"""Runs a user's SQL over one ledger, or several as if they were one, and formats the rows."""

import contextlib
import csv
import io
import json
import math
import shutil
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from harvest_core.scratch import scratch_folder
from ledger.reader import (
    NO_EXTENSIONS,
    LedgerReader,
    QueryResult,
    current_snapshot,
    sql_literal,
    text_from_each_token,
)

if TYPE_CHECKING:
    from pandas import DataFrame

_NUMBERED = ("campaign", "attempt")
_MIN_STRIDE = 1000


class CombinedLedgers(LedgerReader):
    """A reader over named state folders. With several, each view holds the rows of them all."""

    def __init__(self, state_folders: Mapping[str, Path]) -> None:
        self._names = list(state_folders)
        self._resources = contextlib.ExitStack()
        self._scratch = self._resources.enter_context(scratch_folder())
        super().__init__(duckdb.connect(config=NO_EXTENSIONS | {"temp_directory": str(self._scratch)}))
        for index, state in enumerate(state_folders.values()):
            with current_snapshot(state) as path:
                file = sql_literal(str(path.absolute()))
                self._connection.execute(f"ATTACH {file} AS ledger{index} (READ_ONLY)")
        if len(state_folders) == 1:
            self._connection.execute("USE ledger0")
        else:
            self._create_union_views()
        self._connection.execute(
            f"SET allowed_directories = [{sql_literal(str(self._scratch))}]; "
            "SET enable_external_access = false; SET lock_configuration = true"
        )

    def write_parquet(self, sql: str, out: Path) -> None:
        """Write a query's rows to `out`, by way of the only folder that the connection can reach."""
        written = self._scratch / "rows.parquet"
        with self._allowing_only_select(sql):
            # DuckDB wraps the text in a COPY, which a closing semicolon would cut short.
            ending = next((tail for tail in text_from_each_token(sql) if tail.startswith(";")), "")
            self._connection.sql(f"{sql.removesuffix(ending)}\n").write_parquet(str(written))
        shutil.copyfile(written, out)

    def data_frame(self, sql: str) -> "DataFrame":
        """Return a query's rows as a pandas data frame."""
        with self._allowing_only_select(sql):
            return self._connection.execute(sql).df()

    def close(self) -> None:
        super().close()
        self._resources.close()

    def _create_union_views(self) -> None:
        """Create each view over all ledgers, offsetting campaign and attempt numbers to keep joins apart."""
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
                shifted = ", ".join(f"{c} + {index * stride} AS {c}" for c in _NUMBERED if c in columns)
                replace = f"REPLACE ({shifted})" if shifted else ""
                parts.append(f'SELECT {sql_literal(name)} AS ledger, * {replace} FROM ledger{index}."{view}"')
            union = " UNION ALL BY NAME ".join(parts)
            self._connection.execute(f'CREATE VIEW "{view}" WITH (DEFER_BINDING) AS {union}')


def modes_query(
    campaign: int | None, all_campaigns: bool, *, several: bool, unexplained: bool = False
) -> str:
    """Return SQL for each mode's size and cost: in one campaign, in all, or in the last with modes.

    `several` says that several ledgers are read. With `unexplained`, each campaign also has a row, with no
    id, for the failures that are in no mode.
    """
    ledger = "ledger, " if several else ""
    last = f"""campaign IN (
        SELECT coalesce(max(campaign) FILTER (id IS NOT NULL), max(campaign))
        FROM (FROM sizes UNION ALL BY NAME FROM lost) {"GROUP BY ledger" if ledger else ""})"""
    wanted = f"campaign = {campaign:d}" if campaign is not None else "true" if all_campaigns else last
    return f"""
        WITH sizes AS MATERIALIZED (
            SELECT {ledger}campaign, backbone, id, arg_max(label, round) AS label,
                   arg_max(category, round) AS category, min(round) AS first_round,
                   list(tasks ORDER BY round) AS tasks_by_round, arg_max(tasks, round) AS tasks,
                   arg_max(mechanism, round) AS mechanism, bool_or(muted) AS muted
            FROM modes GROUP BY ALL
        ), lost AS MATERIALIZED (
            SELECT {ledger}campaign, mode AS id, arg_max(label, round) AS label,
                   min(round) AS first_round, list(tasks ORDER BY round) AS tasks_by_round,
                   arg_max(points, round) AS points, list(points ORDER BY round) AS points_by_round,
                   list(arm ORDER BY round) FILTER (arm IS NOT NULL) AS arms
            FROM mode_costs WHERE diagnosed GROUP BY ALL
        )
        FROM (
            SELECT sizes.*, own.points, own.points_by_round, rest.points AS unexplained_points
                   {", own.tasks_by_round AS tasks_by_arm, own.arms" if unexplained else ""}
            FROM sizes
            LEFT JOIN lost own ON own.campaign = sizes.campaign AND own.id = sizes.id
            LEFT JOIN lost rest ON rest.campaign = sizes.campaign AND rest.id IS NULL
            {"UNION ALL BY NAME FROM lost WHERE id IS NULL" if unexplained else ""}
        )
        WHERE {wanted}
        ORDER BY campaign, {"points DESC," if unexplained else ""} tasks DESC,
                 list_max(tasks_by_round) DESC, id
    """


# A spreadsheet runs a cell that begins with one of these, in either width.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def to_json_rows(result: QueryResult) -> list[dict[str, object]]:
    """Return one JSON object for each row. A repeated column name gets a number, so no value is lost."""
    names: list[str] = []
    for column in result.columns:
        name, number = column, 0
        while name in names or (number and name in result.columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return [dict(zip(names, map(_json_value, row), strict=True)) for row in result.rows]


def to_csv(result: QueryResult) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_csv_cell(value) for value in row] for row in (result.columns, *result.rows))
    return text.getvalue()


def _json_value(value: object) -> object:
    if isinstance(value, Decimal | float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_json_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    return value if value is None or isinstance(value, str | int) else str(value)


def _csv_cell(value: object) -> object:
    if isinstance(value, list | tuple | dict):
        return json.dumps(_json_value(value), ensure_ascii=False)
    if value is None or isinstance(value, int | float | Decimal):
        return value
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")) else text
