"""Checks an action before it reaches BrowserGym, whose own runner would execute any Python."""

import ast
import re

from harvest.envs.options import action_source_error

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


def parse_calls(action: str) -> list[str]:
    """Return each call, rebuilt from its literal values. Raises ValueError for any other action."""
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
