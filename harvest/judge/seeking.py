"""The seeking judge: it reads a run as a timeline of text, asks about frames, and cites its evidence.

A vision model describes the frames for it. No request holds more than two images.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from gaft import Run, RunStatus, Step, StepFacts, draw_step
from gaft.steps import compare_step_frames
from harvest.judge.inputs import JudgeContext, StepText, describe_step, last_frame_number, load_screenshot
from harvest.judge.verdict import Citation, Scores, StepLabel, Verdict, VerdictKind, abstention, reward_of
from harvest.models.chat import REQUEST_REFUSED, Conversation, Image, StrictSchema, TextReply
from harvest.models.prompting import clipped

MAX_ROUNDS = 8
MAX_LOOKS = 32
MIN_QUOTE_CHARS = 8
UNCHANGED = "The screen did not change."
NO_FRAME = "Unknown, as a screenshot is missing."
NO_ANSWER = "Unknown, as the model gave no usable answer."
MAX_DESCRIPTION_CHARS = 1200


# These three make up the schema that is sent to the judge, so a new name or docstring changes its prompt.
class Look(StrictSchema):
    frame: int
    question: str


class Conclusion(StrictSchema):
    reason: str
    evidence: list[Citation]
    verdict: VerdictKind
    scores: Scores
    labels: list[StepLabel]


class Thinking(StrictSchema):
    reasoning: str
    looks: list[Look]
    """Empty when you conclude."""
    conclusion: Conclusion | None
    """Null while you still look."""


@dataclass(frozen=True)
class TimelineEntry:
    step: StepText
    target: str
    result: str


@dataclass(frozen=True)
class FrameReport:
    """A vision model's answer to a question about one frame."""

    frame: int
    question: str
    text: str


class SeekingJudge:
    """Reaches a verdict on one run, in rounds of questions about its frames."""

    def __init__(self, context: JudgeContext, instruction: str, steps: list[Step]) -> None:
        self._context, self._instruction, self._steps = context, instruction, steps
        self._frames = {0: steps[0].before} | {step.number: step.after for step in steps}
        self._observations: dict[int, list[str]] = defaultdict(list)
        self._looks_left = MAX_LOOKS
        self._typed = _normalize_quote("".join(action.text for step in steps for action in step.actions))

    def verdict(self, descriptions: Sequence[tuple[Future[str], Future[str]]]) -> Verdict:
        """Judge the run. `descriptions` has each step's pending `describe_target` and `describe_change`."""
        context, render = self._context, self._context.prompts.render
        # Every search begins at the last frame, so that costs no round.
        question = render("ending", instruction=self._instruction)
        answers = self._inspect_frames([Look(frame=last_frame_number(self._steps) or 0, question=question)])
        if answers[0].text == NO_ANSWER:
            return abstention("The model would not describe the last screen. Check that it takes images.")
        timeline = self._build_timeline(descriptions)
        text = render("seek_run", instruction=self._instruction, timeline=timeline, ending=answers[0])
        conversation = Conversation.opening(render("seek", rounds=MAX_ROUNDS, looks=MAX_LOOKS), text)
        for rounds_left in reversed(range(MAX_ROUNDS)):
            reply = context.model.ask(conversation, Thinking)
            if conclusion := reply.conclusion:
                evidence = [citation for citation in conclusion.evidence if self._is_supported(citation)]
                if evidence or conclusion.verdict == "abstain":
                    return _to_verdict(conclusion, evidence, {entry.step.number for entry in timeline})
            if rounds_left:
                answers = self._inspect_frames(reply.looks)
                last = rounds_left == 1 or not self._looks_left
                rejected, unfounded = (True, conclusion.evidence) if conclusion else (False, [])
                text = render("seek_more", answers=answers, rejected=rejected, unfounded=unfounded, last=last)
                conversation = conversation.continued(reply, text)
        return abstention(f"It reached no conclusion with real evidence in {MAX_ROUNDS} rounds.")

    def _build_timeline(self, descriptions: Sequence[tuple[Future[str], Future[str]]]) -> list[TimelineEntry]:
        entries = []
        for step, (target, change) in zip(self._steps, descriptions, strict=True):
            text = describe_step(step, self._instruction, self._context.design.mode)
            entry = TimelineEntry(text, target.result(), change.result())
            if text.did or text.said or entry.result not in (UNCHANGED, NO_FRAME):
                entries.append(entry)
                self._observations[step.number] += [entry.target, entry.result]
        return entries

    def _inspect_frames(self, looks: Sequence[Look]) -> list[FrameReport]:
        def inspect(look: Look) -> FrameReport:
            image = load_screenshot(self._frames.get(look.frame))
            text = _ask_for_text(self._context, "analyze", image, look.question) if image else NO_FRAME
            return FrameReport(look.frame, look.question, text)

        looks = list(dict.fromkeys(looks))[: self._looks_left]
        self._looks_left -= len(looks)
        answers = list(self._context.pool.map(inspect, looks))
        for answer in answers:
            self._observations[answer.frame].append(answer.text)
        return answers

    def _is_supported(self, citation: Citation) -> bool:
        """Check that a quote comes from a description of a screen, and not from what the agent typed."""
        quote = _normalize_quote(citation.quote)
        if not quote or (quote in self._typed and quote not in _normalize_quote(self._instruction)):
            return False
        texts = map(_normalize_quote, set(self._observations[citation.step]) - {NO_ANSWER, NO_FRAME})
        return any(quote in text and len(quote) >= min(MIN_QUOTE_CHARS, len(text)) for text in texts)


def _normalize_quote(text: str) -> str:
    """Drop case, spacing and escapes, since models copy from JSON strings with or without them."""
    return " ".join(text.replace("\\n", " ").replace("\\", "").casefold().split())


def _to_verdict(conclusion: Conclusion, evidence: list[Citation], steps: set[int]) -> Verdict:
    labels = {label.step: label for label in conclusion.labels if label.step in steps}
    return Verdict(
        verdict=conclusion.verdict,
        reward=reward_of(conclusion.verdict),
        reason=clipped(conclusion.reason, 2000),
        evidence=tuple(evidence),
        scores=conclusion.scores,
        labels=tuple(labels[step] for step in sorted(labels)),
    )


def describe_change(context: JudgeContext, step: Step) -> str:
    """Say what a step changed on the screen (Condense). No call is made if the frames are the same."""
    # From its own two frames alone, so that the order in which steps arrive is irrelevant.
    alone = Run(Path(), "", "", None, RunStatus.unscored, None, (step,), None, None, None)
    facts = next(compare_step_frames(alone))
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
    if (marked := draw_step(StepFacts(step, None, False), "before")) is None:
        return NO_FRAME
    text = context.prompts.render("action", did=describe_step(step, "", context.design.mode).did)
    return _ask_for_text(context, "ground", Image(marked), text)


def _ask_for_text(context: JudgeContext, prompt: str, *parts: str | Image) -> str:
    try:
        reply = context.model.ask(Conversation.opening(context.prompts.render(prompt), *parts), TextReply)
    except REQUEST_REFUSED:
        return NO_ANSWER
    return clipped(reply.text, MAX_DESCRIPTION_CHARS)
