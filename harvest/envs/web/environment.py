"""A web application as an environment."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harvest.config import FILE_NAME
from harvest.config.paths import anchor
from harvest.envs.browser.chromium import chromium_version, find_chromium
from harvest.envs.options import validate_options
from harvest.envs.web.app_files import app_digest
from harvest.envs.web.hosts import ADD_HOSTS
from harvest.envs.web.options import ADVICE, WebOptions
from harvest.envs.web.taskfile import WebTaskFile, read_task, task_files
from harvest.errors import InfrastructureError, InputError
from harvest.masking import Masker
from harvest.records import Observation, SharedBrowser, StepResult, Task, digest
from harvest.validation import closest_match

if TYPE_CHECKING:
    from harvest.envs.web.site import Site

REVISION = 1
"""Raised when a change here alters what agents see or how they are scored, which starts a new epoch."""
_ACTIONS = (Path(__file__).parent / "actions.txt").read_text(encoding="utf-8")


@dataclass(frozen=True)
class WebTask:
    """One row of a task file."""

    domain: str
    id: str
    path: Path
    file: WebTaskFile
    row: dict[str, str]


class WebEnvironment:
    def __init__(self, options: Mapping[str, Any], folder: Path = Path()) -> None:
        self._options, self._folder = (
            validate_options(WebOptions, options, "[environment.options]", ADVICE),
            folder,
        )
        self._site: Site | None = None

    @cached_property
    def tasks(self) -> dict[tuple[str, str], WebTask]:
        """Every task in the folder, by domain and id."""
        tasks: dict[tuple[str, str], WebTask] = {}
        for domain, path in task_files(Path(anchor(self._options.tasks, self._folder))):
            file = read_task(path, self._options.secrets)
            for task_id, row in file.rows(path.stem).items():
                if other := tasks.get((domain, task_id)):
                    raise InputError(f"{other.path} and {path} both make the task {task_id}. Rename one.")
                tasks[domain, task_id] = WebTask(domain, task_id, path, file, row)
        return tasks

    @property
    def max_workers(self) -> int | None:
        return self._options.max_workers

    def fingerprint(self) -> str:
        options = self._options
        files = (
            f" ({app_digest(Path(anchor(options.app, self._folder)), self._folder)})" if options.app else ""
        )
        return f"web {REVISION}; application {options.version}{files}; {chromium_version()}"

    def describe_actions(self) -> str:
        width, height = self._options.viewport
        return f"The environment is a web application in Chromium, at {width}x{height}. {_ACTIONS}".strip()

    def secrets(self) -> dict[str, str]:
        return {f"{{{name}}}": value for name, value in self._options.secret_values().items()}

    def load_task(self, domain: str, task_id: str) -> Task:
        if (task := self.tasks.get((domain, task_id))) is None:
            near = closest_match(f"{domain}/{task_id}", map("/".join, self.tasks), 0.85)
            raise InputError(
                f"No file in {self._options.tasks} makes the task {domain}/{task_id}."
                + (f" The nearest is {near}." if near else "")
                + " Put it back, or split the tasks again with `harvest split`."
            )
        file = task.file.model_dump(exclude={"parameters", "reference", "near_miss"}, exclude_defaults=True)
        spec = {"file": file, "row": task.row}
        return Task(task_id, domain, digest(spec), task.file.feasible, spec, task.file.judge)

    def preflight(self, workers: int) -> None:
        """Start the application, log in, and for each task file open its page and run its checks."""
        firsts = list({task.path: task for task in reversed(self.tasks.values())}.values())
        if (limit := self.max_workers) is not None and workers > limit:
            raise InputError(
                f"[rollouts] workers is {workers}, and episodes would disturb each other in {limit} "
                f"application{'s' * (limit > 1)}. Set workers = {limit}, list an address for each worker in "
                "url, or give start and url a {port}."
            )
        self.require_site()
        for task in reversed(firsts):
            try:
                with self.site() as site:
                    site.begin(task.file, task.row)
                    site.complaint("An answer.", untouched=True)
            except InfrastructureError as error:
                raise InputError(f"{task.path}: {error}") from error
        if blocked := ", ".join(sorted(site.blocked_hosts)):
            logging.getLogger(__name__).warning("The pages cannot reach %s. %s", blocked, ADD_HOSTS)

    def require_site(self) -> None:
        """Start the application and log in, or raise InputError."""
        try:
            with self.site():
                pass
        except InfrastructureError as error:
            raise InputError(f"{FILE_NAME}, [environment.options]: {error}") from error

    def reset(self, task: Task) -> Observation:
        with self.site() as site:
            return site.begin(WebTaskFile.model_validate(task.spec["file"]), task.spec["row"]).observation

    def step(self, action: str) -> StepResult:
        with self.site() as site:
            return site.step(action)

    def evaluate(self, answer: str | None = None) -> float:
        with self.site() as site:
            return float(site.complaint(answer) is None)

    def share_browser(self, folder: Path) -> SharedBrowser:
        with self.site() as site:
            return site.share(folder)

    def look(self, url: str | None) -> StepResult:
        with self.site() as site:
            return site.follow(url)

    def take_back_browser(self) -> None:
        if self._site is not None:
            self._site.end_episode()

    def close(self) -> None:
        site, self._site = self._site, None
        if site is not None:
            site.close()

    @contextlib.contextmanager
    def site(self) -> Iterator["Site"]:
        """The running site, started if need be. A failure closes it, and the error holds no secret."""
        if self._site is None:
            find_chromium()  # names the extra that the imports below need
        from playwright.sync_api import Error

        from harvest.envs.web.site import Site

        try:
            if self._site is None:
                self._site = Site(self._options, self._folder, self.secrets())
                self._site.open()
            yield self._site
        except (Error, InfrastructureError) as error:
            self.close()
            cause = (
                f"The browser failed: {error.message.splitlines()[0]}" if isinstance(error, Error) else error
            )
            raise InfrastructureError(Masker(self.secrets())(str(cause))) from None
