"""Reads OSWorld's task files for what its logs leave out: the instruction, and whether it can be done."""

from dataclasses import dataclass
from pathlib import Path

from gaft.errors import MissingPathError
from gaft.readers.files import JsonObject, logged_text, read_json_object


@dataclass(frozen=True)
class TaskInfo:
    """What a task file says about its task."""

    instruction: str
    feasible: bool | None
    domain: str = ""


def parse_task_info(document: JsonObject, domain: str = "") -> TaskInfo | None:
    if not isinstance(document.get("instruction"), str):
        return None
    evaluator = document.get("evaluator")
    feasible = evaluator.get("func") != "infeasible" if isinstance(evaluator, dict) else None
    return TaskInfo(logged_text(document["instruction"]), feasible, domain)


class TaskFiles:
    """The `<task-id>.json` files at any depth under a folder, each read when it is asked for."""

    def __init__(self, folder: Path | None) -> None:
        self._paths: dict[str, list[Path]] = {}
        if folder is not None and not folder.is_dir():
            raise MissingPathError(f"{folder} is not a folder of task files. Check the path.")
        for path in sorted(folder.rglob("*.json")) if folder else ():
            self._paths.setdefault(path.stem, []).append(path)

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._paths

    def find(self, task_id: str, domain: str, problems: list[str]) -> TaskInfo | None:
        """Return the task of that id. If two suites have it, the run's domain decides."""
        for path in sorted(self._paths.get(task_id, ()), key=lambda path: path.parent.name != domain):
            if task := parse_task_info(read_json_object(path, problems), path.parent.name):
                return task
        return None
