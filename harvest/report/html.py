"""Renders a page. All text passes through here, where it is escaped, censored and bounded."""

import base64
import hashlib
import re
from collections.abc import Callable, Collection
from dataclasses import is_dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from harvest.errors import InputError
from harvest.formatting import counted, percent

MAX_TEXT_CHARS = 1500
# A shorter id cannot be told from an ordinary word or number.
MIN_DISTINCTIVE_ID_CHARS = 6


def write_page(template: str, page: object, out: Path, hidden: Collection[str] = ()) -> None:
    """`hidden` are task ids to strike from any text: a rejected patch or a test's output may name one."""
    censor = _censor(hidden)
    environment = Environment(
        loader=PackageLoader("harvest.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=censor,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, points=_points, counted=counted, digest=_digest)
    environment.filters["as_data"] = lambda value: htmlsafe_json_dumps(_plain(value, censor), separators=",:")
    text = environment.get_template(template).render(page=page)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place with --out.") from error


def _censor(hidden: Collection[str]) -> Callable[[object], object]:
    names = sorted((name for name in hidden if len(name) >= MIN_DISTINCTIVE_ID_CHARS), key=len, reverse=True)
    pattern = re.compile(rf"(?<![a-zA-Z0-9])(?:{'|'.join(map(re.escape, names))})(?![a-zA-Z0-9])")

    def censor(value: object) -> object:
        if not isinstance(value, str) or isinstance(value, Markup):
            return value
        text = pattern.sub("[held-out task]", value) if names else value
        extra = len(text) - MAX_TEXT_CHARS
        return f"{text[:MAX_TEXT_CHARS]}… [{counted(extra, 'more character')}]" if extra > 0 else text

    return censor


def _plain(value: object, censor: Callable[[object], object]) -> object:
    """Records as JSON's types, with their text censored like any other."""
    if is_dataclass(value):
        return {name: _plain(field, censor) for name, field in vars(value).items()}
    return [_plain(each, censor) for each in value] if isinstance(value, tuple | list) else censor(value)


def _digest(script: str) -> Markup:
    """The name by which a page's policy lets this script run, and no other."""
    return Markup(f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'")


def _points(change: float) -> str:
    """With a typeset minus, and no sign on zero."""
    size = f"{abs(100 * change):.1f}"
    return size if size == "0.0" else ("+" if change > 0 else "\N{MINUS SIGN}") + size
