"""Picks an agent's reply apart: what it means to do, its reasoning, and what its parts said."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from gaft.actions import Action, ActionKind
from gaft.languages import parse_actions
from gaft.languages.normal_form import normalise_actions
from gaft.run import Step

PARTS = {"reflection": "reflection", "code_agent_output": "code agent"}
"""The keys under which Agent S3 and its forks log their parts, and the names that they get here."""
SHORT_REPLY_CHARS = 300
MAX_REPLY_CHARS = 20_000

# "(Next Action)" on a line of its own, "Thought:" at the start of one, or a Markdown heading.
_HEADING = re.compile(
    r"^[ \t#*]*+(?:\([A-Z][A-Za-z ]{2,40}\)[ *:]*+$|(?i:thoughts?|observation|reasoning|analysis|plan|code"
    r"|(?:next |grounded )?action|previous action(?: verification)?)\**+(?::\**+|$))",
    re.MULTILINE,
)
_NAMES_ACTION = re.compile(r"\W*(next |grounded )?action\W*", re.IGNORECASE)
_CODE_BLOCK = re.compile(r"```(?:[\w-]*+[ \t]*+\r?\n)?(.*?)```", re.DOTALL)
_FENCE = re.compile(r"```(?:[\w-]++(?=\s))?")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n\s*")


@dataclass(frozen=True)
class Reply:
    """A step's words without their headings and code fences, each piece on one line."""

    intent: str
    """What the agent says that it will do now. A short reply is all intent."""
    reasoning: str
    notes: Mapping[str, str]
    """What its parts said, such as a reflector, by the part's name."""


def read_reply(step: Step) -> Reply:
    text, notes = _unpack(step)
    start = _start_of_intent(text)
    return Reply(
        _plain(text[start:]), _plain(text[:start]), {name: _plain(each) for name, each in notes.items()}
    )


def notes_in(record: Mapping[str, object]) -> dict[str, str]:
    """Return what the agent's parts said, from the record that it logs for a step."""
    said = {name: record[key] for key, name in PARTS.items() if record.get(key)}
    return {
        name: each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)
        for name, each in said.items()
    }


def sentences(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(text) if each.strip()]


def headings(step: Step) -> list[str]:
    """Return the headings of the agent's reply, which its prompt dictates and which say nothing."""
    return _HEADING.findall(_unpack(step)[0])


def stated_code(step: Step) -> str:
    """Return the action that the step's reply spells out, or else its model's last reply, or else ""."""
    texts = [_unpack(step)[0]]
    # Of several calls, any may be a critic's or a grounding model's.
    if len(answered := [each for each in step.exchanges if not each.error]) == 1:
        texts += [answered[0].calls, answered[0].text]
    return next(filter(None, map(_last_action_in, texts)), "")


def actions_of(code: str) -> tuple[Action, ...]:
    return normalise_actions(parse_actions(code))


def _last_action_in(text: str) -> str:
    if not (text := text[-MAX_REPLY_CHARS:].strip()):
        return ""
    blocks: list[str] = _CODE_BLOCK.findall(text)
    tagged = text.rpartition("<action>")[2].partition("</action>")[0]
    lines = text.splitlines()
    candidates = blocks[-1:] or [tagged, text.rpartition("Action:")[2], lines[-1]]
    for code in (each.strip().strip("`") for each in candidates):
        actions = actions_of(code) if "(" in code or "{" in code else ()
        if actions and all(action.kind is not ActionKind.code for action in actions):
            return code
    return ""


def _unpack(step: Step) -> tuple[str, Mapping[str, str]]:
    """Return the step's own words and its notes. In a campaign, Agent S3 logs both as one JSON object."""
    if step.text.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance((record := json.loads(step.text)).get("plan"), str):
                return record["plan"], notes_in(record)
    return step.text, step.notes


def _start_of_intent(text: str) -> int:
    """Find the heading that names the action, or else the sentence that leads up to the last code."""
    if len(text) <= SHORT_REPLY_CHARS:
        return 0
    for heading in _HEADING.finditer(text):
        if _NAMES_ACTION.fullmatch(heading[0]):
            return heading.start()
    blocks = list(_CODE_BLOCK.finditer(text))
    before = text[: blocks[-1].start()] if blocks else text
    last = sentences(before)[-1:]
    return before.rindex(last[0]) if last else 0


def _plain(text: str) -> str:
    return " ".join(_FENCE.sub(" ", _HEADING.sub(" ", text)).split())
