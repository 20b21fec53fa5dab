"""Renders a page. All text passes through here, where it is escaped, redacted and cut to length."""

import base64
import hashlib
import re
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from statistics import fmean

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from harvest.errors import InputError
from harvest.formatting import counted, percent
from harvest.records import explain_stop

MAX_TEXT_CHARS = 1500
# A shorter id cannot be told from an ordinary word or number.
MIN_DISTINCTIVE_ID_CHARS = 6


def write_page(template: str, page: object, out: Path, hidden: Collection[str] = ()) -> None:
    """Render a template to `out`, removing the task ids in `hidden`, which a diff or an error may name."""
    redact = partial(_redact, task_id_pattern(hidden))
    jinja = Environment(
        loader=PackageLoader("harvest.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=redact,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(percent=percent, points=_signed_points, counted=counted, digest=_script_hash)
    jinja.filters.update(explain_stop=explain_stop, mean=fmean)
    jinja.filters["as_data"] = lambda data: htmlsafe_json_dumps(_redact_all(data, redact), separators=",:")
    text = jinja.get_template(template).render(page=page)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place with --out.") from error


def task_id_pattern(task_ids: Collection[str]) -> re.Pattern[str]:
    """Return a pattern that matches any of the ids as a whole word, in any case."""
    ids = sorted((name for name in task_ids if len(name) >= MIN_DISTINCTIVE_ID_CHARS), key=len, reverse=True)
    choices = "|".join(map(re.escape, ids)) or "(?!)"
    return re.compile(rf"(?<![a-z0-9])(?:{choices})(?![a-z0-9])", re.IGNORECASE)


def _redact(held_out: re.Pattern[str], value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    text = held_out.sub("[held-out task]", value)
    extra = len(text) - MAX_TEXT_CHARS
    return f"{text[:MAX_TEXT_CHARS]}… [{counted(extra, 'more character')}]" if extra > 0 else text


def _redact_all(value: object, redact: Callable[[object], object]) -> object:
    if isinstance(value, dict):
        return {name: _redact_all(field, redact) for name, field in value.items()}
    return [_redact_all(each, redact) for each in value] if isinstance(value, tuple | list) else redact(value)


def _script_hash(script: str) -> Markup:
    """Return the hash by which the page's Content-Security-Policy allows this script alone."""
    return Markup(f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'")


def _signed_points(change: float) -> str:
    """Format a change in points, with a typeset minus and no sign on zero."""
    size = f"{abs(100 * change):.1f}"
    return size if size == "0.0" else ("+" if change > 0 else "\N{MINUS SIGN}") + size
