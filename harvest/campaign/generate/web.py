"""A web application, for generating its tasks: what a model may write for it, and trials and proofs."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from harvest.campaign.generate.application import NamedStep, RecordedStep, Trial, blank_task
from harvest.campaign.generate.database import Database, RowChange, changes_between
from harvest.campaign.generate.documents import Document, TaskError, read_as_file
from harvest.campaign.generate.web_checks import answer_check, page_checks, sql_checks
from harvest.campaign.generate.web_steps import WebStepNamer, relative_address
from harvest.envs.task_files import fill_placeholders, placeholder_names
from harvest.envs.web.environment import WebEnvironment, WebTask
from harvest.envs.web.taskfile import WebCheck, WebTaskFile, read_task
from harvest.errors import InputError
from harvest.masking import Masker
from harvest.records import Observation, StepResult

_NOT_RELATIVE = "must be a relative address, with no other address in it, and no placeholder but parameters"


class WebApplication:
    """An Application. A model's text never reaches a shell, another host or a query that writes."""

    KIND, REQUEST, CHECKS = "web", "instruction", "check"
    START_KEYS: tuple[str, ...] = ("start", "setup", "setup_steps", "files")

    def __init__(self, options: Mapping[str, Any], campaign: Path) -> None:
        self._environment = WebEnvironment(options, campaign)
        self._options = self._environment.options
        self.mask, self.secrets = Masker(secrets := self._environment.secrets()), list(secrets)

    def close(self) -> None:
        self._environment.close()

    def validate(self, document: Document) -> None:
        self._read(document)

    def refusal(self, document: Document) -> str | None:
        if "setup" in document:
            return "setup is a shell command, which a model may not write. Use setup_steps"
        file = self._read(document)
        for row in file.parameters or [{}]:
            if not _is_relative(file.start.removeprefix("{url}"), row):  # else it could open a local file
                return f"start {_NOT_RELATIVE}"
            for number, check in enumerate(file.check, 1):
                if reason := self._check_refusal(check, row):
                    return f"check {number}: {reason}"
        return None

    def _check_refusal(self, check: WebCheck, row: Mapping[str, str]) -> str | None:
        if check.command is not None:
            return "a model may not write a command"
        if not _is_relative(check.http or "", row):
            return f"http {_NOT_RELATIVE}"
        if check.sql is None:
            return None
        if other := placeholder_names([check.sql]) - row.keys():  # a secret would be filled in
            return f"only parameters may stand in sql, and {{{min(other)}}} is none"
        if (database := self._database()) is None:
            return "there is no SQLite database for sql checks"
        return database.refusal(fill_placeholders(check.sql, row, lambda text: text.replace("'", "''")))

    def why_unproved(self, document: Document) -> str | None:
        file = self._read(document)
        for number, row in enumerate(file.parameters or [{}], 1):
            self._environment.check_app_starts()  # so that a broken set-up is not blamed on the task
            proof = self._environment.prove_file(("", ""), WebTask(Path(), file, row), None, twice=True)
            if proof.problems:
                return f"with row {number}, " * bool(row) + self._without_port("; ".join(proof.problems))
        return None

    def describe_data(self) -> str:
        if (database := self._database()) is None:
            return "Its database cannot be read, so send no queries and write no sql checks."
        return f"The tables of its SQLite database:\n{database.describe()}"

    def query(self, queries: Sequence[str]) -> list[str]:
        if (database := self._database()) is None:
            return [self.describe_data()] * len(queries)
        self.start(blank_task(self))
        return [database.query(query) for query in queries]

    def start(self, document: Document) -> Observation:
        file = self._read(document)
        self._environment.check_app_starts()
        with self._environment.session() as session:
            return session.start_task(file, next(iter(file.parameters), {}))

    def step(self, action: str) -> StepResult:
        return self._environment.step(action)

    def try_reference(self, document: Document) -> Trial:
        _, stopped_at, last, changes = self._run_reference(document)
        screen = f"Address: {last.url}\nTitle: {last.extra['title']}\n{last.accessibility_tree}"
        screen = self._without_port(screen.replace(", not in view", ""))
        lines = (f"{c.table}, row {c.rowid} {c.kind}: {c.values!r:.400}" for c in changes)
        return Trial(stopped_at, screen, last.screenshot, "\n".join(lines))

    def start_at(self, url: str) -> Document:
        return {"start": start} if (start := relative_address(url, self._url())) else {}

    def name_steps(self, recording: Sequence[RecordedStep], request: str) -> list[NamedStep]:
        return WebStepNamer(self._url(), self.mask, [request, *self.secrets]).name_all(recording)

    def propose_checks(self, document: Document) -> list[Document]:
        runs = []
        for _ in range(2):  # what differs between them, such as a random id, cannot be checked
            first, stopped_at, last, changes = self._run_reference(document)
            if stopped_at:
                raise TaskError(f"the recorded steps, run again, stop at {stopped_at}")
            runs.append(changes)
        steps, request = self._read(document).reference, document[self.REQUEST]
        typed = [step.text for step in steps if step.text]
        if checks := sql_checks(runs[0], runs[1], typed, database) if (database := self._database()) else []:
            return checks
        if (answer := steps[-1].answer) and (check := answer_check(answer, request, last.elements)):
            return [check]
        return page_checks(first, last, typed, self._url())

    def _run_reference(
        self, document: Document
    ) -> tuple[Observation, str | None, Observation, list[RowChange]]:
        """Return the first screen, where the steps stopped, the last screen, and what they changed."""
        first, database = self.start(document), self._database()
        before = database.snapshot() if database else {}
        with self._environment.session() as session:
            stopped_at, last = session.run_steps(self._read(document).reference), session.observation
        return first, stopped_at, last, changes_between(before, database.snapshot() if database else {})

    def _read(self, document: Document) -> WebTaskFile:
        return read_as_file(document, partial(read_task, secrets=self._options.secrets))

    def _url(self) -> str:
        self._environment.check_app_starts()
        with self._environment.session() as session:
            return session.url

    def _without_port(self, text: str) -> str:
        """Write addresses as a task file would, since the port differs with each start."""
        parts = urlsplit(url := self._url())
        return text.replace(url, "{url}").replace(f"{parts.scheme}://{parts.netloc}", "")

    def _database(self) -> Database | None:
        # `sql_command` would run a query with the user's own rights, and psql reads \! as a shell command.
        if self._options.database is None or self._options.sql_command is not None:
            return None
        self._environment.check_app_starts()
        with self._environment.session() as session:
            path = session.folder / self._options.database
        if not path.is_file():
            raise InputError(f"There is no {self._options.database}. Correct [environment.options] database.")
        return Database(path, self.mask)


def _is_relative(address: str, row: Mapping[str, str]) -> bool:
    """Return whether an address stays in the application. A second one inside it could be a redirect's."""
    if placeholder_names([address]) - row.keys():
        return False
    return not re.search(r"^\s*[\w+.-]*:|//|\\|[\x00-\x1f]", unquote(fill_placeholders(address, row)))
