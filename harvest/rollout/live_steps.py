"""Passes the steps of an episode in progress from a worker to the judge, as files in a shared folder."""

import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import ConfigDict

from gaft import Action
from harvest_core.records import FrozenModel


class LiveStep(FrozenModel):
    """An action and the screen after it, without the harness's words. Step 0 is the first screen alone."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    rollout_id: str
    number: int
    screenshot: bytes
    action: str
    actions: tuple[Action, ...]
    refused: bool


def write_live_step(folder: Path, step: LiveStep) -> None:
    """Leave a step for the judge. Raises OSError on a machine that lacks the folder."""
    draft = folder / f"{time.time_ns()}-{step.rollout_id}"
    draft.write_bytes(step.model_dump_json().encode())
    draft.rename(draft.with_suffix(".json"))


def take_live_steps(folder: Path) -> Iterator[LiveStep]:
    """Yield the steps that are waiting, oldest first, and remove their files."""
    for path in sorted(folder.glob("*.json")):
        content = path.read_bytes()
        path.unlink()
        yield LiveStep.model_validate_json(content)
