"""Describes a step's actions in fixed phrases, so that a scorer reads nothing that the harness wrote."""

import re
from itertools import groupby

from gaft import Action, ActionKind, Step
from harvest.models.prompting import clipped, quoted

MASK = "·"
MAX_ACTIONS = 40
MAX_TYPED = 400
_WORD_OR_SYMBOL = re.compile(r"[^\W_]+|[^\t\n -~]")
_NUMBER_OR_CELL = re.compile(r"[A-Z]{0,2}[0-9]+")
_MODIFIER = re.compile(r"(ctrl|alt|shift|win|option)(left|right)?|command|cmd|super|meta|fn")
_NAMED_KEY = re.compile(
    rf"{_MODIFIER.pattern}|f\d\d?|num\d|enter|return|tab|space|esc|escape|backspace|del|delete|insert|home|"
    r"end|up|down|left|right|page(up|down)|pg(up|dn)|(caps|num|scroll)lock|printscreen|apps|menu|add|subtract"
)
_KEYS = {ActionKind.hotkey: "presses", ActionKind.key_down: "holds", ActionKind.key_up: "releases"}
_POINTER = {
    ActionKind.move: "moves the pointer",
    ActionKind.drag: "drags",
    ActionKind.mouse_down: "holds the mouse button",
    ActionKind.mouse_up: "releases the mouse button",
}
_WITH_TEXT = {ActionKind.select: "selects", ActionKind.upload: "uploads", ActionKind.navigate: "goes to"}
_PLAIN = {
    ActionKind.wait: "waits",
    ActionKind.fail: "gives up, declaring that the task cannot be done",
    ActionKind.code: "runs code, which is withheld",
    ActionKind.look: "reads the screen",
    ActionKind.tab: "opens, closes or changes a tab",
    ActionKind.dialog: "chooses its reply to the next dialog",
}


def describe_actions(step: Step, instruction: str) -> str:
    """Describe a step's actions, or return "" if it has none but DONE. An answer needs the instruction."""
    phrases = []
    for typing, group in groupby((a for a in step.actions if a.kind is not ActionKind.done), _is_typing):
        if typing:
            text = "".join(action.text + "".join(action.keys) for action in group)
            phrases.append(f"types {_quote_masked(text, instruction)}")
        else:
            phrases += [_action_phrase(action, instruction) for action in group]
    if len(phrases) > MAX_ACTIONS:
        phrases[MAX_ACTIONS:] = [f"and {len(phrases) - MAX_ACTIONS} more actions"]
    if instruction and step.answer and step.actions[-1].kind is ActionKind.done:
        # An answer repeats the page, so the page's words may stand.
        known = " ".join([instruction, "yes no", *(f"{each.name} {each.value}" for each in step.elements)])
        phrases.append(f"answers {_quote_masked(step.answer, known)}")
    return "; ".join(phrases)


def _quote_masked(typed: str, instruction: str) -> str:
    """Quote a text, and mask all but the instruction's words, numbers, cell addresses and punctuation."""
    asked = instruction.casefold()
    words = set(_WORD_OR_SYMBOL.findall(asked))

    def mask(found: re.Match[str]) -> str:
        word = found[0].casefold()
        # Scripts without spaces make one word of a whole clause.
        given = word in words or (not word.isascii() and word in asked)
        return found[0] if given or _NUMBER_OR_CELL.fullmatch(found[0]) else MASK * len(found[0])

    return quoted(clipped(_WORD_OR_SYMBOL.sub(mask, typed), MAX_TYPED))


def _is_typing(action: Action) -> bool:
    """Tell whether an action enters text, which can also be done one key at a time."""
    if action.element is not None:  # each field is named apart
        return False
    return action.kind is ActionKind.type or (action.kind in _KEYS and {*map(len, action.keys)} == {1})


def _action_phrase(action: Action, instruction: str) -> str:
    if action.kind in _PLAIN:
        return _PLAIN[action.kind]
    if action.kind in _KEYS:
        modifiers = [key for key in dict.fromkeys(action.keys) if _MODIFIER.fullmatch(key)]
        others = [key for key in action.keys if key not in modifiers][:2]
        names = [key if len(key) == 1 or _NAMED_KEY.fullmatch(key) else "(another key)" for key in others]
        return f"{_KEYS[action.kind]} {quoted('+'.join(modifiers + names))}"
    place = "" if action.point is None else f" {'by' if action.relative else 'at'} {action.point}"
    if action.kind is ActionKind.type or action.kind in _WITH_TEXT:
        verb = _WITH_TEXT.get(action.kind, "fills in" if action.replaces else "types")
        return f"{verb} {_quote_masked(action.text, instruction)}{place}"
    if action.kind is ActionKind.scroll:
        ways = ("left", "right") if action.horizontal else ("down", "up")
        return f"scrolls {ways[action.amount > 0]} by {abs(action.amount)}{place}"
    if action.kind is ActionKind.click:
        verb = "clicks" if action.button == "left" else f"{action.button}-clicks"
        return verb + (f" {action.clicks} times" if action.clicks > 1 else "") + place
    moves = action.kind in (ActionKind.move, ActionKind.drag)
    return _POINTER[action.kind] + (place.replace(" at ", " to ") if moves else place)
