"""Shows one task's runs to a model, and answers its requests for a closer look."""

from collections.abc import Collection, Mapping
from typing import Literal, TypeVar

from gaft import RunFacts, draw_step
from gaft.evidence import pack_evidence
from gaft.images import crop_step
from gaft.regions import Region
from harvest.models.chat import Conversation, Image, StrictSchema, StructuredModel
from harvest.models.prompting import clipped, fenced, quoted
from harvest.roles.elements import reported_with
from harvest.roles.llm.base import Part
from harvest.roles.llm.pictures import choose_pictures
from ledger.records import Quote

MAX_LOOKS = 3
MAX_VIEWS = 6
MAX_STEP_CHARS = 8000
MAX_ELEMENTS_CHARS = 16_000
ELEMENTS_UNASKED = 3000
MAX_SMALL_FRAMES = 20
KEPT_FOR_OTHERS = 4
"""Pictures that favoured runs leave to the rest."""
# Services cap the bytes of a request, and a desktop's PNG can take a megabyte.
MAX_PNG_BYTES = 200_000


class CropBox(StrictSchema):
    """In the pixels of the real screen, as in the actions."""

    x: int
    y: int
    width: int
    height: int


class FrameRequest(StrictSchema):
    run: str
    step: int
    show: Literal["before", "after", "crop", "text", "elements"]
    """A crop has before and after side by side at full size. Text is the step's record, uncut.
    Elements are what the environment reported of the screen before the step."""
    box: CropBox | None


class InspectionRequest(StrictSchema):
    question: str
    """The one thing that these views will settle."""
    views: list[FrameRequest]


class StepCitation(StrictSchema):
    run: str
    step: int
    text: str
    """Copied exactly from that step's record."""

    def quote(self, ids: Mapping[str, str]) -> Quote:
        return Quote(rollout=ids.get(self.run, self.run), step=self.step, text=self.text.rstrip("…"))


class InspectingReply(StrictSchema):
    look: InspectionRequest | None
    """To see more before answering. Null when this reply is the answer."""


Answer = TypeVar("Answer", bound=InspectingReply)


class TrajectoryViewer:
    """`runs` go by short names, which are easier to copy than ids and the same in every campaign."""

    def __init__(self, runs: Mapping[str, RunFacts]) -> None:
        self.runs = runs
        self._looks_left = MAX_LOOKS

    def overview(
        self, images: int, small: int = MAX_SMALL_FRAMES, favoured: Collection[str] = ()
    ) -> list[Part]:
        """Up to `images` key pictures, or `small` frames of a small screen."""
        first = {name: run for name, run in self.runs.items() if name in favoured or not favoured}
        others = {name: run for name, run in self.runs.items() if name not in first}
        kept = KEPT_FOR_OTHERS if others else 0
        pictures = choose_pictures(first, images - kept, small - kept) + choose_pictures(others, kept, kept)
        pack = pack_evidence(self.runs, max_images=0)
        parts: list[Part] = [fenced("\n\n".join([pack.body, *pack.text_left_out]))]
        for picture in pictures:
            parts += [picture.caption, _compact(picture.png)]
        return parts

    def first_elements(self) -> list[Part]:
        for name, facts in self.runs.items():
            if facts.steps and (report := reported_with(facts.steps[0].step.before)):
                return [f"Run {name}, step 1, elements:", fenced(clipped(report, ELEMENTS_UNASKED))]
        return []

    def answer(
        self, model: StructuredModel, talk: Conversation, shape: type[Answer]
    ) -> tuple[Conversation, Answer]:
        """The first reply that asks for no look, or that asks again when told that none is left."""
        reply = model.ask(talk, shape)
        while reply.look is not None and self._looks_left >= 0:
            self._looks_left -= 1
            views = reply.look.views[:MAX_VIEWS] if self._looks_left >= 0 else []
            parts = [part for view in views for part in self.show(view)]
            left = (
                f"Looks left: {self._looks_left}." if self._looks_left > 0 else "No looks left. Answer now."
            )
            talk = talk.continued(reply, *parts, left)
            reply = model.ask(talk, shape)
        return talk, reply

    def show(self, view: FrameRequest) -> list[Part]:
        if (facts := self.runs.get(view.run)) is None:
            return [f"There is no run {quoted(view.run)}. The runs are {', '.join(self.runs)}."]
        if not 1 <= view.step <= len(facts.steps):
            return [f"Run {view.run} has {len(facts.steps)} steps, and no step {view.step}."]
        step, caption = facts.steps[view.step - 1], f"Run {view.run}, step {view.step}, {view.show}:"
        if view.show == "text":
            record = {"page": step.step.url, "said": step.step.text, "did": step.step.source}
            record |= {"refused": step.step.error or "", "feedback": step.step.feedback}
            lines = [f"{name}: {clipped(text, MAX_STEP_CHARS)}" for name, text in record.items() if text]
            return [caption, fenced("\n".join(lines))]
        if view.show == "elements":
            report = reported_with(step.step.before)
            return [caption, fenced(clipped(report, MAX_ELEMENTS_CHARS)) if report else "None were recorded."]
        region = Region(**view.box.model_dump()) if view.box else None
        try:
            png = (
                crop_step(step, region) if view.show == "crop" else draw_step(step, view.show, region=region)
            )
        except ValueError as error:
            return [f"{caption} {error}"]
        return [caption, _compact(png)] if png else [f"{caption} that frame was not recorded."]


def _compact(png: bytes) -> Image:
    if len(png) <= MAX_PNG_BYTES:
        return Image(png)
    import cv2
    import numpy as np

    pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)
    assert pixels is not None
    return Image(min(png, cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes(), key=len))
