"""A web application as an environment."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from gaft.run import TaskSetup
from harvest.config import FILE_NAME
from harvest.config.types import anchor
from harvest.envs import validate_options
from harvest.envs.browser.chromium import ADD_HOSTS, chromium_version, find_chromium
from harvest.envs.task_files import (
    Proof,
    SolutionRun,
    StageTracker,
    TaskName,
    fill_placeholders,
    nearest_name_hint,
    prove_task,
)
from harvest.envs.web.app import app_digest
from harvest.envs.web.options import ADVICE, WebOptions
from harvest.envs.web.taskfile import WebSolutionStep, WebTaskFile, list_task_files, read_task
from harvest.errors import InfrastructureError, InputError
from harvest.masking import Masker
from harvest.progress import note
from harvest.records import Observation, SharedBrowser, StepResult, Task, digest

if TYPE_CHECKING:
    from harvest.envs.web.session import WebSession

REVISION = 1
"""Increase it when a change here alters what agents see or how they are scored, to start a new epoch."""
_ACTIONS = (Path(__file__).parent / "actions.txt").read_text(encoding="utf-8")


class WebTask(NamedTuple):
    path: Path
    file: WebTaskFile
    row: dict[str, str]


class WebEnvironment:
    """Runs episodes in Chromium on the application that `[environment.options]` describes."""

    def __init__(self, options: Mapping[str, Any], folder: Path = Path()) -> None:
        self.options, self._folder = validate_options(WebOptions, options, advice=ADVICE), folder
        self._session: WebSession | None = None
        self._running = contextlib.ExitStack()

    @cached_property
    def tasks(self) -> dict[TaskName, WebTask]:
        """Every task in the folder, by domain and id."""
        tasks: dict[TaskName, WebTask] = {}
        for domain, path in list_task_files(Path(anchor(self.options.tasks, self._folder))):
            file = read_task(path, self.options.secrets)
            for task_id, row in file.parameters_by_task_id(path.stem).items():
                if other := tasks.get((domain, task_id)):
                    raise InputError(f"{other.path} and {path} both make the task {task_id}. Rename one.")
                tasks[domain, task_id] = WebTask(path, file, row)
        return tasks

    def fingerprint(self) -> str:
        options, folder = self.options, self._folder
        files = f" ({app_digest(Path(anchor(options.app, folder)), folder)})" if options.app else ""
        return f"web {REVISION}; application {options.version}{files}; {chromium_version()}"

    def describe_actions(self) -> str:
        width, height = self.options.viewport
        return f"The environment is a web application in Chromium, at {width}x{height}. {_ACTIONS}".strip()

    def secrets(self) -> dict[str, str]:
        return self.options.secrets_by_placeholder()

    def address(self) -> str:
        return urlsplit(self._session.url).netloc if self._session else ""

    def describe_task(self, task: Task) -> TaskSetup:
        file, version = WebTaskFile.model_validate(task.spec["file"]), self.options.version
        steps = [f"run {file.setup}"] if file.setup else []
        steps += [step.model_dump_json(exclude_defaults=True) for step in file.setup_steps]
        steps += [
            *(f"provide the file {name}" for name in file.files),
            f"open {file.start or 'the first page'}",
        ]
        lines = tuple(fill_placeholders(step, task.spec["row"]) for step in steps)
        return TaskSetup(lines, (version,) if isinstance(version, str) else ())

    def load_task(self, domain: str, task_id: str) -> Task:
        if (task := self.tasks.get((domain, task_id))) is None:
            hint = nearest_name_hint(f"{domain}/{task_id}", map("/".join, self.tasks))
            raise InputError(
                f"No file in {self.options.tasks} makes the task {domain}/{task_id}.{hint} Put it back, or "
                "split the tasks again with `harvest split`."
            )
        file = task.file.model_dump(
            exclude={"parameters", "group", "reference", "near_miss"}, exclude_defaults=True
        )
        spec = {"file": file, "row": task.row}
        return Task(
            task_id, domain, digest(spec), task.file.feasible, spec, task.file.judge, len(task.file.stage)
        )

    def preflight(self, workers: int) -> None:
        """Start the application, log in, and for each task file open its page and run its checks."""
        one_per_file = list({task.path: task for task in reversed(self.tasks.values())}.values())
        if (limit := self.options.max_workers) is not None and workers > limit:
            raise InputError(
                f"[rollouts] workers is {workers}, and episodes would disturb each other in {limit} "
                f"application{'s' * (limit > 1)}. Set workers = {limit}, list an address for each worker in "
                "url, or give start and url a {port}."
            )
        self.check_app_starts()
        for task in reversed(one_per_file):
            with self.session(blame=task.path) as session:
                session.start_task(task.file, task.row)
                session.failure_reason("An answer.", untouched=True)
                for number in range(1, len(task.file.stage) + 1):
                    session.stage_holds(number)
        if blocked := ", ".join(sorted(session.blocked_hosts)):
            note(f"The pages cannot reach {blocked}. {ADD_HOSTS}")

    def check_app_starts(self) -> None:
        """Start the application and log in, or raise InputError."""
        with self.session(blame=f"{FILE_NAME}, [environment.options]"):
            pass

    def prove(self, name: TaskName, screenshots: Path | None) -> Proof:
        return self.prove_file(name, self.tasks[name], screenshots)

    def prove_file(
        self, name: TaskName, task: WebTask, screenshots: Path | None, twice: bool = False
    ) -> Proof:
        def run_solution(steps: Sequence[WebSolutionStep]) -> SolutionRun:
            with self.session() as session:
                session.start_task(task.file, task.row)
                passed_before = session.failure_reason(untouched=True) is None
                stages = StageTracker(len(task.file.stage), session.stage_holds)
                stopped_at = session.run_steps(steps, after_each=stages)
                reason, screenshot = session.failure_reason(), lambda: session.observation.screenshot
                return SolutionRun(passed_before, stopped_at, reason, screenshot, False, stages.problem)

        return prove_task(name, task.file.reference, task.file.near_miss, run_solution, screenshots, twice)

    def reset(self, task: Task) -> Observation:
        with self.session() as session:
            return session.start_task(WebTaskFile.model_validate(task.spec["file"]), task.spec["row"])

    def step(self, action: str) -> StepResult:
        with self.session() as session:
            return session.step(action)

    def evaluate(self, answer: str | None = None) -> float:
        with self.session() as session:
            return float(session.failure_reason(answer) is None)

    def stage_holds(self, number: int) -> bool:
        with self.session() as session:
            return session.stage_holds(number)

    def share_browser(self, folder: Path) -> SharedBrowser:
        with self.session() as session:
            return session.share_browser(folder)

    def look(self, url: str | None) -> StepResult:
        with self.session() as session:
            return session.observe_shared_tab(url)

    def take_back_browser(self) -> None:
        if self._session is not None:
            self._session.end_episode()

    def close(self) -> None:
        self._session = None
        self._running.close()

    @contextlib.contextmanager
    def session(self, blame: Path | str | None = None) -> Iterator["WebSession"]:
        """Yield the running session, started if need be. A failure closes it, and its error is masked.

        With `blame`, a place in the user's files, the failure is an InputError about that place.
        """
        if self._session is None:
            find_chromium()  # names the extra that the imports below need
        from playwright.sync_api import Error

        from harvest.envs.web.session import WebSession

        try:
            self._session = self._session or WebSession(self.options, self._folder, self._running)
            yield self._session
        except (Error, InfrastructureError) as error:
            self.close()
            cause = f"The browser failed: {error}".splitlines()[0] if isinstance(error, Error) else str(error)
            cause = Masker(self.secrets())(cause)
            raise (InputError(f"{blame}: {cause}") if blame else InfrastructureError(cause)) from None
