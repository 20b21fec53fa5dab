"""Reads OSWorld's result layout, `<task-id>/traj.jsonl` with screenshots and `result.txt`, in any dialect."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gaft.errors import MissingPathError
from gaft.languages import parse_actions
from gaft.readers.files import (
    ImageFolder,
    JsonObject,
    as_step_number,
    logged_text,
    parse_score,
    read_json_lines,
    read_json_object,
    read_text,
)
from gaft.readers.recorded import lazy_elements, read_run_json
from gaft.readers.tasks import parse_task_info
from gaft.run import Run, RunStatus, Step, last_answer

LOG = "traj.jsonl"
RESULT = "result.txt"
INITIAL_FRAME = r"(screenshot-)?step_(0|reset)(_\d+@\d+)?|initial_state"
_AGENT_TEXT_KEYS = ("response", "plan", "plan_result_full", "natural_language_action")
_WORDS = ("DONE", "FAIL", "WAIT")
# OSWorld's computer_13 space: the function, and the parameters that it takes by keyword.
_FUNCTIONS = {
    "MOVE_TO": "moveTo",
    "CLICK": "click",
    "RIGHT_CLICK": "rightClick",
    "DOUBLE_CLICK": "doubleClick",
    "DRAG_TO": "dragTo",
    "MOUSE_DOWN": "mouseDown",
    "MOUSE_UP": "mouseUp",
}
_KEYWORDS = {"x": "x", "y": "y", "button": "button", "num_clicks": "clicks"}
_KEYBOARD = {
    "TYPING": ("write", "text"),
    "PRESS": ("press", "key"),
    "KEY_DOWN": ("keyDown", "key"),
    "KEY_UP": ("keyUp", "key"),
    "HOTKEY": ("hotkey", "keys"),
}


def read_run(folder: Path | str, *, max_steps: int | None = None, feasible: bool | None = None) -> Run:
    """Read one task's result folder; of several episodes in its log, the last.

    Raises:
        FileNotFoundError: `folder` is not a directory.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise MissingPathError(f"{folder} is not a result folder. Check the path.")
    run = read_episodes(folder, max_steps)[-1]
    return run if feasible is None else replace(run, feasible=feasible)


