"""Drives BrowserGym. bridge_server.py loads this file, under BrowserGym's own Python."""

from __future__ import annotations

import base64
import hashlib
import importlib.metadata
import importlib.util
import io
import sys
import time
from pathlib import Path
from typing import Any

PREFIX = "browsergym/"
SUBSETS = ("chat", "infeas", "bid", "coord", "nav", "tab")


class HeadlessChat:
    """BrowserGym's chat, without the second browser that shows it."""

    def __init__(self, **_: Any) -> None:
        self.messages: list[dict[str, Any]] = []

    def add_message(self, role: str, msg: str) -> None:
        self.messages.append({"role": role, "timestamp": time.time(), "message": msg})

    def close(self) -> None:
        self.messages = []


class BrowserGymBridge:
    """Holds the BrowserGym environment of one task at a time."""

    INTERRUPTIBLE = False  # Playwright cannot close a browser after an exit in mid-call

    def __init__(self) -> None:
        self.env: Any = None
        sys.dont_write_bytecode = True  # a user's task modules are in the campaign's folder

    def start(self, modules: list[str], chromium: str, arguments: list[str]) -> str:
        """Import what registers the tasks, and return the versions of all that could change a score."""
        from browsergym.core import env as gym_module
        from playwright.sync_api import BrowserType

        launch = BrowserType.launch

        def launch_our_chromium(kind: Any, **options: Any) -> Any:  # BrowserGym cannot add to `args`
            ours = {"executable_path": chromium, "args": [*options.get("args", ()), *arguments]}
            return launch(kind, **{**options, **ours})

        setattr(BrowserType, "launch", launch_our_chromium)  # noqa: B010 - a method
        gym_module.Chat = HeadlessChat
        source = hashlib.sha256()
        for file in [Path(found) for name in modules if (found := importlib.import_module(name).__file__)]:
            for path in sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]:
                source.update(path.read_bytes())
        installed = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
        ours = sorted(name for name in installed if name.startswith(("browsergym", "playwright")))
        return "; ".join([*ours, source.hexdigest()[:20]])

    def registered_tasks(self, benchmark: str) -> list[str]:
        """Import `browsergym.BENCHMARK`, if there is such a package, and return the names of all tasks."""
        import gymnasium

        if benchmark.isidentifier() and importlib.util.find_spec(f"browsergym.{benchmark}"):
            importlib.import_module(f"browsergym.{benchmark}")
        return [name[len(PREFIX) :] for name in gymnasium.registry if name.startswith(PREFIX)]

    def check_chromium_starts(self) -> None:
        from browsergym.core import _get_global_playwright

        _get_global_playwright().chromium.launch().close()

    def reset(self, name: str, seed: int, pause: float) -> dict[str, Any]:
        import gymnasium
        from browsergym.core.action.highlevel import HighLevelActionSet

        self.close()
        self.registered_tasks(name.partition(".")[0])
        mapping = HighLevelActionSet(list(SUBSETS), strict=True).to_python_code
        self.env = gymnasium.make(
            PREFIX + name, disable_env_checker=True, action_mapping=mapping, pre_observation_delay=pause
        )
        return encode_observation(self.env.reset(seed=seed)[0])

    def step(self, action: str) -> dict[str, Any]:
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return {**encode_observation(obs), "reward": float(reward), "done": bool(terminated or truncated)}

    def close(self) -> None:
        env, self.env = self.env, None
        if env is not None:
            env.close()


def encode_observation(obs: dict[str, Any]) -> dict[str, Any]:
    from browsergym.utils.obs import flatten_axtree_to_str
    from PIL import Image

    raw, picture = dict(obs), io.BytesIO()
    Image.fromarray(raw.pop("screenshot")).save(picture, "PNG", compress_level=1)
    tree = flatten_axtree_to_str(raw["axtree_object"])
    return {"screenshot": base64.b64encode(picture.getvalue()).decode(), "tree": tree, "raw": raw}
