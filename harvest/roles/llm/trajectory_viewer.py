"""Shows one task's runs to a model, and answers its requests for a closer look."""

from collections.abc import Collection, Mapping
from typing import Literal, TypeVar

from gaft import RunFacts, StepFacts, draw_step
from gaft.evidence import pack_evidence
from gaft.exchanges import reply_text, request_text
from gaft.images import crop_step, readable_width
from gaft.pixels import Region
from harvest.jpeg import compress_png
from harvest.models.chat import Conversation, Image, StructuredModel
from harvest.models.prompting import clipped, fenced, quoted
from harvest.roles.llm import Part, RoleSchema
from harvest.roles.prompting import describe_elements
from ledger.records import Quote

MAX_LOOKS = 3
MAX_VIEWS = 6
LOOK_LIMITS = {"looks": MAX_LOOKS, "views": MAX_VIEWS}
"""The variables of looking.jinja, which the prompts of the Analyst and the Validator include."""
MAX_STEP_CHARS = 8000
MAX_ELEMENTS_CHARS = 16_000
MAX_FIRST_ELEMENTS_CHARS = 3000
MAX_EXCHANGES_CHARS = 16_000
MAX_SAMPLE_CHARS = 4000
SMALL_SCREEN = 640 * 480
MAX_SMALL_FRAMES = 20
IMAGES_FOR_OTHER_RUNS = 4
"""When some runs are favoured, how many pictures are kept for the rest."""
# Services cap the bytes of a request, and a desktop's PNG can take a megabyte.
MAX_PNG_BYTES = 200_000
JPEG_QUALITY = 85


class CropBox(RoleSchema):
    """A region in the pixels of the real screen, as in the actions."""

    x: int
    y: int
    width: int
    height: int


class FrameRequest(RoleSchema):
    """One view of one step."""

    run: str
    step: int
    show: Literal["before", "after", "crop", "text", "elements", "exchanges"]
    """A crop has before (left or top) and after at full size. Text is the step's record, uncut."""
    box: CropBox | None


class InspectionRequest(RoleSchema):
    """A request for a closer look at some steps."""

    question: str
    """The one thing that these views will settle."""
    views: list[FrameRequest]


class StepCitation(RoleSchema):
    """A quotation from one step of a run."""

    run: str
    step: int
    text: str
    """Copied exactly."""

    def to_quote(self, rollout_ids: Mapping[str, str]) -> Quote:
        return Quote(rollout=rollout_ids.get(self.run, self.run), step=self.step, text=self.text.rstrip("…"))


class InspectingReply(RoleSchema):
    """A reply that may ask for a closer look instead of answering."""

    look: InspectionRequest | None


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
        pack = pack_evidence(self.runs, max_images=0)
        return [
            fenced("\n\n".join([pack.body, *pack.text_left_out])),
            *_choose_pictures(first, max_key_images - kept, max_frames - kept),
            *_choose_pictures(others, kept, kept),
        ]

    def first_screen_elements(self) -> list[Part]:
        for name, facts in self.runs.items():
            frame = facts.steps[0].step.before if facts.steps else None
            if elements := describe_elements(frame, MAX_FIRST_ELEMENTS_CHARS):
                return [f"Run {name}, step 1, elements:", fenced(elements)]
        return []

    def sample_request(self) -> list[Part]:
        """Return a failed run's last request to a chat model, to show what the harness tells it."""
        for name, facts in self.runs.items():
            for step in reversed(facts.run.steps if facts.run.score != 1 else ()):
                if chats := [each for each in step.exchanges if each.text or each.calls]:
                    text = clipped(
                        request_text(max(chats, key=lambda each: len(each.request))), MAX_SAMPLE_CHARS
                    )
                    return [
                        f"Run {name}, step {step.number}, what the harness sent to its model:",
                        fenced(text),
                    ]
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
            record |= {"refused": step.step.error or "", "feedback": step.step.feedback, **step.step.notes}
            lines = [f"{name}: {clipped(text, MAX_STEP_CHARS)}" for name, text in record.items() if text]
            return [caption, fenced("\n".join(lines))]
        if view.show == "elements":
            text = describe_elements(step.step.before, MAX_ELEMENTS_CHARS)
            return [caption, fenced(text) if text else "None were recorded."]
        if view.show == "exchanges":
            calls = [f"Sent:\n{request_text(e)}\nReply:\n{reply_text(e)}" for e in step.step.exchanges]
            shown = [fenced(clipped(call, MAX_EXCHANGES_CHARS // len(calls))) for call in calls]
            return [caption, *shown] if shown else [caption, "None were recorded."]
        box = Region(**view.box.model_dump()) if view.box else None
        try:
            if view.show == "crop":
                png = crop_step(step, box)
            else:
                png = draw_step(step, view.show, readable_width(box), region=box)
        except ValueError as error:
            return [f"{caption} {error}"]
        return [caption, _compressed_image(png)] if png else [f"{caption} that frame was not recorded."]


def _compressed_image(png: bytes) -> Image:
    return Image(compress_png(png, MAX_PNG_BYTES, JPEG_QUALITY))


def _choose_pictures(runs: Mapping[str, RunFacts], max_key_images: int, max_frames: int) -> list[Part]:
    """Return every distinct frame if the screens are small and few enough, or else GAFT's key pictures."""
    pictures = _draw_distinct_frames(runs, max_frames)
    if runs and not pictures:
        pictures = [(key.caption, key.png) for key in pack_evidence(runs, max_images=max_key_images).images]
    return [part for caption, png in pictures for part in (caption, _compressed_image(png))]


def _draw_distinct_frames(runs: Mapping[str, RunFacts], max_frames: int) -> list[tuple[str, bytes]]:
    uses: dict[bytes, list[tuple[str, StepFacts, Literal["before", "after"]]]] = {}
    for name, facts in runs.items():
        for step in facts.steps:
            before, after = step.step.before, step.step.after
            if not (before and after and step.size) or step.size.width * step.size.height > SMALL_SCREEN:
                return []
            try:
                uses.setdefault(before.read_bytes(), []).append((name, step, "before"))
                if step is facts.steps[-1]:
                    uses.setdefault(after.read_bytes(), []).append((name, step, "after"))
            except OSError:
                return []
            if len(uses) > max_frames:
                return []
    pictures = []
    for (name, step, view), *other_uses in uses.values():
        caption = f"Run {name}, step {step.step.number}: the screen {view} it."
        if same := ", ".join(f"{run} {side} step {other.step.number}" for run, other, side in other_uses):
            caption += f" Marks aside, it is also that of {same}."
        if png := draw_step(step, view):
            pictures.append((caption, png))
    return pictures
