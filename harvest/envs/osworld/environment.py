"""OSWorld as an environment."""

import base64
import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pydantic import BaseModel, Field, field_validator

from gaft.readers.osworld import parse_task_setup
from gaft.run import TaskSetup
from harvest.envs import validate_options
from harvest.envs.desktop import DESKTOP_ACTIONS
from harvest.envs.desktop.guest.roles import CHOSEN, LONGEST_NAME, ROLES, USABLE
from harvest.envs.osworld.cache import EpisodeCache
from harvest.envs.rpc import RpcEnvironment, action_source_error, start_bridge
from harvest.envs.task_files import read_json_task
from harvest.errors import InputError
from harvest.progress import note
from harvest.records import Element, Observation, ScriptResult, StepResult, Task, digest
from harvest_core.records import FrozenModel

FINGERPRINT_SECONDS = 120
MAX_OUTPUT_CHARS = 20_000
_PAIR = re.compile(r"\((-?\d{1,10}), *(-?\d{1,10})\)")


class OSWorldOptions(FrozenModel):
    """`[environment.options]` for `kind = "osworld"`."""

    python: Path
    """OSWorld's interpreter."""
    checkout: Path
    """The folder that OSWorld runs in. Its `desktop_env` comes before an installed one."""
    tasks: Path | None = None
    """A folder of `DOMAIN/ID.json`. By default, `evaluation_examples/examples` in the checkout."""
    desktop_env: dict[str, Any] = Field(default_factory=dict)
    """Arguments for `DesktopEnv`, added to `headless = true` and `require_a11y_tree = false`. Paths in them
    are relative to the checkout."""
    pause_seconds: float = Field(default=2, ge=0, le=600)
    """The wait after each action."""
    after_reset_seconds: float = Field(default=60, ge=0, le=3600)
    """The wait before the first observation."""
    before_evaluation_seconds: float = Field(default=20, ge=0, le=3600)
    """The wait before the evaluator runs."""
    script_seconds: int = Field(default=30, ge=1, le=3600)
    """The time limit for a harness's bash script."""

    @field_validator("desktop_env")
    @classmethod
    def _require_pyautogui(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if settings.get("action_space", "pyautogui") != "pyautogui":
            raise ValueError("a harness's actions are pyautogui source, so leave out action_space")
        match settings.get("screen_size"):
            case None | [int(), int()]:
                pass
            case _:
                raise ValueError("write screen_size as [WIDTH, HEIGHT]")
        if not isinstance(settings.get("cache_dir", ""), str | Path):
            raise ValueError("write cache_dir as a folder's path")
        return settings


class _Evaluator(BaseModel):
    func: str | list[str]


class _OSWorldTaskFile(BaseModel):
    """The keys of a task file that DesktopEnv needs. The rest are passed on unread."""

    id: str
    instruction: str = Field(pattern=r"\S")
    evaluator: _Evaluator
    config: Any = None
    """Named so that a misspelling is noticed, which would leave the task without its set-up."""


class OSWorldEnvironment(RpcEnvironment):
    """Runs episodes in one of OSWorld's virtual machines, and scores them with its evaluators."""

    NAME, CLOSING_SECONDS = "OSWorld", 300
    PATH_OPTIONS = ("python", "checkout", "tasks")

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = validate_options(OSWorldOptions, options)
        self._cache: EpisodeCache | None = None
        self._proxy_tasks: set[str] = set()

    def preflight(self, workers: int) -> None:
        if self._proxy_tasks and "enable_proxy" not in self._options.desktop_env:
            note(
                f"OSWorld marks {len(self._proxy_tasks)} of the search tasks as needing a proxy. Its own "
                "runners use one, and this campaign does not. Under [environment.options.desktop_env], set "
                "enable_proxy = true if OSWorld's proxy is set up, or false to go on without."
            )

    def fingerprint(self) -> str:
        python, checkout = self._options.python, self._options.checkout
        with contextlib.closing(start_bridge(self.NAME, python, checkout, {})) as bridge:
            source = bridge.call("fingerprint", FINGERPRINT_SECONDS)
        if source is None:
            raise InputError(
                f"There is no desktop_env in {checkout}, nor in {python}. "
                "Correct [environment.options] checkout or python."
            )
        return f"osworld {source}"

    def describe_actions(self) -> str:
        return DESKTOP_ACTIONS

    def describe_task(self, task: Task) -> TaskSetup:
        return parse_task_setup(task.spec)

    def load_task(self, domain: str, task_id: str) -> Task:
        folder = self._options.tasks or self._options.checkout / "evaluation_examples" / "examples"
        file, spec = read_json_task(_OSWorldTaskFile, folder, domain, task_id)
        if spec.get("proxy"):
            self._proxy_tasks.add(task_id)
        return Task(task_id, domain, digest(spec), file.evaluator.func != "infeasible", spec)

    def reset(self, task: Task) -> Observation:
        if self._cache is None:
            self._child = start_bridge(self.NAME, self._options.python, self._options.checkout, {})
            settings = self._options.desktop_env
            self._cache = EpisodeCache(self._options.checkout / settings.get("cache_dir", "cache"))
            defaults = {"action_space": "pyautogui", "headless": True, "require_a11y_tree": False}
            self._call("start", settings=defaults | settings | {"cache_dir": str(self._cache.folder)})
        self._task = task.spec
        self._cache.begin(task.spec)
        reply = self._call("reset", task=task.spec, seconds=self._options.after_reset_seconds)
        self._cache.share_downloads(task.spec)
        return self._to_observation(reply)

    def step(self, action: str) -> StepResult:
        if refusal := action_source_error(action.strip()):
            return StepResult(self._to_observation(self._call("observe")), refusal=refusal)
        reply = self._call("step", action=action.strip(), pause=self._options.pause_seconds)
        return StepResult(self._to_observation(reply), reply["done"], reply["refusal"])

    def run_script(self, language: str, script: str) -> ScriptResult:
        if language not in ("python", "bash"):
            return ScriptResult(1, error=f"OSWorld runs python and bash, not {language}.")
        seconds = self._options.script_seconds
        ran = self._call("run_script", language=language, script=script, seconds=seconds)
        output, error = (ran[stream][-MAX_OUTPUT_CHARS:] for stream in ("output", "error"))
        return ScriptResult(ran["returncode"], output, error)

    def evaluate(self) -> float:
        score = float(self._call("evaluate", seconds=self._options.before_evaluation_seconds))
        assert self._cache is not None
        self._cache.share_downloads(self._task)
        return score

    def close(self) -> None:
        super().close()
        cache, self._cache = self._cache, None
        if cache is not None:
            cache.close()

    def _to_observation(self, reply: dict[str, Any]) -> Observation:
        screenshot = base64.b64decode(reply["screenshot"])
        return Observation(
            self._task["instruction"], screenshot, parse_elements(reply["tree"]), reply["tree"]
        )


def parse_elements(tree: str | None) -> tuple[Element, ...]:
    """Return the accessibility XML's elements. It has no stacking order, so a covered control is showing."""
    try:
        root = ElementTree.fromstring(tree or "")
    except (ElementTree.ParseError, ValueError):
        return ()
    return tuple(element for node in root.iter() if (element := _to_element(node)))


def _to_element(node: ElementTree.Element) -> Element | None:
    attrs = {key.rpartition("}")[2]: value for key, value in node.attrib.items()}
    states = {key for key, value in attrs.items() if value == "true"}
    role = ROLES.get(node.tag.replace("-", " "))
    corner, size = (_PAIR.fullmatch(attrs.get(key, "")) for key in ("screencoord", "size"))
    if not (role and corner and size and "showing" in states) or min(map(int, size.groups())) < 2:
        return None
    name = " ".join(attrs.get("name", "").split())[:LONGEST_NAME]
    text = " ".join((node.text or "").split())[:LONGEST_NAME]
    if role == "textbox" and "editable" not in states:
        role, name = "text", name or text
    box = int(corner[1]), int(corner[2]), int(size[1]), int(size[2])
    interactive = role != "text" and not states.isdisjoint(USABLE)
    value, checked = text if text != name else "", not states.isdisjoint(CHOSEN)
    return Element(role, name, *box, interactive, True, value, checked, focused="focused" in states)
