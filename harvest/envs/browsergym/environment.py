"""BrowserGym as an environment."""

import ast
import base64
import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from harvest.envs import validate_options
from harvest.envs.browser import chromium
from harvest.envs.rpc import RpcEnvironment, RpcProcess, action_source_error, start_bridge
from harvest.envs.task_files import nearest_name_hint
from harvest.errors import InfrastructureError, InputError, MissingExtraError
from harvest.records import Element, Observation, StepResult, Task, digest
from harvest_core.records import FrozenModel

ANSWER_SECONDS = 300
MAX_REFUSAL_CHARACTERS = 1000
DESCRIPTION = """\
An action is one or more of BrowserGym's calls, one a line, with literal arguments. A bid is an element's \
id in the accessibility tree, as a string: click(bid), dblclick(bid), hover(bid), focus(bid), fill(bid, \
value), clear(bid), select_option(bid, options), press(bid, key_comb), drag_and_drop(from_bid, to_bid). \
In the screenshot's pixels there are mouse_click(x, y), mouse_dblclick, mouse_move, mouse_down, mouse_up \
and mouse_drag_and_drop(from_x, from_y, to_x, to_y). The rest are keyboard_type(text), \
keyboard_press(key), scroll(delta_x, delta_y), goto(url), go_back(), go_forward(), new_tab(), \
tab_focus(index), tab_close() and noop(wait_ms). send_msg_to_user(text) ends the task with that answer, \
and report_infeasible(reason) gives up. DONE, FAIL and WAIT also work. Other Python, uploads, and \
addresses that are not http or https are refused."""
ENDINGS = ("send_msg_to_user", "report_infeasible")
_WEB_ADDRESS = re.compile(r"(?i)https?://|about:blank$")
MAX_NAME_CHARACTERS = 200
_CONTROLS = {
    *("button", "checkbox", "combobox", "link", "listbox", "menuitem", "option", "radio", "searchbox"),
    *("slider", "spinbutton", "switch", "tab", "textbox", "treeitem"),
}


class BrowserGymOptions(FrozenModel):
    """`[environment.options]` for `kind = "browsergym"`."""

    python: Path
    """An interpreter that has `browsergym-core` and the benchmark's package."""
    modules: tuple[str, ...] = ()
    """Modules that register tasks of your own. The campaign's folder is searched first."""
    hosts: tuple[chromium.Host, ...] = ()
    """Each `HOST` or `HOST:PORT` that the browser may reach."""
    variables: dict[str, str] = Field(default_factory=dict)
    """Environment variables for the benchmark, such as `WA_SHOPPING`."""
    pause_seconds: float = Field(default=0.5, ge=0, le=600)
    """The wait between an action and its observation."""


class BrowserGymEnvironment(RpcEnvironment):
    """Runs and scores any task that is registered with BrowserGym."""

    NAME, CLOSING_SECONDS = "BrowserGym", 30
    PATH_OPTIONS = ("python",)

    def __init__(self, options: Mapping[str, Any], folder: Path = Path()) -> None:
        self._options, self._folder = validate_options(BrowserGymOptions, options), folder
        self._versions = ""
        self._names: dict[str, list[str]] = {}
        self._samples: dict[str, Task] = {}
        """A loaded task of each benchmark."""

    def fingerprint(self) -> str:
        if not self._versions:
            self._start_browsergym().close(self.CLOSING_SECONDS)
        return f"{self._versions}; {chromium.chromium_version()}"

    def describe_actions(self) -> str:
        return DESCRIPTION

    def load_task(self, domain: str, task_id: str) -> Task:
        parts = re.fullmatch(r"(?P<name>.+?)(@(?P<seed>\d{1,9}))?", task_id)
        name, seed = (parts["name"], int(parts["seed"] or 0)) if parts else (task_id, 0)
        if (benchmark := name.partition(".")[0]) not in self._names:
            problem = f"The tasks of {benchmark} cannot be loaded"
            self._names[benchmark] = self._call_new_bridge(problem, "registered_tasks", benchmark=benchmark)
        if name not in self._names[benchmark]:
            hint = nearest_name_hint(name, self._names[benchmark])
            raise InputError(
                f"BrowserGym has no task {name}.{hint} An id is like "
                "miniwob.click-button or miniwob.click-button@3. Correct the suite, install the benchmark's "
                "package, or list the module that registers the task in [environment.options] modules."
            )
        spec = {"name": name, "seed": seed}
        task = Task(task_id, domain, digest(spec), spec=spec)
        self._samples.setdefault(benchmark, task)
        return task

    def preflight(self, workers: int) -> None:
        """Start Chromium, and set up one task of each benchmark that has been loaded."""
        self._call_new_bridge("BrowserGym cannot start Chromium", "check_chromium_starts")
        for task in self._samples.values():
            self._call_new_bridge(f"{task.id} cannot be set up", "reset", **task.spec, pause=0)

    def reset(self, task: Task) -> Observation:
        self._child = self._child or self._start_browsergym()
        self._reward, self._ended, self._gave_up = 0.0, False, False
        reply = self._call("reset", **task.spec, pause=self._options.pause_seconds)
        self._last = _to_observation(reply)
        return self._last

    def step(self, action: str) -> StepResult:
        if (action := action.strip()) in ("DONE", "FAIL"):
            self._gave_up = action == "FAIL"  # BrowserGym is told with the answer, in `evaluate`
            return StepResult(self._last, done=True)
        try:
            calls = ["noop()"] if action == "WAIT" else parse_calls(action)
        except ValueError as error:
            raw = self._last.extra["browsergym"] | {"last_action": action, "last_action_error": str(error)}
            return StepResult(replace(self._last, extra={"browsergym": raw}), refusal=str(error))
        for call in calls:
            if (refusal := self._run_call(call)) or self._ended:
                return StepResult(self._last, self._ended, refusal)
        return StepResult(self._last)

    def evaluate(self, answer: str | None = None) -> float:
        """Send the final answer, and return the sum of the episode's rewards, kept between 0 and 1."""
        if self._gave_up and not self._ended:
            self._run_call(f"report_infeasible({answer or 'N/A'!r})")
        elif answer and not self._ended:
            self._run_call(f"send_msg_to_user({answer!r})")
        return min(1.0, max(0.0, self._reward))

    def _run_call(self, call: str) -> str | None:
        """Carry out one call, and return its error, if any."""
        reply = self._call("step", action=call)
        error: str = reply["raw"]["last_action_error"]
        self._last, self._reward = _to_observation(reply), self._reward + reply["reward"]
        self._ended = reply["done"] or (not error and call.partition("(")[0] in ENDINGS)
        return error[:MAX_REFUSAL_CHARACTERS] or None

    def _start_browsergym(self) -> RpcProcess:
        options, variables = self._options, {}
        with contextlib.suppress(MissingExtraError):
            variables["MINIWOB_URL"] = os.environ.get("MINIWOB_URL", f"{chromium.miniwob_folder().as_uri()}/")
        browser = {
            "chromium": chromium.find_chromium(),
            "arguments": chromium.host_allowlist_flags(options.hosts),
        }
        bridge = start_bridge(self.NAME, options.python, self._folder, variables | options.variables)
        try:
            self._versions = bridge.call("start", ANSWER_SECONDS, modules=options.modules, **browser)
        except InfrastructureError as error:
            bridge.close()
            raise InputError(
                f"{error}\nInstall browsergym-core and the benchmark's package for {options.python}, or "
                "correct [environment.options] python or modules."
            ) from error
        return bridge

    def _call_new_bridge(self, problem: str, function: str, **arguments: object) -> Any:
        """Make one call to check the set-up. A failure is an InputError that begins with `problem`."""
        bridge = self._start_browsergym()
        try:
            return bridge.call(function, ANSWER_SECONDS, **arguments)
        except InfrastructureError as error:
            raise InputError(
                f"{problem}. {error}\nSee that the benchmark's sites run, that [environment.options] hosts "
                "lists them, and that its variables are set."
            ) from error
        finally:
            bridge.close(self.CLOSING_SECONDS)


