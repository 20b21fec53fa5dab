"""The transcript of a run: all that its harness was given and gave back, which is enough to replay it."""

import gzip
import json
import re
import zlib
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from harvest.errors import NewerFormatError
from harvest.records import Element, Observation, ScriptResult, StepResult
from harvest.rollout.gateway.client import RecordedCall
from harvest_core.records import FrozenModel

TRANSCRIPT = "transcript.json.gz"
FORMAT = 1
OutputKind = Literal["action", "script", "end", "crash"]
_as_row = attrgetter(*(field.name for field in fields(Element)))
_TIME = re.compile(r"(?:\d{4}-\d\d-\d\d[ T.])?\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?")


class NotReplayableError(Exception):
    """A stored run holds too little to be replayed."""


class Screen(FrozenModel):
    """What the environment showed after an action. `frame` names the screenshot's file."""

    frame: str
    instruction: str
    elements: list[Any]
    accessibility_tree: str | None
    url: str
    extra: dict[str, Any]
    done: bool
    refusal: str | None
    feedback: str

    @classmethod
    def of(cls, result: StepResult, frame: str = "") -> "Screen":
        known = vars(result) | vars(result.observation) | {"frame": frame}
        known["elements"] = [list(_as_row(element)) for element in result.observation.elements]
        return cls.model_validate({name: known[name] for name in cls.model_fields})

    def without_times(self) -> "Screen":
        """Return it without the times of day in its text, such as an edit's. Fields keep their values."""
        named = (Element(*row) for row in self.elements)
        elements = [_as_row(replace(each, name=_TIME.sub("", each.name))) for each in named]
        tree = self.accessibility_tree and _TIME.sub("", self.accessibility_tree)
        return self.model_copy(update={"elements": elements, "accessibility_tree": tree})

    def to_result(self, screenshot: bytes) -> StepResult:
        elements = tuple(Element(*row) for row in self.elements)
        seen = Observation(
            self.instruction, screenshot, elements, self.accessibility_tree, self.url, self.extra
        )
        return StepResult(seen, self.done, self.refusal, self.feedback)


class Output(FrozenModel):
    """Something that a harness did, other than call its model."""

    kind: OutputKind
    text: str = ""
    """The action, the script or the final answer."""
    language: str = ""
    waited: float = 0
    """The seconds that it asked to sleep beforehand, in which the environment may have changed."""


class Event(FrozenModel):
    """An output, and the environment's answer to it."""

    turn: int
    output: Output
    seconds: float = 0
    """Since the environment's previous answer."""
    screen: Screen | None = None
    script: ScriptResult | None = None
    seed: str = ""
    """If given, the harness's random generators were seeded anew with the answer."""


class Transcript(FrozenModel):
    format: int = FORMAT
    seed: str
    """Of the harness's random generators."""
    address: str = ""
    """The host and port of the application, where each worker has its own."""
    first: Screen
    events: tuple[Event, ...] = ()
    calls: tuple[RecordedCall, ...] = ()
    why_not_replayable: str | None = None
    stage_steps: tuple[int, ...] = ()
    """For each stage of the task that the run reached, the step after which it had."""

    def to_bytes(self) -> bytes:
        return gzip.compress(json.dumps(self.model_dump()).encode(), 1, mtime=0)


def read_transcript(folder: Path) -> Transcript:
    """Return the transcript of a stored run. Raises NotReplayableError if it or a frame is missing."""
    try:
        document = json.loads(gzip.decompress((folder / TRANSCRIPT).read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        raise NotReplayableError(
            "it has no transcript, as an earlier release or your own runner played it, or it was cleaned"
        ) from None
    if document["format"] > FORMAT:
        raise NewerFormatError(folder / TRANSCRIPT)
    transcript = Transcript.model_validate(document)
    if transcript.why_not_replayable:
        raise NotReplayableError(transcript.why_not_replayable)
    screens = [transcript.first, *(event.screen for event in transcript.events if event.screen)]
    if not all((folder / screen.frame).is_file() for screen in screens):
        raise NotReplayableError("one of its frames is missing")
    return transcript
