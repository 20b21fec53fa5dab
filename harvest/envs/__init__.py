"""The protocols of an environment, which carries out actions and scores tasks, and how one is opened."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Protocol, runtime_checkable

from gaft.run import TaskSetup
from harvest.config import FILE_NAME, Config, EnvironmentSettings
from harvest.config.types import anchor
from harvest.importing import load_class
from harvest.masking import Masker
from harvest.records import Observation, ScriptResult, SharedBrowser, StepResult, Task
from harvest.validation import Model, validate_document
from harvest_core.old_names import keep_old_names

ENVIRONMENTS = {
    "browser": "harvest.envs.browser.environment.BrowserEnvironment",
    "browsergym": "harvest.envs.browsergym.environment.BrowserGymEnvironment",
    "desktop": "harvest.envs.desktop.environment.DesktopEnvironment",
    "external": "harvest.envs.external.ExternalEnvironment",
    "osworld": "harvest.envs.osworld.environment.OSWorldEnvironment",
    "web": "harvest.envs.web.environment.WebEnvironment",
}


class Environment(Protocol):
    """Runs and scores tasks. It is built from `[environment.options]`, and starts at the first `reset`.

    A constructor with a `folder` parameter also gets the campaign's folder.
    """

    def fingerprint(self) -> str:
        """Return the versions of whatever could change a score. A new value starts a new epoch."""

    def load_task(self, domain: str, task_id: str) -> Task: ...

    def reset(self, task: Task) -> Observation:
        """Start the task from a clean state."""

    def step(self, action: str) -> StepResult:
        """Carry out an action, DONE, FAIL or WAIT. A bad action is refused, not raised."""

    def evaluate(self) -> float:
        """Return the score, from 0 to 1. With an `answer` parameter, it gets the final answer or None."""

    def close(self) -> None: ...


@runtime_checkable
class HasPathOptions(Protocol):
    """An environment class that lists which of its options are paths, relative to the campaign's folder."""

    PATH_OPTIONS: ClassVar[Sequence[str]]


@runtime_checkable
class ScriptRunner(Protocol):
    """An environment with a machine on which a harness may run scripts."""

    def run_script(self, language: str, script: str) -> ScriptResult: ...


@runtime_checkable
class StageChecker(Protocol):
    """An environment whose tasks may have `stages`, from which further attempts at a hard task continue."""

    def stage_holds(self, number: int) -> bool:
        """Whether the check of a stage, counted from 1, passes now. It must change nothing."""


@runtime_checkable
class ActionDescriber(Protocol):
    """An environment that describes its actions and observations for the roles, in a paragraph or two."""

    def describe_actions(self) -> str: ...


@runtime_checkable
class TaskDescriber(Protocol):
    """An environment that tells the roles how a task is set up. It must leave out the verifier."""

    def describe_task(self, task: Task) -> TaskSetup: ...


@runtime_checkable
class SetupChecker(Protocol):
    """An environment that checks its set-up before any rollout, and raises InputError if it is wrong."""

    def preflight(self, workers: int) -> None: ...


@runtime_checkable
class SecretHolder(Protocol):
    """An environment with secrets to keep out of prompts and records, as values by placeholder."""

    def secrets(self) -> Mapping[str, str]: ...


@runtime_checkable
class AddressHolder(Protocol):
    """An environment whose application has another address in each worker, which replay must map."""

    def address(self) -> str:
        """Return the application's HOST:PORT, or "" before the first `reset`."""


@runtime_checkable
class BrowserSharer(Protocol):
    """An environment whose browser a harness may drive by itself."""

    def share_browser(self, folder: Path) -> SharedBrowser:
        """Open the browser to the harness, before the first step. It may use no folder but `folder`."""

    def look(self, url: str | None) -> StepResult:
        """Observe the tab that is at `url`, or else the one that was last used."""

    def take_back_browser(self) -> None:
        """Close the shared browser, once the episode is scored or abandoned."""


def masker_for(environment: Environment) -> Masker:
    """Return a masker that replaces the environment's secrets with their placeholders."""
    return Masker(environment.secrets() if isinstance(environment, SecretHolder) else {})


def validate_options(
    model: type[Model], options: object, table: str = "environment", advice: Mapping[str, str] | None = None
) -> Model:
    """Return `[TABLE.options]` of harvest.toml as a `model`, or raise InputError."""
    under = (table, "options")
    return validate_document(model, options, FILE_NAME, under=under, elsewhere=Config, advice=advice)


def open_environment(settings: EnvironmentSettings) -> Environment:
    factory, options = load_class(settings.kind, ENVIRONMENTS, "environment"), dict(settings.options)
    folder = Path(settings.folder)
    for name in factory.PATH_OPTIONS if isinstance(factory, HasPathOptions) else ():
        if isinstance(options.get(name), str):
            options[name] = anchor(options[name], folder)
    wants_folder = "folder" in inspect.signature(factory).parameters
    environment: Environment = factory(options, folder=folder) if wants_folder else factory(options)
    return environment


keep_old_names(__name__)
