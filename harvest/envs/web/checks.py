"""Decides a task's checks. One that cannot run raises InfrastructureError, and is never a failure."""

import contextlib
import re
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote, urljoin

from playwright.sync_api import Error, Page

from harvest.envs.web.app import App
from harvest.envs.web.options import WebOptions
from harvest.envs.web.placeholders import filled
from harvest.envs.web.tabs import Tabs, in_frame
from harvest.envs.web.taskfile import WebCheck
from harvest.errors import InfrastructureError
from harvest.masking import Masker

MAX_DOWNLOAD_BYTES = 2**24
_TEXT_OR_VALUE = """(nodes) => nodes.map((node) => node.tagName === "SELECT"
    ? Array.from(node.selectedOptions, (option) => option.label).join(", ")
    : node.matches("input, textarea") ? node.value : node.innerText ?? node.textContent)"""


class _AbsentError(Exception):
    """What a check reads is not there, which fails it."""


def address(text: str, values: Mapping[str, str]) -> str:
    """Fill in an address that may count from the application's."""
    escaped = {name: value if name == "url" else quote(value) for name, value in values.items()}
    return urljoin(values["url"], filled(text, escaped))


def page_text(tabs: Tabs) -> str:
    return " ".join(tabs.read(lambda page: [in_frame(frame, "text") for frame in page.frames if frame.url]))


@dataclass(frozen=True)
class Checker:
    options: WebOptions
    app: App
    tabs: Tabs
    values: Mapping[str, str]
    mask: Masker
    answer: str | None
    untouched: bool = False
    """Whether no agent has acted, so that being locked out cannot be its doing."""

    def complaints(self, checks: Sequence[WebCheck]) -> list[str]:
        """Why each check that fails does. All are run, so that one that cannot is always noticed."""
        found = []
        for number, check in enumerate(checks, 1):
            try:
                complaint = self._mismatch(check, self.mask(self._text(check)))
            except _AbsentError as error:
                complaint = str(error)
            except (InfrastructureError, Error, sqlite3.Error, re.error) as error:
                cause = error.message.splitlines()[0] if isinstance(error, Error) else str(error)
                raise InfrastructureError(f"check {number} cannot run: {cause.rstrip('.')}.") from error
            if complaint:
                found.append(f"check {number}: {complaint}")
        return found

    def _text(self, check: WebCheck) -> str:
        values = {**self.app.secrets, **self.values}
        if check.selector is not None:
            return self._selected(
                filled(check.selector, self.values, lambda v: re.sub(r"[\\\"']", r"\\\g<0>", v))
            )
        if check.http is not None:
            return self._fetched(address(check.http, values))
        if check.sql is not None:
            return self._rows(filled(check.sql, values, lambda value: value.replace("'", "''")))
        if check.command is not None:
            return self._output(check.command, check.compares)
        if check.read == "answer":
            if not self.answer:
                raise _AbsentError("there is no answer")
            return self.answer
        if check.read == "downloads":
            return self._downloads()
        return unquote(self.tabs.page.url) if check.read == "url" else page_text(self.tabs)

    def _mismatch(self, check: WebCheck, text: str) -> str | None:
        flags = re.IGNORECASE if check.read == "answer" else re.NOFLAG
        plain = " ".join(text.split())
        shown = repr(plain[:200])

        def pattern(wanted: str) -> str:
            return re.escape(" ".join(filled(wanted, self.values).split()))

        def has(wanted: str) -> bool:
            """As whole words, so that 1 is not found in 12 or 1.5."""
            words = pattern(wanted)
            edges = (
                r"(?<!\w)(?<!\d[.,](?=\d))" * words[:1].isalnum(),
                r"(?!\w|(?<=\d)[.,]\d)" * words[-1:].isalnum(),
            )
            return re.search(words.join(edges), plain, flags) is not None

        full_stop = r"\.?" * (check.read == "answer")
        if check.equals is not None and not re.fullmatch(pattern(check.equals) + full_stop, plain, flags):
            return f"{shown} is not {filled(check.equals, self.values)!r}"
        for wanted in check.contains or ():
            if not has(wanted):
                return f"{filled(wanted, self.values)!r} is not in {shown}"
        for unwanted in check.lacks or ():
            if has(unwanted):
                return f"{filled(unwanted, self.values)!r} is in {shown}"
        if check.matches and not re.search(filled(check.matches, self.values, re.escape), text, flags):
            return f"{shown} does not match {check.matches!r}"
        return None

    def _selected(self, selector: str) -> str:
        def matches(page: Page) -> list[str]:
            found = (frame.locator(selector) for frame in page.frames if frame.url)
            return [text for each in found for text in each.evaluate_all(_TEXT_OR_VALUE)]

        if not (texts := self.tabs.read(matches)):
            raise _AbsentError(f"nothing on the page matches {selector!r}")
        return "\n".join(texts)

    def _fetched(self, url: str) -> str:
        answer = self.tabs.context.request.get(url)
        if answer.status >= 500 or answer.status == 429 or (self.untouched and answer.status in (401, 403)):
            raise InfrastructureError(f"{url} answers with HTTP {answer.status}")
        if not answer.ok:
            raise _AbsentError(f"{url} answers with HTTP {answer.status}")
        return answer.body().decode(errors="replace")

    def _rows(self, query: str) -> str:
        """A line for each row, with | between its values, as `sqlite3` and `psql -At` print them."""
        if self.options.sql_command is not None:
            return self.app.require("sql_command", self.options.sql_command, given=query)
        if self.options.database is None:
            raise InfrastructureError(
                "set [environment.options] database to a SQLite file, or set sql_command"
            )
        if not (path := self.app.folder / self.options.database).is_file():
            raise InfrastructureError(
                f"there is no {self.options.database}. Correct [environment.options] database"
            )
        with contextlib.closing(
            sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)
        ) as database:
            rows = database.execute(query).fetchall()
        return "\n".join("|".join("" if value is None else str(value) for value in row) for row in rows)

    def _output(self, command: str, compared: bool) -> str:
        done = self.app.run(command, self.values, self.answer or "")
        # `grep` and `test` say no with a silent 1. A script that crashes gives 1 too, but not silently.
        if done.returncode == 1 and not done.stderr:
            if not compared:
                raise _AbsentError(done.stdout[:200] or "the command ended with exit status 1")
        elif done.returncode:
            raise InfrastructureError(
                f"its command ended with exit status {done.returncode}: {done.stderr[-500:]}"
            )
        return done.stdout

    def _downloads(self) -> str:
        parts = []
        for download in self.tabs.downloads:
            parts.append(download.suggested_filename)
            # An agent that drives the browser may have saved it elsewhere, or put a link in its place.
            with contextlib.suppress(Error, OSError):
                if not (path := download.path()).is_symlink() and path.is_file():
                    with path.open("rb") as file:
                        parts.append(file.read(MAX_DOWNLOAD_BYTES).decode(errors="replace"))
        if not parts:
            raise _AbsentError("nothing was downloaded")
        return "\n".join(parts)
