"""Renders a page. All text passes through here, where it is escaped, redacted and cut to length."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_eval_context
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from harvest.errors import InputError
from harvest.formatting import counted, format_dollars, percent, printable
from harvest.gates.wording import tasks_measured
from ledger.corrections import correction_details, describe_correction

MAX_TEXT_CHARS = 1500
# A shorter id cannot be told from an ordinary word or number.
MIN_DISTINCTIVE_ID_CHARS = 6
_WORD = re.compile("[a-z0-9]+")


class Redactor:
    """Removes the ids of held-out tasks, which a diff, an error or an agent's words may name."""

    def __init__(self, task_ids: Collection[str]) -> None:
        self._pattern = task_id_pattern(task_ids)
        # Trying hundreds of ids at every word is slow, and most texts lack the rarest word of each.
        ids = [_WORD.findall(name.lower()) for name in task_ids if len(name) >= MIN_DISTINCTIVE_ID_CHARS]
        uses = Counter(word for words in ids for word in words)
        self._clues = {min(words, key=lambda word: (uses[word], -len(word)), default="") for words in ids}

    def text(self, text: str) -> str:
        if self._clues and not self._clues.isdisjoint(["", *_WORD.findall(text.lower())]):
            return self._pattern.sub("[held-out task]", text)
        return text

    def all(self, value: object) -> object:
        """Redact every text within dictionaries and sequences."""
        if isinstance(value, dict):
            return {name: self.all(field) for name, field in value.items()}
        if isinstance(value, tuple | list):
            return [self.all(each) for each in value]
        return self.text(value) if isinstance(value, str) else value


_REDACTOR: ContextVar[Redactor] = ContextVar("redactor")


def render_page(template: str, page: object, hidden: Collection[str] = ()) -> str:
    return "".join(stream_page(template, page, hidden))


def stream_page(template: str, page: object, hidden: Collection[str] = ()) -> Iterator[str]:
    """Render a template bit by bit, removing the task ids in `hidden`."""
    token = _REDACTOR.set(Redactor(hidden))
    try:
        yield from _templates().get_template(template).generate(page=page)
    finally:
        _REDACTOR.reset(token)


def write_page(template: str, page: object, out: Path) -> None:
    save_page(render_page(template, page), out)


def save_page(text: str, out: Path) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place with --out.") from error


@cache
def _templates() -> Environment:
    """Return the templates. A server renders them again and again, and compiles each only once."""
    jinja = Environment(
        loader=PackageLoader("harvest.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(percent=percent, points=_signed_points, counted=counted, digest=_script_hash)
    jinja.filters.update(describe_correction=describe_correction, correction_details=correction_details)
    jinja.filters.update(dollars=format_dollars, printable=printable, tasks_measured=tasks_measured)
    jinja.filters["as_data"] = partial(htmlsafe_json_dumps, separators=",:")
    return jinja


def task_id_pattern(task_ids: Collection[str]) -> re.Pattern[str]:
    """Return a pattern that matches any of the ids as a whole word, in any case."""
    ids = sorted((name for name in task_ids if len(name) >= MIN_DISTINCTIVE_ID_CHARS), key=len, reverse=True)
    choices = "|".join(map(re.escape, ids)) or "(?!)"
    return re.compile(rf"(?<![a-z0-9])(?:{choices})(?![a-z0-9])", re.IGNORECASE)


@pass_eval_context  # so that Jinja does not apply one page's redaction to a constant, for all pages
def _finalize(_: object, value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    text = _REDACTOR.get().text(value)
    if len(text) <= MAX_TEXT_CHARS:
        return text
    kept = re.sub(r"\s\S{0,40}$", "", text[:MAX_TEXT_CHARS])  # it ends with a whole word
    return f"{kept} … [{counted(len(text) - len(kept), 'more character')}]"


def _script_hash(script: str) -> Markup:
    """Return the hash by which the page's Content-Security-Policy allows this script alone."""
    return Markup(f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'")


def _signed_points(change: float) -> str:
    """Format a change in points, with a typeset minus and no sign on zero."""
    size = f"{abs(100 * change):.1f}"
    return size if size == "0.0" else ("+" if change > 0 else "\N{MINUS SIGN}") + size
