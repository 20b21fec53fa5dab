"""Read OSWorld's result layout, `<task-id>/traj.jsonl` with screenshots and `result.txt`, in any dialect."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gaft.actions import parse_actions
from gaft.readers.files import (
    Images,
    Row,
    parse_score,
    read_object,
    read_rows,
    read_text,
    step_number,
    text_of,
)
from gaft.readers.objects import source_of
from gaft.readers.recorded import elements_on, read_record
from gaft.readers.tasks import task_from
from gaft.run import Run, RunStatus, Step, last_answer

LOG = "traj.jsonl"
RESULT = "result.txt"
INITIAL_FRAME = r"(screenshot-)?step_(0|reset)(_\d+@\d+)?|initial_state"
_SPEECH_KEYS = ("response", "plan", "plan_result_full", "natural_language_action")


def read_run(folder: Path | str, *, max_steps: int | None = None, feasible: bool | None = None) -> Run:
    """Read one task's result folder; of several episodes in its log, the last.

    Raises:
        FileNotFoundError: `folder` is not a directory.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a result folder")
    run = read_episodes(folder, max_steps)[-1]
    return run if feasible is None else replace(run, feasible=feasible)


def read_episodes(folder: Path, max_steps: int | None) -> list[Run]:
    """Read every attempt in a folder. The score, and any warning, belongs to the last."""
    problems: list[str] = []
    if recorded := read_record(folder, max_steps, problems):
        return [recorded]
    episodes = _episodes(read_rows(folder / LOG, problems) if os.path.lexists(folder / LOG) else [])
    result = read_text(folder / RESULT, problems)
    score = None if result is None else parse_score(result)
    if result is not None and score is None:
        problems.append(f"{RESULT} holds {result[:40]!r}, which is not a score from 0 to 1")
    task = task_from(read_object(folder / "config.json", problems))
    instruction = read_text(folder / "instruction.txt", problems) or (task.instruction if task else None)
    images, place = Images(folder), folder.resolve()

    runs = []
    for number, rows in enumerate(episodes, start=1):
        last = number == len(episodes)
        steps = tuple(_steps(folder, images, rows, _initial_frame(images, number, len(episodes)), problems))
        crash = next(filter(None, map(_crash, rows)), None)
        if crash is not None:
            status = RunStatus.crashed
        elif last and score is not None:
            status = RunStatus.scored
        elif (last and result is not None) or _reached_end(steps, max_steps):
            status = RunStatus.unscored
        else:
            status = RunStatus.unfinished
        logged = next(filter(None, (text_of(row.get("instruction")) for row in rows)), None)
        runs.append(
            Run(
                path=folder,
                task_id=text_of(place.name),
                domain=text_of(place.parent.name),
                instruction=instruction or logged,
                status=status,
                score=score if last else None,
                steps=steps,
                max_steps=max_steps,
                feasible=task.feasible if task else None,
                error=crash or (problems[0] if last and problems else None),
                episode=number,
                warnings=tuple(dict.fromkeys(problems)) if last else (),
                answer=last_answer(steps),
            )
        )
    return runs


def _episodes(rows: Sequence[Row]) -> list[list[Row]]:
    """Logs open in append mode, so a second attempt shows as a step number that falls or starts again."""
    episodes: list[list[Row]] = [[]]
    previous, ended, crashed = -1, False, False
    for row in rows:
        turn = step_number(row.get("step_num"))
        if turn is not None and (crashed or turn < previous or (ended and turn == previous <= 1)):
            episodes.append([])
            crashed = False
        episodes[-1].append(row)
        crashed |= _crash(row) is not None
        if turn is not None:
            previous, ended = turn, _is_done(row)
    return episodes


def _crash(row: Row) -> str | None:
    if "Error" not in row or row.get("action") is not None:
        return None
    parts = (text_of(row.get(key)) for key in ("Error", "Exception"))
    return ": ".join(filter(None, parts)) or "no reason was recorded"


def _initial_frame(images: Images, episode: int, episodes: int) -> Path | None:
    found = images.matching(INITIAL_FRAME)
    # WindowsAgentArena counts its frames from 0, so there step_0 follows the first action.
    found = [path for path in found if "reset" in path.name] or [
        path for path in found if not path.name.startswith("screenshot-")
    ]
    if len(found) == episodes:
        return found[episode - 1]
    # A frame without a time in its name was overwritten by each attempt.
    return found[-1] if found and episode == episodes else None


def _steps(
    folder: Path, images: Images, rows: Sequence[Row], initial: Path | None, problems: list[str]
) -> Iterator[Step]:
    executed = [row for row in rows if row.get("action") is not None and not _is_reset(row)]
    if idle := [row["step_num"] for row in rows if _lacks_action(row)]:
        problems.append(f"{len(idle)} of the lines have no action, from step_num {text_of(idle[0])[:20]}")
    opening = next((images.named(_frame_name(row)) for row in rows if _is_reset(row)), None)
    frames = _frames(images, executed, problems)
    # OS-Symphony alone logs the screen that the model saw, and it alone logs no time.
    if executed and all("instruction" in row and "action_timestamp" not in row for row in executed):
        frames = [*frames, None]
    else:
        frames = [opening or initial, *frames]
    for index, row in enumerate(executed):
        source, turn = source_of(row["action"]), step_number(row.get("step_num"))
        yield Step(
            number=index + 1,
            turn=index + 1 if turn is None else turn,
            text=_speech(folder, row),
            source=source,
            actions=parse_actions(source),
            before=frames[index],
            after=frames[index + 1],
            done=_is_done(row),
            error=_refusal(row),
            elements=elements_on(frames[index]),
        )


def _is_done(row: Row) -> bool:
    """A runner that logs NumPy's booleans with `default=str` writes "False"."""
    return bool(row.get("done")) and str(row["done"]).lower() != "false"


def _is_reset(row: Row) -> bool:
    return row.get("step_num") == 0 and row.get("action") in (None, "reset")


def _lacks_action(row: Row) -> bool:
    return bool(row.get("step_num")) and row.get("action") is None and "Error" not in row


def _frame_name(row: Row) -> object:
    return row.get("screenshot_file") or row.get("screenshot")


def _frames(images: Images, rows: Sequence[Row], problems: list[str]) -> list[Path | None]:
    names = [_frame_name(row) for row in rows]
    frames = [images.named(name) for name in names]
    problems += images.problems_with(names)
    # Two actions within a second share a file name, and the later picture replaced the earlier.
    return [None if frame in frames[at + 1 : at + 2] else frame for at, frame in enumerate(frames)]


def _speech(folder: Path, row: Row) -> str:
    action = row["action"]
    spoken = [row.get(key) for key in _SPEECH_KEYS]
    spoken.append(action.get("raw_response") if isinstance(action, dict) else None)
    said = next(filter(None, spoken), None)
    if isinstance(said, dict):
        said = next(filter(None, (said.get(key) for key in ("plan", "thought", "response"))), said)
    if said is None and isinstance(name := row.get("plan_result"), str):
        # WindowsAgentArena logs the name of a file here.
        said = read_text(folder / Path(name).name, []) if name.endswith(".txt") else name
    return text_of(said)


def _refusal(row: Row) -> str | None:
    info = row.get("info")
    if isinstance(info, dict) and info.get("error"):
        return text_of(info["error"])
    if "step_status" in row and "reward" in row and row["reward"] is None:
        return f"the runner could not execute it ({text_of(row['step_status'])})"
    return None


def _reached_end(steps: Sequence[Step], max_steps: int | None) -> bool:
    return bool(steps) and (steps[-1].ends_run or (max_steps is not None and steps[-1].turn >= max_steps))
