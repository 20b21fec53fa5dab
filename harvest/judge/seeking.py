"""The seeking judge: it reads a run as a timeline of text, asks about frames, and cites its evidence."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from gaft import Step
from harvest.judge.context import JudgeContext
from harvest.judge.inputs import StepText, describe_step, last_frame
from harvest.judge.timeline import NO_ANSWER, NO_FRAME, UNCHANGED, answer_about_frame
from harvest.judge.verdict import Citation, Scores, StepLabel, Verdict, VerdictKind, abstention, reward_of
from harvest.models.chat import Conversation, StrictSchema
from harvest.models.prompting import clipped

MAX_ROUNDS = 8
MAX_LOOKS = 32
MIN_QUOTE_CHARS = 8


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
class StepDescriptions:
    """The pending descriptions of one step: what the pointer was on, and what changed."""

    target: Future[str]
    result: Future[str]


@dataclass(frozen=True)
class TimelineEntry:
    """One step as the seeking judge reads it: the action, its target and its result."""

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

    def verdict(self, descriptions: Sequence[StepDescriptions]) -> Verdict:
        context, render = self._context, self._context.prompts.render
        # Every search begins at the last frame, so that costs no round.
        number, _ = last_frame(self._steps) or (0, None)
        answers = self._inspect_frames(
            [Look(frame=number, question=render("ending", instruction=self._instruction))]
        )
        if answers[0].text == NO_ANSWER:
            return abstention("The model would not describe the last screen. Check that it takes images.")
        timeline = self._build_timeline(descriptions)
        text = render("seek_run", instruction=self._instruction, timeline=timeline, ending=answers[0])
        conversation = Conversation.opening(render("seek", rounds=MAX_ROUNDS, looks=MAX_LOOKS), text)
        for rounds_left in reversed(range(MAX_ROUNDS)):
            reply = context.model.ask(conversation, Thinking)
            unfounded: list[Citation] = []
            if conclusion := reply.conclusion:
                evidence = [citation for citation in conclusion.evidence if self._is_supported(citation)]
                if evidence or conclusion.verdict == "abstain":
                    return _to_verdict(conclusion, evidence, {entry.step.number for entry in timeline})
                unfounded = conclusion.evidence
            if rounds_left:
                answers = self._inspect_frames(reply.looks)
                last = rounds_left == 1 or not self._looks_left
                text = render(
                    "seek_more", answers=answers, rejected=bool(conclusion), unfounded=unfounded, last=last
                )
                conversation = conversation.continued(reply, text)
        return abstention(f"It reached no conclusion with real evidence in {MAX_ROUNDS} rounds.")

    def _build_timeline(self, descriptions: Sequence[StepDescriptions]) -> list[TimelineEntry]:
        entries = []
        for step, described in zip(self._steps, descriptions, strict=True):
            text = describe_step(step, self._instruction, self._context.design.mode)
            entry = TimelineEntry(text, described.target.result(), described.result.result())
            if text.did or text.said or entry.result not in (UNCHANGED, NO_FRAME):
                entries.append(entry)
                self._observations[step.number] += [entry.target, entry.result]
        return entries

    def _inspect_frames(self, looks: Sequence[Look]) -> list[FrameReport]:
        def inspect(look: Look) -> FrameReport:
            text = answer_about_frame(self._context, self._frames.get(look.frame), look.question)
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
        if quote in self._typed and quote not in _normalize_quote(self._instruction):
            return False
        texts = [
            _normalize_quote(text)
            for text in self._observations[citation.step]
            if text not in (NO_ANSWER, NO_FRAME)
        ]
        return bool(quote) and any(
            quote in text and len(quote) >= min(MIN_QUOTE_CHARS, len(text)) for text in texts
        )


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
