"""Proves a verifier: the untouched state and a near miss fail, and the reference solution passes."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from harvest.envs.desktop.environment import DesktopEnvironment
from harvest.envs.desktop.taskfile import Move, read_task
from harvest.envs.proof import Proof, missing_solutions, picture_name
from harvest.errors import InfrastructureError

PLAYS = 2


def prove(folder: Path, domain: str, task_id: str, pictures: Path | None = None) -> Proof:
    """An application's own timers can outlast the wait after a step, so moves that miss are played again."""
    for _ in range(PLAYS):
        proof = _play_both(folder, domain, task_id, pictures)
        if not proof.problems or any(problem.endswith(" passes") for problem in proof.problems):
            break
    return proof


def _play_both(folder: Path, domain: str, task_id: str, pictures: Path | None) -> Proof:
    file, reason = read_task(folder, domain, task_id), None
    if lacking := missing_solutions(file.reference, file.near_miss):
        return Proof(domain, task_id, lacking)
    problems = []
    with contextlib.closing(DesktopEnvironment({"tasks": folder})) as desktop:
        task = desktop.load_task(domain, task_id)
        for name, moves in (("reference", file.reference), ("near miss", file.near_miss)):
            try:
                desktop.begin(task)
                if name == "reference" and desktop.complaint() is None:
                    problems.append("the untouched state passes")
                stuck = _play(desktop, moves)
                if pictures is not None:
                    (pictures / picture_name(task_id, name)).write_bytes(desktop.observe().screenshot)
                reason = desktop.complaint()
                if stuck:
                    problems.append(f"the {name} stops at {stuck}")
                elif name == "reference":
                    problems += [f"the reference fails: {reason}"] if reason else []
                elif reason is None:
                    problems.append("the near miss passes")
                elif task.feasible and not desktop.touched():
                    problems.append("the near miss changes no file, so it proves nothing")
            except InfrastructureError as error:
                return Proof(domain, task_id, (*problems, str(error)))
    return Proof(domain, task_id, tuple(problems), reason)


def _play(desktop: DesktopEnvironment, moves: Sequence[Move]) -> str | None:
    for number, move in enumerate(moves, 1):
        if fault := _make(desktop, move):
            return f"step {number}: {fault}"
    desktop.rest()
    return None


def _make(desktop: DesktopEnvironment, move: Move) -> str | None:
    if move.bash is not None:
        result = desktop.run_script("bash", move.bash)
        return f"exit status {result.returncode}. {result.error[-300:]}" if result.returncode else None
    if move.press is not None:
        chords = [chord.split("+") for chord in move.press.split()]
        return desktop.act("; ".join(f"pyautogui.hotkey({', '.join(map(repr, keys))})" for keys in chords))
    if move.type is not None:
        return desktop.act(f"pyautogui.write({move.type!r}, interval=0.01)")
    if move.action is not None:
        return desktop.act(move.action)
    name, call = (move.click, "click") if move.click is not None else (move.double_click, "doubleClick")
    controls = [control for control in desktop.observe().elements if control.interactive and control.showing]
    if not (named := [control for control in controls if control.name == name]):
        return f"no control on the screen is named {name!r}"
    box = named[-1]
    return desktop.act(f"pyautogui.{call}({box.x + box.width // 2}, {box.y + box.height // 2})")
