"""The seeking judge's eyes: Condense, Ground and Analyze. None of them is sent more than two images."""

from pathlib import Path

from gaft import Step, draw_step
from harvest.judge.inputs import annotated_frame, describe_step, facts_of, picture
from harvest.judge.toolkit import Toolkit
from harvest.models.chat import REQUEST_REFUSED, Conversation, Image, TextReply
from harvest.models.prompting import clipped

UNCHANGED = "The screen did not change."
NO_FRAME = "Unknown, as a screenshot is missing."
NO_ANSWER = "Unknown, as the model gave no usable answer."
MAX_CHARS = 1200


def condense(toolkit: Toolkit, step: Step) -> str:
    """What the step changed. It needs no call if GAFT finds that nothing did."""
    facts = facts_of(step)
    if facts.changed is False:
        return UNCHANGED
    before, after = draw_step(facts, "before"), draw_step(facts, "after")
    if before is None or after is None:
        return NO_FRAME
    text = toolkit.prompts.render("action", did=describe_step(step, "", toolkit.design.mode).did)
    return _describe(toolkit, "condense", Image(before), Image(after), text)


def ground(toolkit: Toolkit, step: Step) -> str:
    """What the pointer was on. A click that changes nothing may still submit a form, so none is skipped."""
    if not step.points:
        return ""
    if (image := annotated_frame(step)) is None:
        return NO_FRAME
    text = toolkit.prompts.render("action", did=describe_step(step, "", toolkit.design.mode).did)
    return _describe(toolkit, "ground", image, text)


def analyze(toolkit: Toolkit, frame: Path | None, question: str) -> str:
    if (image := picture(frame)) is None:
        return NO_FRAME
    return _describe(toolkit, "analyze", image, question)


def _describe(toolkit: Toolkit, prompt: str, *parts: str | Image) -> str:
    try:
        return clipped(
            toolkit.model.ask(Conversation.opening(toolkit.prompts.render(prompt), *parts), TextReply).text,
            MAX_CHARS,
        )
    except REQUEST_REFUSED:
        return NO_ANSWER
