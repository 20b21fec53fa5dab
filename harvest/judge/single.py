"""The single-call judge, on OSReward's protocol: the last five frames, marked clicks, all the history."""

import re
from typing import ClassVar, Self

from pydantic import model_validator

from gaft import ActionKind, Step
from harvest.judge.context import JudgeContext
from harvest.judge.inputs import describe_step, load_screenshot
from harvest.judge.verdict import VERDICT_LINE_FORM, Verdict, VerdictKind, reward_of
from harvest.models.chat import Conversation, TextReply
from harvest.models.prompting import clipped

LAST_FRAMES = 5
UNSURE = "UNSURE"
GRADES = (0.0, 0.5, 1.0)


def judge_in_one_call(context: JudgeContext, instruction: str, steps: list[Step]) -> Verdict:
    """Judge a run from all of its actions and its last few frames, in one request."""
    design = context.design
    label, passed, failed = _split_verdict_line(design.verdict_line)
    described = [(step, describe_step(step, instruction, design.mode)) for step in steps]
    shown = [(step, words) for step, words in described if words.did or words.said]
    frames = [
        (f"before step {step.number}", step.before, tuple(p for p in step.points if _has_click(step)))
        for step, _ in shown
    ]
    last = steps[-1]
    if last.after or last not in dict(shown):
        frames.append(("at the end", last.after or last.before, ()))
    images = {
        name: image
        for name, path, clicks in frames[-LAST_FRAMES:]
        if (image := load_screenshot(path, clicks))
    }

    class VerdictText(TextReply):
        temperature: ClassVar[float | None] = 0.0 if design.prompt else None

        @model_validator(mode="after")
        def _has_verdict_line(self) -> Self:
            if parse_verdict(self.text, design.verdict_line) is None:
                raise ValueError(f"It needs a line `{label}: {passed}` or `{label}: {failed}`.")
            return self

    system = design.prompt or context.prompts.render("single", label=label, passed=passed, failed=failed)
    history = [words for _, words in shown]
    text = context.prompts.render("single_run", instruction=instruction, steps=history, frames=list(images))
    verdict = parse_verdict(
        context.model.ask(Conversation.opening(system, *images.values(), text), VerdictText).text,
        design.verdict_line,
    )
    assert verdict is not None
    return verdict


def parse_verdict(reply: str, verdict_line: str) -> Verdict | None:
    """Read the verdict from a reply's last verdict line. Return None if that line makes no choice."""
    label, passed, failed = _split_verdict_line(verdict_line)
    outcomes: dict[str, VerdictKind] = {UNSURE.casefold(): "abstain"}
    outcomes |= {passed.casefold(): "success", failed.casefold(): "failure"}
    if (outcome := outcomes.get(_labelled_value(reply, label).casefold())) is None:
        return None
    grades = [
        _parse_grade(reply, name) if outcome == "success" else None for name in ("Alignment", "Efficiency")
    ]
    thought = list(_labelled_line_pattern(label).finditer(reply))[-1].start()
    return Verdict(
        verdict=outcome,
        reward=reward_of(outcome),
        reason=clipped(reply[:thought].strip().removeprefix("Thought:").strip(), 2000),
        alignment=grades[0],
        efficiency=grades[1],
    )


def _has_click(step: Step) -> bool:
    return any(action.kind is ActionKind.click for action in step.actions)


def _split_verdict_line(verdict_line: str) -> tuple[str, str, str]:
    """Split a form such as "Judge: SUCCESS|FAIL" into its label, passing word and failing word."""
    found = re.match(VERDICT_LINE_FORM, verdict_line)
    assert found is not None
    return found[1].strip(), found[2].strip(), found[3].strip()


def _labelled_line_pattern(label: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t*#`-]*{re.escape(label)}[ *`]*:(.*)$", re.IGNORECASE | re.MULTILINE)


def _labelled_value(reply: str, label: str) -> str:
    values: list[str] = _labelled_line_pattern(label).findall(reply)
    return values[-1].strip(" \t\r*`.\"'") if values else ""


def _parse_grade(reply: str, name: str) -> float | None:
    try:
        grade = float(_labelled_value(reply, name))
    except ValueError:
        return None
    return grade if grade in GRADES else None