def read_episodes(folder: Path, max_steps: int | None) -> list[Run]:
    """Read every attempt in a folder. The score, and any warning, belongs to the last."""
    problems: list[str] = []
    if recorded := read_run_json(folder, max_steps, problems):
        return [recorded]
    episodes = _split_into_episodes(read_json_lines(folder / LOG, problems))
    result = read_text(folder / RESULT, problems)
    score = None if result is None else parse_score(result)
    if result is not None and score is None:
        problems.append(f"{RESULT} holds {result[:40]!r}, which is not a score from 0 to 1")
    task = parse_task_info(read_json_object(folder / "config.json", problems))
    instruction = read_text(folder / "instruction.txt", problems) or (task.instruction if task else None)
    images, place = ImageFolder(folder), folder.resolve()

    runs = []
    for number, rows in enumerate(episodes, start=1):
        last = number == len(episodes)
        steps = tuple(
            _build_steps(folder, images, rows, _initial_frame(images, number, len(episodes)), problems)
        )
        crash = next(filter(None, map(_crash_reason, rows)), None)
        if crash is not None:
            status = RunStatus.crashed
        elif last and score is not None:
            status = RunStatus.scored
        elif (last and result is not None) or _reached_end(steps, max_steps):
            status = RunStatus.unscored
        else:
            status = RunStatus.unfinished
        logged = next(filter(None, (logged_text(row.get("instruction")) for row in rows)), None)
        runs.append(
            Run(
                path=folder,
                task_id=logged_text(place.name),
                domain=logged_text(place.parent.name),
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


def _split_into_episodes(rows: Sequence[JsonObject]) -> list[list[JsonObject]]:
    """Split a log's rows by attempt. Runners append, so a new one starts where the step number falls."""
    episodes: list[list[JsonObject]] = [[]]
    previous, ended, crashed = -1, False, False
    for row in rows:
        turn = as_step_number(row.get("step_num"))
        if turn is not None and (crashed or turn < previous or (ended and turn == previous <= 1)):
            episodes.append([])
            crashed = False
        episodes[-1].append(row)
        crashed |= _crash_reason(row) is not None
        if turn is not None:
            previous, ended = turn, _is_done(row)
    return episodes


def _crash_reason(row: JsonObject) -> str | None:
    if "Error" not in row or row.get("action") is not None:
        return None
    parts = (logged_text(row.get(key)) for key in ("Error", "Exception"))
    return ": ".join(filter(None, parts)) or "no reason was recorded"


def _initial_frame(images: ImageFolder, episode: int, episodes: int) -> Path | None:
    found = images.matching(INITIAL_FRAME)
    # WindowsAgentArena counts its frames from 0, so there step_0 follows the first action.
    found = [path for path in found if "reset" in path.name] or [
        path for path in found if not path.name.startswith("screenshot-")
    ]
    if len(found) == episodes:
        return found[episode - 1]
    # A frame without a time in its name was overwritten by each attempt.
    return found[-1] if found and episode == episodes else None


def _build_steps(
    folder: Path, images: ImageFolder, rows: Sequence[JsonObject], initial: Path | None, problems: list[str]
) -> Iterator[Step]:
    executed = [row for row in rows if row.get("action") is not None and not _is_reset(row)]
    if idle := [row["step_num"] for row in rows if _lacks_action(row)]:
        problems.append(f"{len(idle)} of the lines have no action, from step_num {logged_text(idle[0])[:20]}")
    opening = next((images.find(_frame_name(row)) for row in rows if _is_reset(row)), None)
    frames = _step_frames(images, executed, problems)
    # OS-Symphony alone logs the screen that the model saw, and it alone logs no time.
    if executed and all("instruction" in row and "action_timestamp" not in row for row in executed):
        frames = [*frames, None]
    else:
        frames = [opening or initial, *frames]
    for index, row in enumerate(executed):
        source, turn = _action_to_source(row["action"]), as_step_number(row.get("step_num"))
        yield Step(
            number=index + 1,
            turn=index + 1 if turn is None else turn,
            text=_agent_text(folder, row),
            source=source,
            actions=parse_actions(source),
            before=frames[index],
            after=frames[index + 1],
            done=_is_done(row),
            error=_refusal_reason(row),
            elements=lazy_elements(frames[index]),
        )


def _is_done(row: JsonObject) -> bool:
    """Whether the row ends the run. A runner that logs NumPy's booleans as text writes "False" too."""
    return bool(row.get("done")) and str(row["done"]).lower() != "false"


def _is_reset(row: JsonObject) -> bool:
    return row.get("step_num") == 0 and row.get("action") in (None, "reset")


def _lacks_action(row: JsonObject) -> bool:
    return bool(row.get("step_num")) and row.get("action") is None and "Error" not in row


def _frame_name(row: JsonObject) -> object:
    return row.get("screenshot_file") or row.get("screenshot")


def _step_frames(images: ImageFolder, rows: Sequence[JsonObject], problems: list[str]) -> list[Path | None]:
    names = [_frame_name(row) for row in rows]
    frames = [images.find(name) for name in names]
    problems += images.problems_with(names)
    # Two actions within a second share a file name, and the later picture replaced the earlier.
    return [None if frame in frames[at + 1 : at + 2] else frame for at, frame in enumerate(frames)]


def _agent_text(folder: Path, row: JsonObject) -> str:
    action = row["action"]
    texts = [row.get(key) for key in _AGENT_TEXT_KEYS]
    texts.append(action.get("raw_response") if isinstance(action, dict) else None)
    text = next(filter(None, texts), None)
    if isinstance(text, dict):
        text = next(filter(None, (text.get(key) for key in ("plan", "thought", "response"))), text)
    if text is None and isinstance(name := row.get("plan_result"), str):
        # WindowsAgentArena logs the name of a file here.
        text = read_text(folder / Path(name).name, []) if name.endswith(".txt") else name
    return logged_text(text)


def _refusal_reason(row: JsonObject) -> str | None:
    info = row.get("info")
    if isinstance(info, dict) and info.get("error"):
        return logged_text(info["error"])
    if "step_status" in row and "reward" in row and row["reward"] is None:
        return f"the runner could not execute it ({logged_text(row['step_status'])})"
    return None


def _reached_end(steps: Sequence[Step], max_steps: int | None) -> bool:
    return bool(steps) and (steps[-1].ends_run or (max_steps is not None and steps[-1].turn >= max_steps))


def _action_to_source(action: object) -> str:
    """Return a logged action as source. An object of unknown form becomes JSON, which parses as `code`."""
    if isinstance(action, list):
        return "\n".join(
            _action_to_source(item) if isinstance(item, dict) else logged_text(item) for item in action
        )
    if not isinstance(action, dict):
        return logged_text(action)
    kind = logged_text(action.get("action_type")).upper()
    if kind in _WORDS:
        return kind
    # Anthropic's `input` is on the model's scale; `command` is what ran.
    for key in ("command", "action"):
        if isinstance(action.get(key), str):
            return logged_text(action[key])
    parameters = action.get("parameters")
    return _computer_13_to_pyautogui(
        kind, parameters if isinstance(parameters, dict) else action
    ) or logged_text(action)


def _computer_13_to_pyautogui(kind: str, given: Mapping[str, object]) -> str | None:
    if kind in _FUNCTIONS:
        arguments = ", ".join(f"{ours}={given[key]!r}" for key, ours in _KEYWORDS.items() if key in given)
        return f"pyautogui.{_FUNCTIONS[kind]}({arguments})"
    if kind in _KEYBOARD:
        function, key = _KEYBOARD[kind]
        return f"pyautogui.{function}({given.get(key)!r})"
    if kind == "SCROLL":
        axes = {"dx": "hscroll", "dy": "vscroll"}
        return "\n".join(f"pyautogui.{name}({given[key]!r})" for key, name in axes.items() if given.get(key))
    return None
