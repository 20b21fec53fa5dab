"""A run as it was recorded, whichever runner wrote it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from gaft.actions import Action, ActionKind, Element, Point

ROLLOUT_FORMAT = "rollout"
"""The format of a campaign's own runs, whose status and score the campaign has settled."""
_ENDING_KINDS = frozenset({ActionKind.done, ActionKind.fail})
_PASSIVE_KINDS = _ENDING_KINDS | {ActionKind.wait, ActionKind.look, ActionKind.dialog}
_PREAMBLE = re.compile(r"\A(?:\s*(?:import [\w, ]++|tag_\d+ ?= ?\([\d, .-]+\))[ \t\r]*[;\n])+")
_POSITION = re.compile(r"(?<![\w.])(-?\d{1,9}(?:\.\d+)?)(\s*,\s*(?:y\s*=\s*)?)(-?\d{1,9}(?:\.\d+)?)(?![\w.])")


@dataclass(frozen=True)
class Exchange:
    """One call of the agent's to a model. `request` and `reply` are JSON in the API that `route` names.

    In a stored run, an image in the request is the name of a file in the run's folder. `text` is the
    reply's words, `calls` are its tool calls as actions, and `error` says why there was no reply.
    """

    route: str
    request: str
    reply: str = ""
    text: str = ""
    calls: str = ""
    error: str | None = None


@dataclass(frozen=True)
class Step:
    """One executed action, between two screenshots.

    `number` counts executed actions from 1. `turn` counts the agent's predictions, so several steps may
    share a turn and its `text`, the agent's own words. `error` is the environment's reason for refusing,
    and `feedback` whatever else it answered, such as a dialog's message. `url` and `elements` are of the
    screen before the action, and `exchanges` are the model calls since the previous step. `notes` are what
    the agent's parts said, such as a reflector, by the part's name.

    A turn whose words were logged but which did nothing is a step with no `actions`. One that left no
    trace is a gap in `turn`.
    """

    number: int
    turn: int
    text: str
    source: str
    actions: tuple[Action, ...]
    before: Path | None
    after: Path | None
    done: bool
    error: str | None
    url: str = ""
    feedback: str = ""
    elements: Sequence[Element] = field(default=(), compare=False, repr=False)
    exchanges: Sequence[Exchange] = field(default=(), compare=False, repr=False)
    notes: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def code(self) -> str:
        """`source` without the imports and `tag_N` assignments that open it."""
        return _PREAMBLE.sub("", self.source).strip()

    @property
    def points(self) -> tuple[Point, ...]:
        """The screen positions that the step names, leaving out relative offsets."""
        return tuple(action.point for action in self.actions if action.point and not action.relative)

    @property
    def point(self) -> Point | None:
        """The first position that the step names."""
        return next(iter(self.points), None)

    def with_points(self, convert: Callable[[float, float], Point]) -> str | None:
        """Return `source` with each of its positions converted, or None if that changes nothing."""

        def converted(found: re.Match[str]) -> str:
            x, y = float(found[1]), float(found[3])
            if Point(int(x), int(y)) not in self.points:
                return found[0]
            point = convert(x, y)
            return f"{point.x}{found[2]}{point.y}"

        source = _POSITION.sub(converted, self.source)
        return None if source == self.source else source

    @property
    def inputs(self) -> tuple[Action, ...]:
        """The actions that may change the screen: not waiting, looking or ending the run."""
        return tuple(action for action in self.actions if action.kind not in _PASSIVE_KINDS)

    @property
    def ends_run(self) -> bool:
        """Whether the environment or the agent ended the run here."""
        return self.done or any(action.kind in _ENDING_KINDS for action in self.actions)

    @property
    def ending_is_its_effect(self) -> bool:
        """Whether ending the run is what the step did, as it is not for an input that DONE follows."""
        return self.ends_run and not (self.inputs and any(a.kind in _ENDING_KINDS for a in self.actions))

    @property
    def answer(self) -> str | None:
        """What the agent told the user in this step."""
        return next((a.text for a in reversed(self.actions) if a.kind in _ENDING_KINDS and a.text), None)


class RunStatus(StrEnum):
    """Whether a run reached its end and was scored, kept apart from the score itself."""

    scored = "scored"
    crashed = "crashed"
    unfinished = "unfinished"
    unscored = "unscored"


class EndedBy(StrEnum):
    """Who ended a run. Only the first is the agent's doing."""

    agent = "agent"
    step_limit = "step_limit"
    runner = "runner"
    model_server = "model_server"
    site = "site"
    unknown = "unknown"


@dataclass(frozen=True)
class Stop:
    """Who ended a run, and why, in the log's own words where it has any."""

    by: EndedBy
    reason: str = ""


@dataclass(frozen=True)
class TaskSetup:
    """What is done before a task begins, a line for each step, and the applications that it is about."""

    steps: tuple[str, ...] = ()
    applications: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """One attempt at one task. None means that the record does not say.

    `episode` counts the attempts that were appended to one log. `warnings` name what could not be read, and
    `error` is the reason for a crash, or else the first of them. `answer` is the last thing that the agent
    told the user.
    """

    path: Path
    task_id: str
    domain: str
    instruction: str | None
    status: RunStatus
    score: float | None
    steps: tuple[Step, ...]
    max_steps: int | None
    feasible: bool | None
    error: str | None
    episode: int = 1
    warnings: tuple[str, ...] = ()
    answer: str | None = None
    format: str = ""
    """The name of the layout that it was read from."""
    model: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What else was set that can change a score, such as the temperature; see `gaft.arms`."""
    stop: Stop | None = None
    """A reader sets this only if the log says who ended the run. `gaft.endings` works out the rest."""
    turns: int | None = None
    """How many turns the agent took, if the log counts them apart from its actions."""
    steps_known: bool = True
    """False if the actions could not be read, so that having no `steps` says nothing about the agent."""
    claims_success: bool | None = None
    """What the agent said of its own work. It is never a score."""
    guesses: tuple[str, ...] = ()
    """A sentence on each thing that the reader assumed, since the log does not say."""
    marked_frames: bool = False
    """Whether the runner may have drawn on the frames, as set-of-mark prompting does."""
    setup: TaskSetup = field(default=TaskSetup(), repr=False)
    """From the task's file, for a run that was imported with one."""

    @property
    def last_turn(self) -> int:
        return max(self.turns or 0, self.steps[-1].turn if self.steps else 0)

    @property
    def unlogged_turns(self) -> tuple[int, ...]:
        """The turns for which the log has no step."""
        logged = {step.turn for step in self.steps}
        return tuple(turn for turn in range(1, self.last_turn + 1) if turn not in logged and self.steps_known)


def last_answer(steps: Sequence[Step]) -> str | None:
    """Return the last thing that the agent told the user, in a step that was not refused."""
    return next((step.answer for step in reversed(steps) if step.answer and not step.error), None)
