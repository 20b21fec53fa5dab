"""Prepares the text and screenshots of a step that a judge may see."""

from dataclasses import dataclass, replace
from pathlib import Path

from gaft import Point, Run, RunStatus, Step, StepFacts, draw_step
from gaft.pixels import decode_image, read_frame
from gaft.steps import compare_step_frames
from harvest.judge.action_text import describe_actions
from harvest.models.chat import Image
from harvest.models.prompting import Verbatim, clipped

MAX_CHARS = 1500
FULL_WIDTH = 1920
RED = (0, 0, 255)


@dataclass(frozen=True)
class StepText:
    """A step in words, for the prompts: what the agent did and, for a reviewer alone, what it said."""

    number: int
    did: str
    said: str
    error: str


def describe_step(step: Step, instruction: str, mode: str) -> StepText:
    if mode == "scorer":
        # The harness chooses the message of its own exception.
        error = "refused, or failed part of the way" if step.error else ""
        return StepText(step.number, Verbatim(describe_actions(step, instruction)), "", error)
    did, said, error = (clipped(text, MAX_CHARS) for text in (step.code, step.text, step.error or ""))
    return StepText(step.number, did, said, error)


def step_facts(step: Step) -> StepFacts:
    """Analyse a step from its own two frames alone, so that the order in which steps arrive is irrelevant."""
    return next(
        compare_step_frames(Run(Path(), "", "", None, RunStatus.unscored, None, (step,), None, None, None))
    )


def last_frame(steps: list[Step]) -> tuple[int, Path] | None:
    """Return the number and path of the last readable frame. Frame N is the screen after step N."""
    last = steps[-1]
    found = [(last.number, last.after), (last.number - 1, last.before)]
    return next(((number, path) for number, path in found if path and read_frame(path)), None)


def annotated_frame(step: Step) -> Image | None:
    """Return the screen before a step, with the places of its pointer actions marked."""
    png = draw_step(StepFacts(step, None, False), "before")
    return None if png is None else Image(png)


def load_screenshot(frame: Path | None, clicks: tuple[Point, ...] = ()) -> Image | None:
    """Read a frame and ring its clicks, in the colour and size that models trained on OSReward expect."""
    import cv2

    data = read_frame(frame)
    if data is None or (pixels := decode_image(data)) is None:
        return None
    height, width = pixels.shape[:2]
    side = min(height, width)
    for point in clicks:
        inside = replace(point, x=min(max(point.x, 0), width - 1), y=min(max(point.y, 0), height - 1))
        cv2.circle(
            pixels, (inside.x, inside.y), max(10, round(side * 0.05)), RED, max(4, round(side * 0.008))
        )
    size = (FULL_WIDTH, max(1, height * FULL_WIDTH // width))
    shown = pixels if width <= FULL_WIDTH else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return Image(cv2.imencode(".png", shown, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes())
