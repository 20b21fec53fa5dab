"""The benchmark's backbone: a script that knows these kinds of task, and sees only the harness's request.

It finds the instruction, the page's lines and its own earlier commands wherever they stand in the request,
and ignores all other prose. It believes what it is told of its earlier commands.
"""

import contextlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from harvest.models.chat import ChatRequest, Reply
from ledger.calls import Tokens

DRAWS = 100
"""A request's seed picks one of these. In one it stops too soon, and in five it waits for no reason."""
_STOPS, _WAITS = range(1), range(1, 6)
_CONTROL = re.compile(r"""\[(\d+)\]\s+(\w+)\s+(["'])(.*?)\3(.*)""")
_COMMAND = re.compile(r"\{[^{}]*\"action\"[^{}]*\}")
_REFUSAL = re.compile(
    r"has no (option|element)|no list of options|is no longer on|is not an <|cannot be filled"
)
_ENTRY_ACTIONS = {"textbox": "type", "combobox": "select", "file": "upload"}
_ISSUE = r'the issue "(?P<issue>[^"]+)"'
Command = dict[str, Any]
Move = tuple[str, Command]


@dataclass(frozen=True)
class Kind:
    """A kind of task. The pattern's groups are the issue or user to open, and the values of `fields`."""

    pattern: str
    fields: tuple[str, ...] = ()
    button: str = "Submit Changes"
    link: str = ""
    """Leads to the page with the fields or the answer."""
    question: str = ""


KINDS = (
    Kind(rf'Add the note "(?P<a>[^"]+)" to {_ISSUE}', ("Change Note",)),
    Kind(rf"Assign {_ISSUE} to (?P<a>\w+)", ("Assigned To",)),
    Kind(rf"Change the status of {_ISSUE} to (?P<a>[\w -]+)", ("Status",)),
    Kind(r"Set the priority of this issue to (?P<a>\w+)", ("Priority",)),
    Kind(r'Change the title of this issue to "(?P<a>[^"]+)"', ("Title",)),
    Kind(r"Attach the file (?P<a>\S+) to this issue", ("File",)),
    Kind(r'Create a new keyword "(?P<a>[^"]+)"', ("Keyword",), "Submit New Entry"),
    Kind(r'Search the tracker for "(?P<a>[^"]+)"', ("@search_text",), "Search"),
    Kind(r'phone number in your details to "(?P<a>[^"]+)"', ("Phone",), link="Your Details"),
    Kind(r'your name to "(?P<a>[^"]+)" and your organisation to "(?P<b>[^"]+)"', ("Name", "Organisation")),
    Kind(rf"Open {_ISSUE}"),
    Kind(r"Open the page of the user (?P<user>\w+)", link="User List"),
    Kind(rf"In which city is the customer behind {_ISSUE}", question=r"customer in (\w+)"),
    Kind(r"What is the priority of this issue", question=r"""Priority["'],? value=["'](\w+)"""),
    Kind(r'What is the status of the issue "(?P<a>[^"]+)"', question=r"""link ["']{a}["'].*\n\s*([\w-]+)"""),
    Kind(r"phone number of (?P<a>[\w ]+)\?", link="User List", question=r"\n\s*{a}\n(?s:.*?)(\d\d\d-\d+)"),
)


class Control(NamedTuple):
    number: int
    role: str
    name: str
    rest: str

    def holds(self, text: str) -> bool:
        return any(f"value={quote}{text}{quote}".lower() in self.rest.lower() for quote in "\"'")


class Earlier(NamedTuple):
    command: Command
    refused: bool


class StandIn:
    """The provider. `[backbone] model` is `stand_in.StandIn:scripted`."""

    def __init__(self, name: str) -> None:
        pass

    def fingerprint(self) -> str:
        return "scripted 1"

    def chat(self, question: ChatRequest, seconds: float) -> Reply:
        parts = (part for turn in question.conversation.turns for part in turn.parts)
        request = "\n".join(part for part in parts if isinstance(part, str))
        text = reply_to(request, (question.decoding.seed or 0) % DRAWS, question.conversation.system)
        return Reply(text, tokens=Tokens())


def reply_to(request: str, draw: int, system: str = "") -> str:
    """Return a thought and a command. Only the instruction is also looked for in the system prompt."""
    found = ((kind, re.search(kind.pattern, f"{request}\n{system}", re.IGNORECASE)) for kind in KINDS)
    kind, match = next(((kind, match) for kind, match in found if match), (None, None))
    if draw in _STOPS:
        thought, command = "That should be all.", {"action": "done"}
    elif draw in _WAITS:
        thought, command = "The page may still be loading, so I wait.", {"action": "wait"}
    elif kind and match:
        thought, command = _Situation(request, kind, match.groupdict(), draw).next_move()
    else:
        thought, command = _give_up("I see no task that I can do.")
    return f"{thought}\n{json.dumps(command)}"


