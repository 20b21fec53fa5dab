"""Proves a web task's checks: the untouched state and a near miss fail, and the reference solution passes."""

from pathlib import Path

from harvest.envs.proof import Proof, missing_solutions, picture_name
from harvest.envs.web.environment import WebEnvironment, WebTask
from harvest.errors import InfrastructureError


def prove(web: WebEnvironment, task: WebTask, pictures: Path | None = None) -> Proof:
    if lacking := missing_solutions(task.file.reference, task.file.near_miss):
        return Proof(task.domain, task.id, lacking)
    problems: list[str] = []
    reason = None
    try:
        with web.site() as site:
            for name, moves in (("reference", task.file.reference), ("near miss", task.file.near_miss)):
                site.begin(task.file, task.row)
                if site.complaint(untouched=True) is None and "the untouched state passes" not in problems:
                    first = name == "reference"
                    problems.append(
                        "the untouched state passes" if first else "a reset does not undo the reference"
                    )
                stuck, reason = site.play(moves), site.complaint()
                if pictures is not None:
                    (pictures / picture_name(task.id, name)).write_bytes(site.screenshot())
                if stuck:
                    problems.append(f"the {name} stops at {stuck}")
                elif name == "reference" and reason:
                    problems.append(f"the reference fails: {reason}")
                elif name == "near miss" and reason is None:
                    problems.append("the near miss passes")
    except InfrastructureError as error:
        problems.append(str(error))
    return Proof(task.domain, task.id, tuple(problems), reason)
