"""Reads OSWorld's result layout, `<task-id>/traj.jsonl` with screenshots and `result.txt`, in any dialect."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gaft.endings import FORCED_FAIL
from gaft.errors import MissingPathError
from gaft.languages import parse_actions
from gaft.languages.normal_form import normalise_run
from gaft.pixels import is_lfs_pointer
from gaft.readers import files
from gaft.readers.files import ImageFolder, JsonObject, as_step_number, logged_text
from gaft.readers.recorded import RECORD, lazy_elements, read_run_json
from gaft.replies import notes_in
from gaft.run import ROLLOUT_FORMAT, EndedBy, Run, RunStatus, Step, Stop, TaskSetup, last_answer

LOG = "traj.jsonl"
RESULT = "result.txt"
INITIAL_FRAME = r"(screenshot-)?step_(0|reset)(_\d+@\d+)?|initial_state"
TASK_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*", re.IGNORECASE)
_MODEL_IN_PATH = re.compile(
    r"/(?:pyautogui|computer_13|claude_computer_use)/(?:screenshot|(?:screenshot_)?a11y_tree|som)/([^/]+(?:/[^/]+)?)$"
)
# Some runners log DONE for a `terminate` call whatever its status.
_REPORTS_FAILURE = re.compile(r"terminate\W+status\W+fail")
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
    """Read one task's result folder, or raise FileNotFoundError. Of several episodes, return the last."""
    folder = Path(folder)
    if not folder.is_dir():
        raise MissingPathError(f"{folder} is not a result folder. Check the path.")
    *_, run = read_episodes(folder, max_steps)
    run = run if run.format == ROLLOUT_FORMAT else normalise_run(run)
    return run if feasible is None else replace(run, feasible=feasible)


def read_episodes(folder: Path, max_steps: int | None) -> Iterator[Run]:
    """Read every attempt in a folder. The score, and any warning, belongs to the last."""
    receipt = files.read_json_object(folder / "rollout.json", []).get("rollout")
    for run in _read_attempts(folder, max_steps):
        yield _as_rollout(run, receipt) if isinstance(receipt, dict) else run


def _as_rollout(run: Run, receipt: JsonObject) -> Run:
    """Return a campaign's own run with what it ran under."""
    settings = {name: logged_text(receipt.get(name))[:12] for name in ("harness", "setting", "epoch")}
    return replace(run, format=ROLLOUT_FORMAT, model=logged_text(receipt.get("backbone")), settings=settings)


def _read_attempts(folder: Path, max_steps: int | None) -> Iterator[Run]:
    problems: list[str] = []
    if recorded := read_run_json(folder, max_steps, problems):
        yield replace(recorded, format=recorded.format or "harvest")
        return
    episodes = _split_into_episodes(files.read_json_lines(folder / LOG, problems))
    result = files.read_text(folder / RESULT, problems)
    score = None if result is None else files.parse_score(result)
    if result is not None and score is None:
        problems.append(f"{RESULT} holds {result[:40]!r}, which is not a score from 0 to 1")
    task_file = files.read_json_object(folder / "config.json", problems)
    configured, feasible = parse_task_info(task_file)
    instruction = files.read_text(folder / "instruction.txt", problems) or configured
    images, place = ImageFolder(folder), folder.resolve()

    for number, rows in enumerate(episodes, start=1):
        last = number == len(episodes)
        initial = _initial_frame(images, number, len(episodes))
        steps = tuple(_build_steps(folder, images, rows, initial, problems))
        at_limit = steps and max_steps is not None and steps[-1].turn >= max_steps
        crash = next(filter(None, map(_crash_reason, rows)), None)
        if crash is not None:
            status = RunStatus.crashed
        elif last and score is not None:
            status = RunStatus.scored
        elif (last and result is not None) or at_limit or (steps and steps[-1].ends_run):
            status = RunStatus.unscored
        else:
            status = RunStatus.unfinished
        logged = next(filter(None, (logged_text(row.get("instruction")) for row in rows)), None)
        run = Run(
            path=folder,
            task_id=logged_text(place.name),
            domain=logged_text(place.parent.name),
            instruction=instruction or logged,
            status=status,
            score=score if last else None,
            steps=steps,
            max_steps=max_steps,
            feasible=feasible,
            error=crash or (problems[0] if last and problems else None),
            episode=number,
            warnings=tuple(dict.fromkeys(problems)) if last else (),
            answer=last_answer(steps),
            format="osworld",
            steps_known=bool(rows) or not (is_lfs_pointer(folder / LOG) or (folder / RECORD).exists()),
            model=_model_in_path(place),
            setup=parse_task_setup(task_file),
            turns=max((as_step_number(row.get("step_num")) or 0 for row in rows), default=None),
            claims_success=False if steps and _REPORTS_FAILURE.search(steps[-1].text) else None,
        )
        yield _with_logged_stop(run, rows) if steps and status is not RunStatus.crashed else run


def _with_logged_stop(run: Run, rows: Sequence[JsonObject]) -> Run:
    """Return the run with who ended it, for the runners whose last line shows that."""
    *earlier, last = rows
    if run.steps[-1].source == "FAIL":
        if "maximum step limit" in logged_text(last.get("natural_language_action")):
            return replace(run, stop=FORCED_FAIL)
        # UI-TARS 1.5 logs a null reply when its retries are spent.
        replied = all(row.get("response") for row in earlier) and (earlier or not run.score)
        if replied and last.get("response", "") is None and not run.steps[-1].text:
            return replace(run, stop=Stop(EndedBy.model_server, "The model gave no usable reply."))
    is_openai = isinstance(action := last.get("action"), dict) and "call_id" in action
    stopped_early = run.score is not None and run.last_turn < (run.max_steps or 0)
    if is_openai and stopped_early and not run.steps[-1].ends_run:
        guess = "The agent is taken to have finished, as OpenAI's runner does not log a final reply."
        return replace(run, stop=Stop(EndedBy.agent), guesses=(guess,))
    return run


