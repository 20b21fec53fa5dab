"""OSWorld's task files, which hold what its logs leave out: the instruction, and whether it can be done."""

from dataclasses import dataclass
from pathlib import Path

from gaft.readers.files import Row, read_object, text_of


@dataclass(frozen=True)
class TaskInfo:
    instruction: str
    feasible: bool | None
    domain: str = ""


def task_from(document: Row, domain: str = "") -> TaskInfo | None:
    if not isinstance(document.get("instruction"), str):
        return None
    evaluator = document.get("evaluator")
    feasible = evaluator.get("func") != "infeasible" if isinstance(evaluator, dict) else None
    return TaskInfo(text_of(document["instruction"]), feasible, domain)


class TaskFiles:
    """The `<task-id>.json` files at any depth under a folder, each read when it is asked for."""

    def __init__(self, folder: Path | None) -> None:
        self._paths: dict[str, list[Path]] = {}
        if folder is not None and not folder.is_dir():
            raise FileNotFoundError(f"{folder} is not a folder of task files")
        for path in sorted(folder.rglob("*.json")) if folder else ():
            self._paths.setdefault(path.stem, []).append(path)

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._paths

    def find(self, task_id: str, domain: str, problems: list[str]) -> TaskInfo | None:
        """An id can occur in two suites, so the run's domain decides between them."""
        for path in sorted(self._paths.get(task_id, ()), key=lambda path: path.parent.name != domain):
            if task := task_from(read_object(path, problems), path.parent.name):
                return task
        return None
