"""The environment seam: where actions happen and tasks are scored."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, runtime_checkable

from harvest.config import EnvironmentSettings
from harvest.config.paths import anchor
from harvest.importing import load_class
from harvest.masking import Masker
from harvest.records import Observation, ScriptResult, SharedBrowser, StepResult, Task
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
    """Built from `[environment.options]`. Building is cheap: the first `reset` starts the machinery.

    Options that the class names in `PATH_OPTIONS`, if it has that, count from the campaign's folder.
    A class with a `folder` parameter is given that folder.
    """

    def fingerprint(self) -> str:
        """Versions of whatever could change a score. A new value starts a new epoch."""

    def load_task(self, domain: str, task_id: str) -> Task: ...

    def reset(self, task: Task) -> Observation:
        """Start the task from a clean state."""

    def step(self, action: str) -> StepResult:
        """Carry out an action, DONE, FAIL or WAIT. A bad action is refused, not raised."""

    def evaluate(self) -> float:
        """The episode's score, from 0 to 1. With an `answer` parameter, it gets the final answer or None."""

    def close(self) -> None: ...


@runtime_checkable
class ScriptRunner(Protocol):
    """An environment with a guest in which a harness may run code."""

    def run_script(self, language: str, script: str) -> ScriptResult: ...


@runtime_checkable
class ActionDescriber(Protocol):
    def describe_actions(self) -> str:
        """The action language and the observation, in a paragraph or two for the roles."""


@runtime_checkable
class SetupChecker(Protocol):
    def preflight(self, workers: int) -> None:
        """Raise InputError if so many workers could not play and score the tasks. No rollout comes before."""


@runtime_checkable
class SecretHolder(Protocol):
    def secrets(self) -> Mapping[str, str]:
        """Each placeholder and its value, which Harvest then keeps out of prompts and records."""


@runtime_checkable
class BrowserSharer(Protocol):
    """An environment whose browser a harness may drive by itself."""

    def share_browser(self, folder: Path) -> SharedBrowser:
        """Called before the first step. The browser may use the harness's `folder`, and no other."""

    def look(self, url: str | None) -> StepResult:
        """Observe the tab that is at `url`, or else the one that was last used."""

    def take_back_browser(self) -> None:
        """Called once the episode is scored or given up."""


def masker_for(environment: Environment) -> Masker:
    return Masker(environment.secrets() if isinstance(environment, SecretHolder) else {})


def open_environment(settings: EnvironmentSettings) -> Environment:
    factory, options = load_class(settings.kind, ENVIRONMENTS, "environment"), dict(settings.options)
    for name in getattr(factory, "PATH_OPTIONS", ()):
        if isinstance(options.get(name), str):
            options[name] = anchor(options[name], Path(settings.folder))
    wants_folder = "folder" in inspect.signature(factory).parameters
    environment: Environment = (
        factory(options, folder=Path(settings.folder)) if wants_folder else factory(options)
    )
    return environment


keep_old_names(__name__)
