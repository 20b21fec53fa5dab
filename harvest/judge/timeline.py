"""Has a vision model describe frames for the seeking judge. No request holds more than two images."""

from pathlib import Path

from gaft import Step, draw_step
from harvest.judge.context import JudgeContext
from harvest.judge.inputs import annotated_frame, describe_step, load_screenshot, step_facts
from harvest.models.chat import REQUEST_REFUSED, Conversation, Image, TextReply
from harvest.models.prompting import clipped

UNCHANGED = "The screen did not change."
NO_FRAME = "Unknown, as a screenshot is missing."
NO_ANSWER = "Unknown, as the model gave no usable answer."
MAX_CHARS = 1200


def describe_change(context: JudgeContext, step: Step) -> str:
    """Say what a step changed on the screen (Condense). No call is made if the frames are the same."""
    facts = step_facts(step)
    if facts.changed is False:
        return UNCHANGED
    before, after = draw_step(facts, "before"), draw_step(facts, "after")
    if before is None or after is None:
        return NO_FRAME
    text = context.prompts.render("action", did=describe_step(step, "", context.design.mode).did)
    return _ask_for_text(context, "condense", Image(before), Image(after), text)


def describe_target(context: JudgeContext, step: Step) -> str:
    """Say what the pointer was on (Ground). Even a click that changes nothing may submit a form."""
    if not step.points:
        return ""
    if (image := annotated_frame(step)) is None:
        return NO_FRAME
    text = context.prompts.render("action", did=describe_step(step, "", context.design.mode).did)
    return _ask_for_text(context, "ground", image, text)


def answer_about_frame(context: JudgeContext, frame: Path | None, question: str) -> str:
    """Answer a question about one screenshot (Analyze)."""
    if (image := load_screenshot(frame)) is None:
        return NO_FRAME
    return _ask_for_text(context, "analyze", image, question)


def _ask_for_text(context: JudgeContext, prompt: str, *parts: str | Image) -> str:
    try:
        reply = context.model.ask(Conversation.opening(context.prompts.render(prompt), *parts), TextReply)
    except REQUEST_REFUSED:
        return NO_ANSWER
    return clipped(reply.text, MAX_CHARS)
