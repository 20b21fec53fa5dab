"""Environments that keep their own account of what was played, or that break in further ways."""

import contextlib
from dataclasses import replace

from harvest.errors import InfrastructureError
from support.world import Panel

LOG = "episodes"
MAX_DISK_MB = 64


def fill(folder):
    with (folder / "filler").open("ab", buffering=0) as file, contextlib.suppress(OSError):
        for _ in range(MAX_DISK_MB):
            file.write(bytes(2**20))


class LoggingPanel(Panel):
    """Further troubles: `clicks` fail, the `screen` is cut short, or a step may `fill` the disk."""

    def reset(self, task):
        self._log("begun")
        return super().reset(task)

    def step(self, action):
        self._log("step")
        if "clicks" in self._troubles() and "click" in action:
            raise InfrastructureError("The panel takes no input.")
        if "fill" in self._troubles():
            fill(self.trouble.parent)
        result = super().step(action)
        if "screen" in self._troubles():
            seen = result.observation
            return replace(result, observation=replace(seen, screenshot=seen.screenshot[:-20]))
        return result

    def evaluate(self):
        self._log("finished")
        return super().evaluate()

    def _log(self, event):
        with self.trouble.with_name(LOG).open("a") as log:
            log.write(f"{event}\n")
