"""Proposes a web task's checks from what its reference changed, with no model."""

import re
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from gaft import Element
from harvest.campaign.generate.database import Database, RowChange, quote_name
from harvest.campaign.generate.documents import Document
from harvest.campaign.generate.web_steps import relative_address
from harvest.records import Observation

MAX_CHECKS = 5
# Another valid solution would leave other rows in these.
_BOOKKEEPING = re.compile(r"(^|_)(logs?|fts\d?)($|_)|journal|history|audit|cache|^__|^ids$", re.IGNORECASE)
_TIME = re.compile(r"\d{4}-\d\d-\d\d|^(19|20)\d{6}(\d{6})?(\.\d+)?$|^1\d{9}(\d{3})?(\.\d+)?$")


def sql_checks(
    first: Sequence[RowChange], second: Sequence[RowChange], typed: Collection[str], database: Database
) -> list[Document]:
    """Return a check for each row that two runs changed alike. `database` is as the second left it."""
    earlier = {(change.table, change.kind, change.rowid): change.values for change in first}
    queries = []
    for change in second:
        values = earlier.get((change.table, change.kind, change.rowid))
        if values is not None and not _BOOKKEEPING.search(change.table):
            stable = {name: value for name, value in change.values.items() if values.get(name) == value}
            if conditions := _conditions(change, stable, typed):
                queries.append(f"SELECT count(*) FROM {_name(change.table)} WHERE {' AND '.join(conditions)}")
    return [{"sql": sql, "equals": database.count(sql)} for sql in list(dict.fromkeys(queries))[:MAX_CHECKS]]


def _conditions(change: RowChange, values: dict[str, object], typed: Collection[str]) -> list[str]:
    """Return conditions that find the row, without the times and the id that it happened to get."""
    conditions = []
    for name, value in values.items():
        is_time = _TIME.search(str(value)) and not any(str(value).startswith(text) for text in typed)
        is_new_id = change.kind == "added" and (name.lower() == "id" and value == change.rowid)
        is_left_blank = value in (None, "") and change.kind != "changed"
        if not (is_time or is_new_id or is_left_blank or isinstance(value, bytes)):
            conditions.append(_name(name) + (" IS NULL" if value is None else f" = {sql_literal(value)}"))
    if change.kind == "removed" and change.rowid is not None:  # by its values, an edit would pass too
        return [f"rowid = {change.rowid}"]
    return [f"rowid = {change.rowid}", *conditions] if conditions and change.kind == "changed" else conditions


def sql_literal(value: object) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


def _name(name: str) -> str:
    """Quote a name, unless it has an underscore, as almost no keyword does."""
    is_plain = re.fullmatch(r"\w*_\w*", name, re.ASCII) and not re.match(r"\d|current_", name, re.IGNORECASE)
    return name if is_plain else quote_name(name)


def answer_check(answer: str, request: str, elements: Sequence[Element]) -> Document | None:
    """Return a check for the longest text of the last page that the answer has, and the request lacks."""

    def holds(text: str, part: str) -> bool:
        return re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text, re.IGNORECASE) is not None

    texts = {text for element in elements for text in (element.name, element.value) if re.search(r"\w", text)}
    found = [text for text in texts if holds(answer, text) and not holds(request, text)]
    wanted = max(sorted(found), key=len, default=answer.rstrip("."))
    return {"read": "answer", "contains": wanted} if wanted else None


def page_checks(first: Observation, last: Observation, typed: Sequence[str], url: str) -> list[Document]:
    """Return checks that the page shows what was typed, or else that it is at the last address."""
    before, after = (" ".join(e.name for e in screen.elements) for screen in (first, last))
    if shown := [text for text in dict.fromkeys(typed) if text in after and text not in before]:
        return [{"read": "page", "contains": shown}]
    if last.url == first.url or not (address := relative_address(last.url, url)):
        return []
    return [{"read": "url", "matches": f"{re.escape(unquote(address))}$"}]