class _Situation:
    """What one request shows."""

    def __init__(self, request: str, kind: Kind, values: dict[str, str], draw: int) -> None:
        self.request, self.kind, self.values, self.draw = request, kind, values, draw
        self.controls = [
            Control(int(n), role, name, rest) for n, role, _, name, rest in _CONTROL.findall(request)
        ]
        self.earlier = [each for each in _earlier_commands(request) if each.command.get("action") != "wait"]
        self.wanted = dict(zip(kind.fields, (values.get("a", ""), values.get("b", "")), strict=False))

    def next_move(self) -> Move:
        if self.wanted and self._has_saved():
            return "I have saved it, so the task is finished.", {"action": "done"}
        if (issue := self.values.get("issue")) and not self._holds("Title", issue):
            return self._click("link", issue, f'I open the issue "{issue}".')
        if (user := self.values.get("user")) and not re.search(r"^\s*User\d+", self.request, re.MULTILINE):
            link = user if self._find(user, "link") else self.kind.link
            return self._click("link", link, f'I follow the link "{link}".')
        if self.kind.question:
            return self._answer()
        return (
            self._fill_form()
            if self.wanted
            else ("The page is open, so I have finished.", {"action": "done"})
        )

    def _answer(self) -> Move:
        pattern = self.kind.question.format(a=re.escape(self.values.get("a", "")))
        if found := re.search(pattern, self.request, re.IGNORECASE):
            return "The page has the answer.", {"action": "answer", "text": f"It is {found[1]}."}
        if self.kind.link:
            return self._click("link", self.kind.link, f'The answer should be under "{self.kind.link}".')
        return _give_up("I do not see what is asked about on this page.")

    def _fill_form(self) -> Move:
        for name, text in self.wanted.items():
            if not (control := self._find(name, *_ENTRY_ACTIONS)):
                return self._click(
                    "link", self.kind.link or name, f'I open the page with the field "{name}".'
                )
            if not self._has_entered(text) and not control.holds(text):
                return self._enter(control, text)
        ready = "The form is complete" if self.draw % 5 else "The values are in"
        thought = f'{ready}, so I press "{self.kind.button}".'
        if self.earlier and (last := self.earlier[-1].command)["action"] in ("select", "upload"):
            thought = f"My last command, {json.dumps(last)}, went through. {thought}"
        return self._click("button", self.kind.button, thought)

    def _enter(self, control: Control, text: str) -> Move:
        thought = f'I put "{text}" in "{control.name}".'
        if control.role == "combobox" and any(each.refused for each in self.earlier):
            options = re.split(r"\s*\|\s*", control.rest.partition("options:")[2].strip())
            text = next((option for option in options if _plain(option) == _plain(text)), text)
            thought = f'That was refused. I choose "{text}" as the list "{control.name}" spells it.'
        return thought, {"action": _ENTRY_ACTIONS[control.role], "control": control.number, "text": text}

    def _has_entered(self, text: str) -> bool:
        tries = [each for each in self.earlier if _plain(str(each.command.get("text", ""))) == _plain(text)]
        return bool(tries) and not tries[-1].refused

    def _has_saved(self) -> bool:
        if all(map(self._has_entered, self.wanted.values())):
            return self.earlier[-1].command["action"] == "click"
        return all(self._holds(*entry) for entry in self.wanted.items()) and "edited ok" in self.request

    def _holds(self, name: str, text: str) -> bool:
        return bool((control := self._find(name, *_ENTRY_ACTIONS)) and control.holds(text))

    def _find(self, name: str, *roles: str) -> Control | None:
        return next((c for c in self.controls if c.role in roles and c.name.lower() == name.lower()), None)

    def _click(self, role: str, name: str, thought: str) -> Move:
        if not (control := self._find(name, role)):
            return _give_up(f'I see no "{name}" on this page.')
        if point := re.search(r"\((\d+),\s*(\d+)\)", control.rest):
            return thought, {"action": "click", "x": int(point[1]), "y": int(point[2])}
        return thought, {"action": "click", "control": control.number}


def _earlier_commands(request: str) -> list[Earlier]:
    """Return the commands in a request. A refusal is of the command before it, or else of the last one."""
    before, *after = _COMMAND.split(request)
    earlier = []
    for number, (text, following) in enumerate(zip(_COMMAND.findall(request), after, strict=True), 1):
        said = following + before * (number == len(after))
        with contextlib.suppress(ValueError):
            if "action" in (command := json.loads(text)):
                earlier.append(Earlier(command, bool(_REFUSAL.search(said))))
    return earlier


def _give_up(why: str) -> Move:
    return f"{why} The task cannot be carried out.", {"action": "infeasible"}


def _plain(text: str) -> str:
    return re.sub(r"\W", "", text.lower())
