"""Runs a BrowserGym agent: on BrowserGym's own tasks, or on any web task through its observation code."""

from __future__ import annotations

import io
import time
from typing import Any

import numpy as np
from browsergym.core import env as gym_module
from browsergym.core.action.highlevel import HighLevelActionSet
from browsergym.core.action.parsers import highlevel_action_parser
from browsergym.core.task import AbstractBrowserTask
from harness_playwright import use_episode_browser
from harness_start import BaseHarness
from PIL import Image

# BrowserGym follows the active tab with a script that only pages loaded later get.
FOLLOW_TAB = """() => {
    addEventListener("pageshow", () => browsergym_page_activated(), {capture: true});
    browsergym_page_activated();
}"""
MAX_ERROR_CHARACTERS = 1000


class BrowserGymHarness(BaseHarness):
    """Calls a BrowserGym agent's `get_action` in a loop. The class in the entry file adds `build`."""

    records_steps = True

    def build(self) -> Any:
        raise NotImplementedError

    def reset(self) -> None:
        self.agent = self.build()
        self.actions = getattr(self.agent, "action_set", None) or HighLevelActionSet()

    def run(self, instruction: str, env: Any) -> None:
        observed = env.observe()
        native = "browsergym" in observed
        task = _BrowserGymTask(env, observed) if native else _WebAppTask(self, instruction, env)
        prepare = getattr(self.agent, "obs_preprocessor", dict)
        obs, self.began = task.obs, True
        while True:  # the process is ended with the episode
            reply = self.agent.get_action(prepare(obs))
            action, info = reply if isinstance(reply, tuple) else (reply, None)
            if action is None:
                return
            thought = info.get("think") if hasattr(info, "get") else None
            response = f"{thought}\n\n{action}" if thought else action
            try:
                self.actions.to_python_code(action)
            except Exception as error:
                refusal = f"{type(error).__name__}: {error}"
                obs = task.record_refusal(refusal, response)
                obs = {**obs, "last_action": action, "last_action_error": refusal}
            else:
                obs = {**task.step(_extract_calls(action), response), "last_action": action}


def _extract_calls(action: str) -> list[str]:
    """Return the calls in an agent's text, without its prose. Text in another syntax is kept whole."""
    found = [call for match in highlevel_action_parser.search_string(action).as_list() for call in match]
    return [f"{name}({', '.join(map(repr, arguments))})" for name, arguments in found] or [action]


class _BrowserGymTask:
    """Steps through a task of the `browsergym` environment, whose observation arrives as JSON."""

    def __init__(self, env: Any, observed: dict[str, Any]) -> None:
        self.env, self.obs = env, self._to_browsergym_obs(observed)

    def step(self, calls: list[str], response: str) -> dict[str, Any]:
        return self._to_browsergym_obs(self.env.step(calls, response=response))

    def record_refusal(self, refusal: str, response: str) -> dict[str, Any]:
        return self.step([], response)

    def _to_browsergym_obs(self, observed: dict[str, Any]) -> dict[str, Any]:
        obs = dict(observed["browsergym"])
        obs["screenshot"] = np.array(Image.open(io.BytesIO(observed["screenshot"])).convert("RGB"))
        for key in ("active_page_index", "elapsed_time"):
            obs[key] = np.asarray(obs[key])
        for key in ("chat_messages", "goal_object", "open_pages_urls", "open_pages_titles"):
            obs[key] = tuple(obs[key])
        return obs


class _WebAppTask:
    """Steps through a `web` task with BrowserGym's own environment class, on the episode's browser."""

    def __init__(self, harness: BrowserGymHarness, instruction: str, env: Any) -> None:
        harness.connect(instruction, env)
        use_episode_browser(harness)
        gym_module.Chat = _SilentChat
        files = "".join(f"\nA file for this task: {path}" for path in env.files)
        self.env, self.harness = env, harness
        self.gym = gym_module.BrowserEnv(
            _PreparedTask,
            {"goal": instruction + files, "viewport": harness.viewport},
            action_mapping=harness.actions.to_python_code,
        )
        self.obs: dict[str, Any] = self.gym.reset()[0]

    def step(self, calls: list[str], response: str) -> dict[str, Any]:
        for number, call in enumerate(calls):
            point = self._element_centre(call)
            self.obs = self.gym.step(call)[0]
            error = self.obs["last_action_error"][:MAX_ERROR_CHARACTERS] or None
            url = self.obs["url"]
            self.env.record(call, response=response, error=error, point=point, same_turn=number > 0, url=url)
            if error:
                break
        return self.obs

    def record_refusal(self, refusal: str, response: str) -> dict[str, Any]:
        self.env.record("", response=response, error=refusal, url=self.obs["url"])
        return self.obs

    def _element_centre(self, call: str) -> tuple[int, int] | None:
        """Return the centre of the first element that the call names, if that is on the screen."""
        bid = next(iter(call.split("'")[1:]), "")
        box = self.obs["extra_element_properties"].get(bid, {}).get("bbox")
        if not box or call.startswith(("keyboard_", "send_msg", "report_")):
            return None
        return self.harness.centre_on_screen(*box)


class _PreparedTask(AbstractBrowserTask):  # type: ignore[misc]
    """A BrowserGym task that only states its goal, as Harvest sets it up and scores it."""

    def __init__(self, seed: int, goal: str, viewport: dict[str, int]) -> None:
        super().__init__(seed)
        self.goal, self.viewport, self.slow_mo = goal, viewport, 0

    def setup(self, page: Any) -> tuple[str, dict[str, Any]]:
        page.evaluate(FOLLOW_TAB)
        return self.goal, {}

    def validate(self, page: Any, chat_messages: Any) -> tuple[float, bool, str, dict[str, Any]]:
        return 0, False, "", {}


class _SilentChat:
    """BrowserGym's chat, without the second browser that shows it."""

    def __init__(self, **_: Any) -> None:
        self.messages: list[dict[str, Any]] = []

    def add_message(self, role: str, msg: str) -> None:
        self.messages.append({"role": role, "timestamp": time.time(), "message": msg})
