"""Holds a BrowserGym environment. Run by path, under BrowserGym's own Python, with no imports of ours.

Requests and answers are JSON lines. When its input closes, it closes the browser and ends.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import importlib
import importlib.metadata
import importlib.util
import io
import json
import os
import sys
import time
import traceback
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
    def __init__(self) -> None:
        self.env: Any = None

    def start(self, modules: list[str], chromium: str, arguments: list[str]) -> str:
        """Import what registers the tasks, and return the versions of all that could change a score."""
        from browsergym.core import env as gym_module
        from playwright.sync_api import BrowserType

        launch = BrowserType.launch

        def launch_ours(kind: Any, **options: Any) -> Any:  # BrowserGym's own options cannot add to `args`
            ours = {"executable_path": chromium, "args": [*options.get("args", ()), *arguments]}
            return launch(kind, **{**options, **ours})

        setattr(BrowserType, "launch", launch_ours)  # noqa: B010 - a method
        gym_module.Chat = HeadlessChat
        source = hashlib.sha256()
        for name in modules:
            if file := importlib.import_module(name).__file__:
                whole = Path(file).name == "__init__.py"
                for path in sorted(Path(file).parent.rglob("*.py")) if whole else [Path(file)]:
                    source.update(path.read_bytes())
        installed = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
        ours = sorted(name for name in installed if name.startswith(("browsergym", "playwright")))
        return "; ".join([*ours, source.hexdigest()[:20]])

    def registered(self, benchmark: str) -> list[str]:
        """The names of all tasks, once `browsergym.BENCHMARK` is imported, if there is such a package."""
        import gymnasium

        if benchmark.isidentifier() and importlib.util.find_spec(f"browsergym.{benchmark}"):
            importlib.import_module(f"browsergym.{benchmark}")
        return [name[len(PREFIX) :] for name in gymnasium.registry if name.startswith(PREFIX)]

    def launch(self) -> None:
        from browsergym.core import _get_global_playwright

        _get_global_playwright().chromium.launch().close()

    def reset(self, name: str, seed: int, pause: float) -> dict[str, Any]:
        import gymnasium
        from browsergym.core.action.highlevel import HighLevelActionSet

        self.close()
        self.registered(name.partition(".")[0])
        mapping = HighLevelActionSet(list(SUBSETS), strict=True).to_python_code
        self.env = gymnasium.make(
            PREFIX + name, disable_env_checker=True, action_mapping=mapping, pre_observation_delay=pause
        )
        return encode(self.env.reset(seed=seed)[0])

    def step(self, action: str) -> dict[str, Any]:
        obs, reward, terminated, truncated, _ = self.env.step(action)
        return {**encode(obs), "reward": float(reward), "done": bool(terminated or truncated)}

    def close(self) -> None:
        env, self.env = self.env, None
        if env is not None:
            env.close()


def encode(obs: dict[str, Any]) -> dict[str, Any]:
    from browsergym.utils.obs import flatten_axtree_to_str
    from PIL import Image

    raw, picture = dict(obs), io.BytesIO()
    Image.fromarray(raw.pop("screenshot")).save(picture, "PNG", compress_level=1)
    tree = flatten_axtree_to_str(raw["axtree_object"])
    return {"screenshot": base64.b64encode(picture.getvalue()).decode(), "tree": tree, "raw": raw}


def main() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # tasks print
    sys.path[0] = str(Path.cwd())
    sys.dont_write_bytecode = True
    bridge = BrowserGymBridge()
    try:
        for line in requests:
            request = json.loads(line)
            try:
                answer = {"result": getattr(bridge, request["call"])(**request["arguments"])}
            except Exception as error:
                answer = {
                    "failure": "".join(traceback.format_exception_only(type(error), error)).strip()[:1000]
                }
            print(json.dumps(answer, default=lambda array: array.tolist()), file=answers, flush=True)
    finally:
        with contextlib.suppress(Exception):
            bridge.close()


if __name__ == "__main__":
    main()