def _model_in_path(folder: Path) -> str | None:
    """Return the model in a path that ends `<action space>/<observation type>/<model>/<domain>/<task>`."""
    found = _MODEL_IN_PATH.search(folder.parent.parent.as_posix())
    return logged_text(found[1]) if found else None


def parse_task_info(document: JsonObject) -> tuple[str | None, bool | None]:
    """Return the instruction in a task file, and whether the task can be done. None means unknown."""
    if not isinstance(document.get("instruction"), str):
        return None, None
    evaluator = document.get("evaluator")
    feasible = evaluator.get("func") != "infeasible" if isinstance(evaluator, dict) else None
    return logged_text(document["instruction"]), feasible


def parse_task_setup(document: JsonObject) -> TaskSetup:
    """Return a task file's set-up steps and applications. Its evaluator is never read."""
    steps, apps = (
        each if isinstance(each := document.get(key), list) else [] for key in ("config", "related_apps")
    )
    lines = (
        f"{logged_text(s.get('type'))} {logged_text(s.get('parameters'))}"
        for s in map(files.as_object, steps)
    )
    return TaskSetup(tuple(line.strip() for line in lines), tuple(map(logged_text, apps)))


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
    found = [path for stem, path in images.by_stem.items() if re.fullmatch(INITIAL_FRAME, stem)]
    resets = [path for path in found if "reset" in path.name]
    # WindowsAgentArena counts its frames from 0, so there step_0 follows the first action.
    found = resets or [path for path in found if not path.name.startswith("screenshot-")]
    if len(found) == episodes:
        return found[episode - 1]
    # A frame without a time in its name was overwritten by each attempt.
    return found[-1] if found and episode == episodes else None


def _build_steps(
    folder: Path, images: ImageFolder, rows: Sequence[JsonObject], initial: Path | None, problems: list[str]
) -> Iterator[Step]:
    executed = [row for row in rows if row.get("action") is not None and not _is_reset(row)]
    without_action = (row for row in rows if row.get("action") is None and "Error" not in row)
    if idle := [row["step_num"] for row in without_action if row.get("step_num")]:
        problems.append(f"{len(idle)} of the lines have no action, from step_num {logged_text(idle[0])[:20]}")
    opening = next((images.find(_frame_name(row)) for row in rows if _is_reset(row)), None)
    frames = images.find_all([_frame_name(row) for row in executed], problems)
    # Two actions within a second share a file name, and the later picture replaced the earlier.
    frames = [None if frame in frames[at + 1 : at + 2] else frame for at, frame in enumerate(frames)]
    # OS-Symphony alone logs the screen that the model saw, and it alone logs no time.
    logs_before = all("instruction" in row and "action_timestamp" not in row for row in executed)
    frames = [*frames, None] if logs_before else [opening or initial, *frames]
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
            notes=_notes(row),
        )


def _is_done(row: JsonObject) -> bool:
    """Whether the row ends the run. A runner that logs NumPy's booleans as text writes "False" too."""
    return bool(row.get("done")) and str(row["done"]).lower() != "false"


def _is_reset(row: JsonObject) -> bool:
    return row.get("step_num") == 0 and row.get("action") in (None, "reset")


def _frame_name(row: JsonObject) -> object:
    return row.get("screenshot_file") or row.get("screenshot")


def _agent_text(folder: Path, row: JsonObject) -> str:
    action = row["action"]
    texts = [row.get(key) for key in ("response", "plan", "plan_result_full", "natural_language_action")]
    texts.append(action.get("raw_response") if isinstance(action, dict) else None)
    text = next(filter(None, texts), None)
    if isinstance(text, dict):
        text = next(filter(None, (text.get(key) for key in ("plan", "thought", "response"))), text)
    if text is None and isinstance(name := row.get("plan_result"), str):
        # WindowsAgentArena logs the name of a file here.
        text = files.read_text(folder / Path(name).name, []) if name.endswith(".txt") else name
    return logged_text(text)


def _notes(row: JsonObject) -> dict[str, str]:
    record = files.as_object(row.get("response")) or row
    return {name: logged_text(text) for name, text in notes_in(record).items()}


def _refusal_reason(row: JsonObject) -> str | None:
    info = row.get("info")
    if isinstance(info, dict) and info.get("error"):
        return logged_text(info["error"])
    if "step_status" in row and "reward" in row and row["reward"] is None:
        return f"the runner could not execute it ({logged_text(row['step_status'])})"
    return None


def _action_to_source(action: object) -> str:
    """Return a logged action as source. An object of unknown form becomes JSON, which parses as `code`."""
    if isinstance(action, list):
        lines = (_action_to_source(item) if isinstance(item, dict) else logged_text(item) for item in action)
        return "\n".join(lines)
    if not isinstance(action, dict):
        return logged_text(action)
    kind = logged_text(action.get("action_type")).upper()
    if kind in ("DONE", "FAIL", "WAIT"):
        return kind
    # Anthropic's `input` is on the model's scale; `command` is what ran.
    for key in ("command", "action"):
        if isinstance(action.get(key), str):
            return logged_text(action[key])
    given = action["parameters"] if isinstance(action.get("parameters"), dict) else action
    return _computer_13_to_pyautogui(kind, given) or logged_text(action)


def _computer_13_to_pyautogui(kind: str, given: JsonObject) -> str | None:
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
