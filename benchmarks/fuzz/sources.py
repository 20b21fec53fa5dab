"""Action source, made from a grammar. Python itself says what a program does, by running it on a recorder."""

import contextlib
import functools
import re
import types
import warnings

from gaft import Action, ActionKind, Point, parse_actions

OPEN = contextlib.ExitStack()
# pyautogui's parameters, in its order.
SIGNATURES = {
    "click": "x y clicks interval button duration",
    "doubleClick": "x y interval button duration",
    "rightClick": "x y interval duration",
    "moveTo": "x y duration",
    "moveRel": "xOffset yOffset duration",
    "dragTo": "x y duration tween button",
    "mouseDown": "x y button duration",
    "scroll": "clicks x y",
    "hscroll": "clicks x y",
    "write": "message interval",
    "press": "keys presses interval",
    "keyDown": "key",
    "hotkey": "",
}
NUMBERS = ["0", "7", "150", "-3", "12.6", "1e2", "0x10", "1_0", "x", "y", "p[0]", "p[-1]", "tag_1[1]", "+4"]
KEYS = ["'a'", "'A'", "'Enter'", "'ctrl'", "'+'", "' '", "'tab'", "'f5'", "'\\n'", "'left'", "'shift'", "s"]
TEXTS = ["'hi'", "''", "'a' 'b'", "r'\\d'", "'''1\n2'''", "'é😀'", "'\\ud83d'", "'\\0'", "'#;'", "s", "'\\q'"]
ODD = [
    "None",
    "True",
    "1e300",
    "1e30",
    "-1e99",
    "2**31",
    "b'a'",
    "f'{x}'",
    "[]",
    "{}",
    "1j",
    "...",
    "1/0",
    "p",
    "-0.0",
]
OTHERS = [
    *("import pyautogui", "import time", "pyautogui.FAILSAFE = False", "time.sleep(0.01)", "pass", "x += 1"),
    *(
        "x, y = y, x",
        "x, y = 5, 6",
        "[x, y] = p",
        "*x, y = p",
        "*x, = [1]",
        "x = y = 9",
        "x: int = 4",
        "del x",
    ),
    *("p = [8, 9]", "p[0] = 1", "p.reverse()", "s = 'b'", "tag_1 = (30, 40)", "x = y * 2", "x = 7 // 2"),
    *("from math import pi as x", "import math as y", "from math import *", "if x: y = 1", "pyautogui = 1"),
    *("import time as pyautogui", "time.sleep(x := 0)", "from time import sleep", "pyautogui.PAUSE = 0"),
]
BREAKS = ["\n", "\n", "\n", "; ", "\r\n", "\r", "  # note\n", "\n\n", "\n\f", " \\\n;"]
PIECES = [
    *"()[]{},*-+1.\n;#\\'\"\0 \t\f=:é\ud800\ufeff",
    "'a' ",
    "not ",
    "lambda:",
    ".a",
    "[0]",
    "f'{",
    "1 if 1 else ",
]
REPEATS = [2, 30, 90, 190, 900, 9000, 90_000]


def number(chance):
    if chance.random() < 0.15:
        return f"({number(chance)} {chance.choice(['+', '-', '*', '/', '//', '%'])} {number(chance)})"
    return chance.choice(NUMBERS)


def argument(chance, name):
    if chance.random() < 0.04:
        return chance.choice(ODD)
    choices = {
        "button": ["'left'", "'right'", "'MIDDLE'", "'primary'"],
        "message": [*TEXTS, "['a', 'Enter']"],
        "keys": [*KEYS, "['a', 'b']"],
        "key": KEYS,
        "presses": ["1", "3", "2.5", "0", "1000"],
    }
    return chance.choice(choices[name]) if name in choices else number(chance)


def call(chance):
    function = chance.choice(list(SIGNATURES))
    names = SIGNATURES[function].split()
    names = names[: chance.randint(min(2, len(names)), len(names))]
    by_place = chance.randint(0, len(names))
    given = [("" if at < by_place else f"{name}=") + argument(chance, name) for at, name in enumerate(names)]
    if function == "hotkey":
        given = [argument(chance, "key") for _ in range(chance.randint(1, 3))]
    elif names[0] == "x" and chance.random() < 0.2:
        given[:2] = [chance.choice(["p", "*p", "tag_1", "*tag_1", "(3, 4)"])]
    if chance.random() < 0.03:
        given.append(chance.choice(given))
    return f"pyautogui.{function}({', '.join(given)})"


def program(chance):
    lines = ["tag_1=(10,20)\nx, y = 1, 2\np = [3, 4]\ns = 'c'"] * (chance.random() < 0.8)
    lines += [
        call(chance) if chance.random() < 0.7 else chance.choice(OTHERS) for _ in range(chance.randint(1, 3))
    ]
    return "".join(line + chance.choice(BREAKS) for line in lines).rstrip("\\\n; ")


