"""What both kinds of judge work with: a model, prompts, and the text and screenshots of each step."""

from dataclasses import dataclass
from pathlib import Path

from gaft import Point, Step
from gaft.pixels import decode_image, read_frame
from harvest.judge.action_text import describe_actions
from harvest.judge.verdict import JudgeDesign
from harvest.models.chat import Image, StructuredModel
from harvest.models.prompting import PromptFiles, Verbatim, clipped
from harvest_core.threads import DaemonPool

MAX_CHARS = 1500
FULL_WIDTH = 1920
RED = (0, 0, 255)


class JudgePrompts(PromptFiles):
    builtin_folder = Path(__file__).parent / "prompts"


@dataclass(frozen=True)
class JudgeContext:
    design: JudgeDesign
    model: StructuredModel
    prompts: JudgePrompts
    pool: DaemonPool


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


def last_frame_number(steps: list[Step]) -> int | None:
    """Return the number of the last readable frame. Frame N is the screen after step N."""
    last = steps[-1]
    found = [(last.number, last.after), (last.number - 1, last.before)]
    return next((number for number, path in found if path and read_frame(path)), None)


def load_screenshot(frame: Path | None, clicks: tuple[Point, ...] = ()) -> Image | None:
    """Read a frame and ring its clicks, in the colour and size that models trained on OSReward expect."""
    import cv2

    data = read_frame(frame)
    if data is None or (pixels := decode_image(data)) is None:
        return None
    height, width = pixels.shape[:2]
    side = min(height, width)
    for point in clicks:
        inside = (min(max(point.x, 0), width - 1), min(max(point.y, 0), height - 1))
        cv2.circle(pixels, inside, max(10, round(side * 0.05)), RED, max(4, round(side * 0.008)))
    size = (FULL_WIDTH, max(1, height * FULL_WIDTH // width))
    shown = pixels if width <= FULL_WIDTH else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return Image(cv2.imencode(".png", shown, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes())
