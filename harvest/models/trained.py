"""The tasks that a model was trained on, which its config.json lists so that they go where it goes."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from harvest.config.types import ModelSpec, anchor
from harvest.errors import InputError
from harvest.models import LOCAL_PROVIDERS
from harvest.models.weights import download, read_model_config

CONFIG = "config.json"
TRAINED_TASKS = "harvest_trained_tasks"
"""The key in config.json. transformers keeps it when it saves the model again."""


def trained_tasks(specs: Iterable[str], campaign: Path) -> set[str]:
    """Return the ids of the tasks that any of these models was trained on. No weights are loaded."""
    return {task for spec in specs for task in _tasks_of(ModelSpec(spec), campaign)}


def tasks_listed_in(folder: Path) -> list[str]:
    """Return the tasks that the config.json in a model's folder lists, if there is one."""
    if not (path := folder / CONFIG).is_file():
        return []
    tasks = read_model_config(path, str(folder)).get(TRAINED_TASKS, [])
    if not (isinstance(tasks, list) and all(isinstance(task, str) for task in tasks)):
        raise InputError(f"{path}: {TRAINED_TASKS} is not a list of task ids. Restore the file.")
    return tasks


def _tasks_of(spec: ModelSpec, campaign: Path) -> list[str]:
    if spec.provider not in (*LOCAL_PROVIDERS, "openai"):  # a server of one's own is asked by a folder's path
        return []
    weights = spec.name.partition("+")[0]
    for name in (spec.name, weights, weights.rpartition(":")[0]):  # without an adapter or a quantization
        if name and os.path.exists(path := Path(anchor(name, campaign))):  # noqa: PTH110 - it never raises
            return tasks_listed_in(path if path.is_dir() else path.parent)
    if spec.provider not in ("local", "vllm"):
        return []
    with contextlib.suppress(InputError):
        if ((cached := download(weights, [CONFIG], cached=True)) / CONFIG).is_file():
            return tasks_listed_in(cached)
    return tasks_listed_in(download(weights, [CONFIG]))