def expected(function, *args, **kwargs):
    """What pyautogui makes of one call. Raises where it would."""
    if function == "hotkey":
        keys = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        return [Action(ActionKind.hotkey, keys=tuple(map(_named, keys)))]
    given = dict(**dict(zip(SIGNATURES[function].split(), args, strict=False)), **kwargs)
    if function == "write" and isinstance(given["message"], str):
        return [Action(ActionKind.type, text=given["message"].replace("\ud83d", "?"))]
    if function in ("write", "press"):
        keys = given.get("message", given.get("keys"))
        keys = [keys] if isinstance(keys, str) else keys
        return [Action(ActionKind.hotkey, keys=(_named(key),)) for key in keys] * int(given.get("presses", 1))
    if function == "keyDown":
        return [Action(ActionKind.key_down, keys=(_named(given["key"]),))]
    if function == "moveRel":
        x, y = given.get("xOffset"), given.get("yOffset")
        x, y = x if isinstance(x, list | tuple) and x else (x or 0, y or 0)
        return [Action(ActionKind.move, Point(int(x), int(y)), relative=True)]
    x, y = given["x"] if isinstance(given.get("x"), list | tuple) else (given.get("x"), given.get("y"))
    point = None if x is None and y is None else Point(int(x), int(y))
    if "scroll" in function:
        return [
            Action(ActionKind.scroll, point, amount=int(given["clicks"]), horizontal=function == "hscroll")
        ]
    kind = {"moveTo": "move", "dragTo": "drag", "mouseDown": "mouse_down"}.get(function, "click")
    button = given.get("button", "right" if function == "rightClick" else "left").lower()
    clicks = 2 if function == "doubleClick" else int(given.get("clicks", 1))
    return [Action(ActionKind(kind), point, button.replace("primary", "left"), clicks)]


def _named(key):
    return key.lower() if len(key) > 1 else key


def executed(source):
    done = []

    def record(function, *args, **kwargs):
        done.extend(expected(function, *args, **kwargs))

    modules = {
        "pyautogui": types.SimpleNamespace(**{name: functools.partial(record, name) for name in SIGNATURES}),
        "time": types.SimpleNamespace(sleep=lambda s: done.append(Action(ActionKind.wait, seconds=s))),
    }
    importer = {"__import__": lambda name, *_: modules.get(name) or __import__(name)}
    with warnings.catch_warnings(action="ignore"):
        exec(source, {"__builtins__": {**importer, "int": int}, **modules})
    return tuple(done)


def understood(source):
    actions = parse_actions.__wrapped__(source)
    for action in actions:
        action.text.encode(), "".join(action.keys).encode()  # what is read must be fit to print and store
    return None if any(action.kind is ActionKind.code for action in actions) else actions


def programs(chance, _folder):
    """Whatever is understood is what Python would have done."""
    source = program(chance)
    if (actions := understood(source)) is None:
        return
    try:
        wanted = executed(source)
    except Exception as error:
        raise AssertionError(f"{source!r} is understood, but raises {error!r}") from None
    assert actions == wanted, f"{source!r} is misread"


def damage(chance, source):
    for _ in range(chance.randint(1, 2)):
        start = chance.choice([0, *(found.end() for found in re.finditer(r"[(, ]", source[:500]))])
        times = chance.choices(REPEATS, [20, 5, 5, 5, 3, 2, 1])[0]
        match chance.randrange(5):
            case 0:
                source = source[:start] + source[start + chance.randint(1, 9) :]
            case 1:
                source = source[:start] + chance.choice(PIECES) * times + source[start:]
            case 2:
                left, right = chance.choice(["()", "[]", ("-(", ")"), ("(1,", ")"), ("f(", ")")])
                source = f"pyautogui.click({left * times}1{right * times}, 2)"
            case 3:
                use = chance.choice(["press(k, 1000)", "hotkey(*k, *k)", "write(k)"])
                source = f"k = {['a'] * min(times, 900)}\n" + f"pyautogui.{use}\n" * min(times, 900)
            case 4:
                piece = chance.choice(["'a' ", "'a'+", "'a' if 1 else ", "1<", "1 or ", "a.", "f'a' "])
                source = chance.choice(["pyautogui.write({}'a')", "import {}a"]).format(piece * times)
    return source


def damaged(chance, _folder):
    """Nothing crashes, hangs or floods the parser."""
    understood(damage(chance, program(chance)))


@functools.cache
def _browser():
    from harvest.envs.browser.environment import BrowserEnvironment

    return OPEN.enter_context(contextlib.closing(BrowserEnvironment({})))


def browser(chance, _folder):
    """An action is done or refused. An exception would be taken for a fault of the browser, and retried."""
    environment = _browser()
    environment.reset(environment.load_task("enter-text", "enter-text-1"))
    for _ in range(10):
        source = program(chance)
        try:
            environment.step(source)
        except Exception as error:
            raise AssertionError(f"{source!r} raises {error!r}") from None
