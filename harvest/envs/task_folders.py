"""Reads a folder of web or desktop task files as a suite to split."""

from pathlib import Path

from harvest.envs.desktop import taskfile as desktop
from harvest.envs.task_files import TASK_FIX
from harvest.envs.web import taskfile as web
from harvest_core.files import read_toml
from splits import Suite


def holds_web_tasks(folder: Path) -> bool:
    first = min(folder.rglob("[!.]*.toml"), default=None)
    return first is not None and not {"instruction", "check"}.isdisjoint(read_toml(first, TASK_FIX))


def read_task_folder(folder: Path) -> tuple[Suite, dict[str, str]]:
    """Return the folder's tasks, and the group of each task id that names one."""
    tasks: list[tuple[str, str, str | None]] = []
    if holds_web_tasks(folder):
        for domain, path in web.list_task_files(folder):
            file = web.read_task(path)
            tasks += [(domain, task_id, file.group) for task_id in file.parameters_by_task_id(path.stem)]
    else:
        tasks += [(*name, desktop.read_task(folder, *name).group) for name in desktop.list_tasks(folder)]
    return Suite(tuple(task[:2] for task in tasks)), {task_id: group for _, task_id, group in tasks if group}
