"""Proves a desktop task's verifier by running its solutions on the desktop."""

from collections.abc import Sequence
from pathlib import Path

from harvest.envs.desktop.environment import DesktopEnvironment
from harvest.envs.desktop.taskfile import DesktopSolutionStep, read_task
from harvest.envs.proof import Proof, SolutionRun, TaskName, prove_task

MAX_TRIES = 2


def prove_desktop_task(desktop: DesktopEnvironment, name: TaskName, screenshots: Path | None) -> Proof:
    """Prove a task, twice if a step misses: an application's timers can outlast the wait after a step."""
    file, task = read_task(desktop.task_folder, *name), desktop.load_task(*name)

    def run_solution(steps: Sequence[DesktopSolutionStep]) -> SolutionRun:
        desktop.start_task(task)
        passed_before = steps is file.reference and desktop.failure_reason() is None  # each guest is new
        stopped_at, reason = run_steps(desktop, steps), desktop.failure_reason()
        unchanged = task.feasible and not desktop.files_changed()
        return SolutionRun(passed_before, stopped_at, reason, lambda: desktop.observe().screenshot, unchanged)

    for _ in range(MAX_TRIES):
        proof = prove_task(name, file.reference, file.near_miss, run_solution, screenshots)
        if not proof.problems or any(problem.endswith(" passes") for problem in proof.problems):
            break
    return proof


def run_steps(desktop: DesktopEnvironment, steps: Sequence[DesktopSolutionStep]) -> str | None:
    """Run a solution's steps, and return where and why they stop short, if they do."""
    for number, step in enumerate(steps, 1):
        if error := _run_step(desktop, step):
            return f"step {number}: {error}"
    desktop.wait_until_idle()
    return None


def _run_step(desktop: DesktopEnvironment, step: DesktopSolutionStep) -> str | None:
    if step.bash is not None:
        result = desktop.run_script("bash", step.bash)
        return f"exit status {result.returncode}. {result.error[-300:]}" if result.returncode else None
    if step.press is not None:
        chords = [chord.split("+") for chord in step.press.split()]
        return desktop.act("; ".join(f"pyautogui.hotkey({', '.join(map(repr, keys))})" for keys in chords))
    if step.type is not None:
        return desktop.act(f"pyautogui.write({step.type!r}, interval=0.01)")
    if step.action is not None:
        return desktop.act(step.action)
    name, call = (step.click, "click") if step.click is not None else (step.double_click, "doubleClick")
    controls = [control for control in desktop.observe().elements if control.interactive and control.showing]
    if not (named := [control for control in controls if control.name == name]):
        return f"no control on the screen is named {name!r}"
    return desktop.act(f"pyautogui.{call}({named[-1].centre.x}, {named[-1].centre.y})")
