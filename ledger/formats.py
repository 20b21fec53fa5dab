"""A query's rows as JSON values or as CSV."""

import csv
import io
import json
import math
from decimal import Decimal

from ledger.reader import QueryResult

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
