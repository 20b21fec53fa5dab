"""Renders prompts from Jinja files. Every value put into one is quoted, unless the file says otherwise."""

import hashlib
import json
from enum import Enum
from pathlib import Path
from typing import ClassVar

import jinja2

from harvest.errors import InputError
from harvest.records import to_valid_utf8
from harvest.validation import closest_match
from harvest_core.files import read_text

SUFFIX = ".jinja"
# Likely slips for that suffix, which get an error. Backups, such as .jinja.bak, are left alone.
_WRONG_SUFFIXES = (".jinja.txt", ".jinja2", ".j2")
# JSON leaves these line breaks as they are.
_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class Verbatim(str):
    """Text that needs no further quoting."""


def quoted(value: object) -> str:
    """Return the value as one line of JSON, so that nothing in it can end the quotation early."""
    return to_valid_utf8(json.dumps(value, ensure_ascii=False, default=str)).translate(_BREAKS)


def fenced(text: str) -> Verbatim:
    """Wrap the text, unchanged, in tags that it does not contain."""
    text = to_valid_utf8(text)
    tag = f"data-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    while tag in text:
        tag += "x"
    return Verbatim(f"<{tag}>\n{text}\n</{tag}>")


def clipped(text: str, max_chars: int) -> str:
    """Shorten a text by cutting out its middle, since conclusions and errors come last."""
    if len(text) <= max_chars:
        return text
    half = max_chars // 2
    return f"{text[:half]} [{len(text) - max_chars} characters left out] {text[-half:]}"


class PromptFiles:
    """A folder of built-in prompts, each of which a file of the same name in `overrides` replaces."""

    builtin_folder: ClassVar[Path]

    def __init__(self, overrides: Path | None = None) -> None:
        self._overrides = overrides
        self._override_texts: dict[str, str] = {}
        loaders = [jinja2.DictLoader(self._override_texts), jinja2.FileSystemLoader(self.builtin_folder)]
        self._jinja = jinja2.Environment(
            loader=jinja2.ChoiceLoader(loaders),
            undefined=jinja2.StrictUndefined,
            finalize=_quote_unless_verbatim,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._jinja.filters.update(fenced=fenced, clipped=clipped, verbatim=Verbatim)
        for path in sorted(overrides.glob("[!.]*")) if overrides else ():
            if path.name.lower().endswith((SUFFIX, *_WRONG_SUFFIXES)):
                self._load_override(path)

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._jinja.get_template(name + SUFFIX).render(values).strip()
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise InputError(
                f"The prompt {name}{SUFFIX} cannot be filled in: {error}. It is given "
                f"{', '.join(values) or 'nothing'}. Correct or remove your copy in {self._overrides}."
            ) from error

    def overridden(self) -> list[str]:
        """List the file names of the prompts that the user has replaced."""
        return list(self._override_texts)

    def sources(self) -> dict[str, str]:
        """Return the text of each prompt in force, by file name."""
        paths = self.builtin_folder.glob(f"[!.]*{SUFFIX}")
        return {path.name: path.read_text(encoding="utf-8") for path in paths} | self._override_texts

    def _load_override(self, path: Path) -> None:
        """Read and check a user's prompt now, so that a mistake in it costs no rollouts."""
        names = sorted(builtin.name for builtin in self.builtin_folder.glob(f"*{SUFFIX}"))
        if path.name not in names:
            close = closest_match(path.name, names) or " or ".join(names)
            raise InputError(f"{path}: replaces no prompt. Name it {close}, or remove it.")
        self._override_texts[path.name] = read_text(path, "Write the prompt there, or remove it.")
        try:
            self._jinja.get_template(path.name)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.message} Correct that line.") from error
        except (RecursionError, SyntaxError) as error:  # Python limits the blocks that Jinja compiles to
            raise InputError(f"{path}: is nested too deeply. Use fewer blocks within blocks.") from error


def _quote_unless_verbatim(value: object) -> object:
    if isinstance(value, Enum):
        return value.value
    return value if isinstance(value, Verbatim | jinja2.Undefined) else quoted(value)
