"""The single-call judge, on OSReward's protocol: the last five frames, marked clicks, all the history."""

import re
from typing import ClassVar, Self

from pydantic import model_validator

from gaft import ActionKind, Step
from harvest.judge.inputs import JudgeContext, describe_step, load_screenshot
from harvest.judge.verdict import VERDICT_LINE_FORM, Verdict, VerdictKind, reward_of
from harvest.models.chat import Conversation, TextReply
from harvest.models.prompting import clipped

LAST_FRAMES = 5
GRADES = (0.0, 0.5, 1.0)


def judge_in_one_call(context: JudgeContext, instruction: str, steps: list[Step]) -> Verdict:
    """Judge a run from all of its actions and its last few frames, in one request."""
    design = context.design
    label, passed, failed = _split_verdict_line(design.verdict_line)
    described = [(step, describe_step(step, instruction, design.mode)) for step in steps]
    shown = [(step, words) for step, words in described if words.did or words.said]
    frames = []
    for step, _ in shown:
        has_click = any(action.kind is ActionKind.click for action in step.actions)
        frames.append((f"before step {step.number}", step.before, step.points if has_click else ()))
    last = steps[-1]
    if last.after or last not in dict(shown):
        frames.append(("at the end", last.after or last.before, ()))
    loaded = {name: load_screenshot(path, clicks) for name, path, clicks in frames[-LAST_FRAMES:]}
    images = {name: image for name, image in loaded.items() if image}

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
    reply = context.model.ask(Conversation.opening(system, *images.values(), text), VerdictText)
    verdict = parse_verdict(reply.text, design.verdict_line)
    assert verdict is not None
    return verdict


def parse_verdict(reply: str, verdict_line: str) -> Verdict | None:
    """Read the verdict from a reply's last verdict line. Return None if that line makes no choice."""
    label, passed, failed = _split_verdict_line(verdict_line)
    outcomes: dict[str, VerdictKind] = {"unsure": "abstain"}
    outcomes |= {passed.casefold(): "success", failed.casefold(): "failure"}
    start, choice = _last_labelled_line(reply, label)
    if (outcome := outcomes.get(choice.casefold())) is None:
        return None
    return Verdict(
        verdict=outcome,
        reward=reward_of(outcome),
        reason=clipped(reply[:start].strip().removeprefix("Thought:").strip(), 2000),
        alignment=_parse_grade(reply, "Alignment") if outcome == "success" else None,
        efficiency=_parse_grade(reply, "Efficiency") if outcome == "success" else None,
    )


def _split_verdict_line(verdict_line: str) -> tuple[str, str, str]:
    """Split a form such as "Judge: SUCCESS|FAIL" into its label, passing word and failing word."""
    found = re.match(VERDICT_LINE_FORM, verdict_line)
    assert found is not None
    return found[1].strip(), found[2].strip(), found[3].strip()


def _last_labelled_line(reply: str, label: str) -> tuple[int, str]:
    """Return where the last line with this label starts, and its value, which is "" if there is none."""
    lines = list(re.finditer(rf"(?im)^[ \t*#`-]*{re.escape(label)}[ *`]*:(.*)$", reply))
    return (lines[-1].start(), lines[-1][1].strip(" \t\r*`.\"'")) if lines else (0, "")


def _parse_grade(reply: str, name: str) -> float | None:
    try:
        grade = float(_last_labelled_line(reply, name)[1])
    except ValueError:
        return None
    return grade if grade in GRADES else None
