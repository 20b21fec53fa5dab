"""Runs a web task's checks. One that cannot run raises InfrastructureError, and does not count as failed."""

import contextlib
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, unquote, urljoin

from playwright.sync_api import Error, Page

from harvest.envs.task_files import fill_placeholders
from harvest.envs.web.app import WebApp
from harvest.envs.web.tabs import Tabs, call_page_script
from harvest.envs.web.taskfile import WebCheck
from harvest.errors import InfrastructureError
from harvest_core.files import decode

MAX_DOWNLOAD_BYTES = 2**24
QUERY_SECONDS = 300
_TEXT_OR_VALUE = """(nodes) => nodes.map((node) => node.tagName === "SELECT"
    ? Array.from(node.selectedOptions, (option) => option.label).join(", ")
    : node.matches("input, textarea") ? node.value : node.innerText ?? node.textContent)"""


class _NotFoundError(Exception):
    """What a check reads is not there, so the check fails."""


def resolve_url(text: str, values: Mapping[str, str]) -> str:
    """Fill in an address, which may be relative to the application's."""
    escaped = {name: value if name == "url" else quote(value) for name, value in values.items()}
    return urljoin(values["url"], fill_placeholders(text, escaped))


def page_text(tabs: Tabs) -> str:
    texts = tabs.read_with_retries(lambda page: [call_page_script(f, "text") for f in page.frames if f.url])
    return " ".join(texts)


@dataclass(frozen=True)
class CheckRunner:
    """Runs checks against the application, the browser and the agent's answer as they are now."""

    app: WebApp
    tabs: Tabs
    values: Mapping[str, str]
    answer: str | None
    untouched: bool = False
    """Whether no agent has acted yet, so that HTTP 401 or 403 must be a fault in the set-up."""

    def failure_reasons(
        self, checks: Sequence[WebCheck], name: str = "check", first: int = 1
    ) -> Iterator[str]:
        """Yield a reason for each check that fails. Messages call them `name`, and count from `first`."""
        for number, check in enumerate(checks, first):
            try:
                failure_reason = self._compare(check, self.app.mask(self._read_text(check)))
            except _NotFoundError as error:
                failure_reason = str(error)
            except (InfrastructureError, Error, sqlite3.Error, re.error) as error:
                cause = error.message.splitlines()[0] if isinstance(error, Error) else str(error)
                raise InfrastructureError(f"{name} {number} cannot run: {cause.rstrip('.')}.") from error
            if failure_reason:
                yield f"{name} {number}: {failure_reason}"

    def _read_text(self, check: WebCheck) -> str:
        values = {**self.app.secrets, **self.values}
        if check.selector is not None:
            escape = partial(re.sub, r"[\\\"']", r"\\\g<0>")
            return self._read_selector(fill_placeholders(check.selector, self.values, escape))
        if check.http is not None:
            return self._read_http(resolve_url(check.http, values))
        if check.sql is not None:
            return self._read_sql(fill_placeholders(check.sql, values, lambda text: text.replace("'", "''")))
        if check.command is not None:
            return self._read_command(check.command, check.compares)
        if check.read == "answer":
            if not self.answer:
                raise _NotFoundError("there is no answer")
            return self.answer
        if check.read == "downloads":
            return self._read_downloads()
        return unquote(self.tabs.page.url) if check.read == "url" else page_text(self.tabs)

    def _compare(self, check: WebCheck, text: str) -> str | None:
        flags = re.IGNORECASE if check.read == "answer" else re.NOFLAG
        plain = " ".join(text.split())
        shown = repr(plain[:200])

        def as_regex(wanted: str) -> str:
            return re.escape(" ".join(fill_placeholders(wanted, self.values).split()))

        def contains_words(wanted: str) -> bool:
            """Look for whole words, so that 1 is not found in 12 or 1.5."""
            words = as_regex(wanted)
            start = r"(?<!\w)(?<!\d[.,](?=\d))" * words[:1].isalnum()
            end = r"(?!\w|(?<=\d)[.,]\d)" * words[-1:].isalnum()
            return re.search(start + words + end, plain, flags) is not None

        full_stop = r"\.?" * (check.read == "answer")
        if check.equals is not None and not re.fullmatch(as_regex(check.equals) + full_stop, plain, flags):
            return f"{shown} is not {fill_placeholders(check.equals, self.values)!r}"
        for wanted in check.contains or ():
            if not contains_words(wanted):
                return f"{fill_placeholders(wanted, self.values)!r} is not in {shown}"
        for unwanted in check.lacks or ():
            if contains_words(unwanted):
                return f"{fill_placeholders(unwanted, self.values)!r} is in {shown}"
        regex = fill_placeholders(check.matches or "", self.values, re.escape)
        return None if re.search(regex, text, flags) else f"{shown} does not match {check.matches!r}"

    def _read_selector(self, selector: str) -> str:
        def matches(page: Page) -> list[str]:
            found = (frame.locator(selector) for frame in page.frames if frame.url)
            return [text for each in found for text in each.evaluate_all(_TEXT_OR_VALUE)]

        if not (texts := self.tabs.read_with_retries(matches)):
            raise _NotFoundError(f"nothing on the page matches {selector!r}")
        return "\n".join(texts)

    def _read_http(self, url: str) -> str:
        answer = self.tabs.context.request.get(url)
        if answer.status >= 500 or answer.status == 429 or (self.untouched and answer.status in (401, 403)):
            raise InfrastructureError(f"{url} answers with HTTP {answer.status}")
        if not answer.ok:
            raise _NotFoundError(f"{url} answers with HTTP {answer.status}")
        return decode(answer.body(), "replace")

    def _read_sql(self, query: str) -> str:
        """Return a line for each row, with | between its values, as `sqlite3` and `psql -At` print."""
        if self.app.options.sql_command is not None:
            return self.app.run_or_raise("sql_command", self.app.options.sql_command, stdin=query)
        if (name := self.app.options.database) is None:
            raise InfrastructureError("set [environment.options] database to a SQLite file, or sql_command")
        if not (path := self.app.folder / name).is_file():
            raise InfrastructureError(f"there is no {name}. Correct [environment.options] database")
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)) as db:
            end = time.monotonic() + QUERY_SECONDS
            db.set_progress_handler(lambda: time.monotonic() > end, 100_000)
            rows = db.execute(query).fetchall()
        return "\n".join("|".join("" if value is None else str(value) for value in row) for row in rows)

    def _read_command(self, command: str, compared: bool) -> str:
        done = self.app.run_command(command, self.values, self.answer or "")
        # `grep` and `test` say no with a silent 1. A script that crashes gives 1 too, but not silently.
        if done.returncode == 1 and not done.stderr:
            if not compared:
                raise _NotFoundError(done.stdout[:200] or "the command ended with exit status 1")
        elif done.returncode:
            raise InfrastructureError(f"it ended with exit status {done.returncode}: {done.stderr[-500:]}")
        return done.stdout

    def _read_downloads(self) -> str:
        parts = []
        for download in self.tabs.downloads:
            parts.append(download.suggested_filename)
            # An agent that drives the browser may have saved it elsewhere, or put a link in its place.
            with contextlib.suppress(Error, OSError):
                if not (path := download.path()).is_symlink() and path.is_file():
                    with path.open("rb") as file:
                        parts.append(decode(file.read(MAX_DOWNLOAD_BYTES), "replace"))
        if not parts:
            raise _NotFoundError("nothing was downloaded")
        return "\n".join(parts)