def _to_observation(reply: dict[str, Any]) -> Observation:
    raw = reply["raw"]
    goal = "\n".join(part["text"] for part in raw["goal_object"] if part["type"] == "text")
    screenshot, elements = base64.b64decode(reply["screenshot"]), tuple(_parse_elements(raw))
    return Observation(goal, screenshot, elements, reply["tree"], raw["url"], {"browsergym": raw})


def parse_calls(action: str) -> list[str]:
    """Rebuild each call from its literal values, or raise ValueError: BrowserGym would run any Python."""
    if error := action_source_error(action):
        raise ValueError(error)
    return [_rebuild_call(statement) for statement in ast.parse(action).body]


def _rebuild_call(statement: ast.stmt) -> str:
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise ValueError("An action is one of BrowserGym's calls, such as click('12'), and not other Python.")
    name = call.func.id
    try:
        values = [ast.literal_eval(value) for value in call.args]
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, TypeError, RecursionError):
        raise ValueError(f"The arguments of {name}() must be literal values.") from None
    if "upload" in name:
        raise ValueError("Uploads are refused, as they would read this machine's files.")
    if name == "goto" and not all(_WEB_ADDRESS.match(str(url)) for url in (*values, *named.values())):
        raise ValueError("goto() takes an address that starts with http:// or https://.")
    return f"{name}({', '.join([*map(repr, values), *(f'{key}={value!r}' for key, value in named.items())])})"


def _parse_elements(raw: Mapping[str, Any]) -> Iterator[Element]:
    """Yield the tree's elements, with bids as ids and boxes in pixels. A nameless one takes its text."""
    nodes = raw["axtree_object"]["nodes"]
    texts = {n["nodeId"]: _ax_value(n, "name") for n in nodes if _ax_value(n, "role") == "StaticText"}
    for node in nodes:
        bid, role = node.get("browsergym_id"), _ax_value(node, "role")
        extra = raw["extra_element_properties"].get(bid, {})
        own_text = " ".join(texts[child] for child in node.get("childIds", ()) if child in texts)
        name = _ax_value(node, "name") or own_text
        interactive = role in _CONTROLS or bool(extra.get("clickable"))
        if not extra.get("bbox") or not (name or interactive):
            continue
        states = {each["name"]: _ax_value(each, "value").lower() for each in node.get("properties", ())}
        x, y, width, height = map(round, extra["bbox"])
        yield Element(
            role if interactive else "text",
            name[:MAX_NAME_CHARACTERS],
            *(x, y, width, height),
            interactive=interactive and states.get("disabled") != "true",
            showing=(extra.get("visibility") or 0) > 0,
            value=_ax_value(node, "value"),
            checked="true" in (states.get("checked"), states.get("selected")),
            focused=bid == raw["focused_element_bid"],
            id=bid,
        )


def _ax_value(node: Mapping[str, Any], key: str) -> str:
    return str(node.get(key, {}).get("value", ""))
