"""Seek reads the timeline as text, has single frames looked at, and concludes with evidence."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from gaft import Step
from harvest.judge.inputs import StepText, describe_step, last_frame
from harvest.judge.timeline import NO_ANSWER, NO_FRAME, UNCHANGED, analyze
from harvest.judge.toolkit import Toolkit
from harvest.judge.verdict import Citation, JudgeOutcome, Scores, StepLabel, Verdict, abstention, reward_of
from harvest.models.chat import Conversation, StrictSchema
from harvest.models.prompting import clipped

MAX_ROUNDS = 8
MAX_LOOKS = 32
MIN_QUOTE_CHARS = 8


class FrameQuestion(StrictSchema):
    frame: int
    question: str


class VerdictReply(StrictSchema):
    reason: str
    evidence: list[Citation]
    verdict: JudgeOutcome
    scores: Scores
    labels: list[StepLabel]


class Thinking(StrictSchema):
    reasoning: str
    looks: list[FrameQuestion]
    """Empty when you conclude."""
    conclusion: VerdictReply | None
    """Null while you still look."""


@dataclass(frozen=True)
class StepDescriptions:
    """What Ground and Condense say of one step, when they have finished."""

    target: Future[str]
    result: Future[str]


@dataclass(frozen=True)
class TimelineEntry:
    step: StepText
    target: str
    result: str


@dataclass(frozen=True)
class Answer:
    frame: int
    question: str
    text: str


class EvidenceSearch:
    def __init__(self, toolkit: Toolkit, instruction: str, steps: list[Step]) -> None:
        self._toolkit, self._instruction, self._steps = toolkit, instruction, steps
        self._frames = {0: steps[0].before} | {step.number: step.after for step in steps}
        self._seen: dict[int, list[str]] = defaultdict(list)
        self._looks_left = MAX_LOOKS
        self._typed = _plain("".join(action.text for step in steps for action in step.actions))

    def verdict(self, notes: Sequence[StepDescriptions]) -> Verdict:
        toolkit, render = self._toolkit, self._toolkit.prompts.render
        # Every search begins at the last frame, so that costs no round.
        number, _ = last_frame(self._steps) or (0, None)
        answers = self._look(
            [FrameQuestion(frame=number, question=render("ending", instruction=self._instruction))]
        )
        if answers[0].text == NO_ANSWER:
            return abstention("The model would not describe the last screen. Check that it takes images.")
        timeline = self._timeline(notes)
        text = render("seek_run", instruction=self._instruction, timeline=timeline, ending=answers[0])
        conversation = Conversation.opening(render("seek", rounds=MAX_ROUNDS, looks=MAX_LOOKS), text)
        for rounds_left in reversed(range(MAX_ROUNDS)):
            reply = toolkit.model.ask(conversation, Thinking)
            unfounded: list[Citation] = []
            if conclusion := reply.conclusion:
                evidence = [citation for citation in conclusion.evidence if self._holds(citation)]
                if evidence or conclusion.verdict == "abstain":
                    return _verdict(conclusion, evidence, {entry.step.number for entry in timeline})
                unfounded = conclusion.evidence
            if rounds_left:
                answers = self._look(reply.looks)
                last = rounds_left == 1 or not self._looks_left
                text = render(
                    "seek_more", answers=answers, rejected=bool(conclusion), unfounded=unfounded, last=last
                )
                conversation = conversation.continued(reply, text)
        return abstention(f"It reached no conclusion with real evidence in {MAX_ROUNDS} rounds.")

    def _timeline(self, notes: Sequence[StepDescriptions]) -> list[TimelineEntry]:
        entries = []
        for step, note in zip(self._steps, notes, strict=True):
            told = describe_step(step, self._instruction, self._toolkit.design.mode)
            entry = TimelineEntry(told, note.target.result(), note.result.result())
            if told.did or told.said or entry.result not in (UNCHANGED, NO_FRAME):
                entries.append(entry)
                self._seen[step.number] += [entry.target, entry.result]
        return entries

    def _look(self, looks: Sequence[FrameQuestion]) -> list[Answer]:
        looks = list(dict.fromkeys(looks))[: self._looks_left]
        self._looks_left -= len(looks)
        asked = [
            self._toolkit.pool.submit(
                partial(analyze, self._toolkit, self._frames.get(look.frame), look.question)
            )
            for look in looks
        ]
        answers = [
            Answer(look.frame, look.question, a.result()) for look, a in zip(looks, asked, strict=True)
        ]
        for answer in answers:
            self._seen[answer.frame].append(answer.text)
        return answers

    def _holds(self, citation: Citation) -> bool:
        """Only what was seen on a screen is evidence: never the agent's words or what it typed."""
        quote = _plain(citation.quote)
        if quote in self._typed and quote not in _plain(self._instruction):
            return False
        texts = [_plain(text) for text in self._seen[citation.step] if text not in (NO_ANSWER, NO_FRAME)]
        return bool(quote) and any(
            quote in text and len(quote) >= min(MIN_QUOTE_CHARS, len(text)) for text in texts
        )


def _plain(text: str) -> str:
    """Models copy from JSON strings, with or without the escapes."""
    return " ".join(text.replace("\\n", " ").replace("\\", "").casefold().split())


def _verdict(conclusion: VerdictReply, evidence: list[Citation], steps: set[int]) -> Verdict:
    labels = {label.step: label for label in conclusion.labels if label.step in steps}
    return Verdict(
        verdict=conclusion.verdict,
        reward=reward_of(conclusion.verdict),
        reason=clipped(conclusion.reason, 2000),
        evidence=tuple(evidence),
        scores=conclusion.scores,
        labels=tuple(labels[step] for step in sorted(labels)),
    )
