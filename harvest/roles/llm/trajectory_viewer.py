"""Shows one task's runs to a model, and answers its requests for a closer look."""

from collections.abc import Collection, Mapping
from typing import Literal, TypeVar

from gaft import RunFacts, draw_step
from gaft.evidence import pack_evidence
from gaft.images import crop_step
from gaft.pixels import Region
from harvest.jpeg import compress_png
from harvest.models.chat import Conversation, Image, StrictSchema, StructuredModel
from harvest.models.prompting import clipped, fenced, quoted
from harvest.roles.elements import describe_elements
from harvest.roles.llm.base import Part
from harvest.roles.llm.pictures import choose_pictures
from ledger.records import Quote

MAX_LOOKS = 3
MAX_VIEWS = 6
MAX_STEP_CHARS = 8000
MAX_ELEMENTS_CHARS = 16_000
MAX_FIRST_ELEMENTS_CHARS = 3000
MAX_SMALL_FRAMES = 20
IMAGES_FOR_OTHER_RUNS = 4
"""When some runs are favoured, how many pictures are kept for the rest."""
# Services cap the bytes of a request, and a desktop's PNG can take a megabyte.
MAX_PNG_BYTES = 200_000
JPEG_QUALITY = 85


class CropBox(StrictSchema):
    """A region in the pixels of the real screen, as in the actions."""

    x: int
    y: int
    width: int
    height: int


class FrameRequest(StrictSchema):
    """One view of one step."""

    run: str
    step: int
    show: Literal["before", "after", "crop", "text", "elements"]
    """A crop has before and after side by side at full size. Text is the step's record, uncut.
    Elements are what the environment reported of the screen before the step."""
    box: CropBox | None


class InspectionRequest(StrictSchema):
    """A request for a closer look at some steps."""

    question: str
    """The one thing that these views will settle."""
    views: list[FrameRequest]


class StepCitation(StrictSchema):
    """A quotation from one step of a run."""

    run: str
    step: int
    text: str
    """Copied exactly from that step's record."""

    def to_quote(self, rollout_ids: Mapping[str, str]) -> Quote:
        return Quote(rollout=rollout_ids.get(self.run, self.run), step=self.step, text=self.text.rstrip("…"))


class InspectingReply(StrictSchema):
    """A reply that may ask for a closer look instead of answering."""

    look: InspectionRequest | None
    """To see more before answering. Null when this reply is the answer."""


ReplyType = TypeVar("ReplyType", bound=InspectingReply)


class TrajectoryViewer:
    """Turns one task's runs, keyed by short names, into the text and pictures of a prompt."""

    def __init__(self, runs: Mapping[str, RunFacts]) -> None:
        self.runs = runs
        self._looks_left = MAX_LOOKS

    def overview(
        self, max_key_images: int, max_frames: int = MAX_SMALL_FRAMES, favoured: Collection[str] = ()
    ) -> list[Part]:
        """Return all runs' steps as text, and pictures, most of them of the `favoured` runs if any."""
        first = {name: run for name, run in self.runs.items() if name in favoured or not favoured}
        others = {name: run for name, run in self.runs.items() if name not in first}
        kept = IMAGES_FOR_OTHER_RUNS if others else 0
        pictures = choose_pictures(first, max_key_images - kept, max_frames - kept)
        pictures += choose_pictures(others, kept, kept)
        pack = pack_evidence(self.runs, max_images=0)
        parts: list[Part] = [fenced("\n\n".join([pack.body, *pack.text_left_out]))]
        for caption, png in pictures:
            parts += [caption, _compressed_image(png)]
        return parts

    def first_screen_elements(self) -> list[Part]:
        for name, facts in self.runs.items():
            if facts.steps and (elements := describe_elements(facts.steps[0].step.before)):
                return [f"Run {name}, step 1, elements:", fenced(clipped(elements, MAX_FIRST_ELEMENTS_CHARS))]
        return []

    def ask_with_looks(
        self, model: StructuredModel, conversation: Conversation, response_model: type[ReplyType]
    ) -> tuple[Conversation, ReplyType]:
        """Ask the model, and show it the views that it requests, until it answers or has no looks left."""
        reply = model.ask(conversation, response_model)
        while reply.look is not None and self._looks_left >= 0:
            self._looks_left -= 1
            views = reply.look.views[:MAX_VIEWS] if self._looks_left >= 0 else []
            parts = [part for view in views for part in self.show_view(view)]
            left = (
                f"Looks left: {self._looks_left}." if self._looks_left > 0 else "No looks left. Answer now."
            )
            conversation = conversation.continued(reply, *parts, left)
            reply = model.ask(conversation, response_model)
        return conversation, reply

    def show_view(self, view: FrameRequest) -> list[Part]:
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
            text = describe_elements(step.step.before)
            return [caption, fenced(clipped(text, MAX_ELEMENTS_CHARS)) if text else "None were recorded."]
        region = Region(**view.box.model_dump()) if view.box else None
        try:
            png = (
                crop_step(step, region) if view.show == "crop" else draw_step(step, view.show, region=region)
            )
        except ValueError as error:
            return [f"{caption} {error}"]
        return [caption, _compressed_image(png)] if png else [f"{caption} that frame was not recorded."]


def _compressed_image(png: bytes) -> Image:
    return Image(compress_png(png, MAX_PNG_BYTES, JPEG_QUALITY))
