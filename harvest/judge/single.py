"""The single-call judge, on OSReward's protocol: the last five frames, marked clicks, all the history."""

import re
from typing import ClassVar, Self

from pydantic import model_validator

from gaft import ActionKind, Step
from harvest.judge.inputs import describe_step, picture
from harvest.judge.toolkit import Toolkit
from harvest.judge.verdict import VERDICT_LINE_FORM, JudgeOutcome, Verdict, reward_of
from harvest.models.chat import Conversation, TextReply
from harvest.models.prompting import clipped

LAST_FRAMES = 5
UNSURE = "UNSURE"
GRADES = (0.0, 0.5, 1.0)


def judge_at_once(toolkit: Toolkit, instruction: str, steps: list[Step]) -> Verdict:
    design = toolkit.design
    label, passed, failed = _parts(design.verdict_line)
    told = [(step, describe_step(step, instruction, design.mode)) for step in steps]
    shown = [(step, words) for step, words in told if words.did or words.said]
    frames = [
        (f"before step {step.number}", step.before, tuple(p for p in step.points if _clicks(step)))
        for step, _ in shown
    ]
    last = steps[-1]
    if last.after or last not in dict(shown):
        frames.append(("at the end", last.after or last.before, ()))
    images = {name: image for name, path, clicks in frames[-LAST_FRAMES:] if (image := picture(path, clicks))}

    class Lines(TextReply):
        temperature: ClassVar[float | None] = 0.0 if design.prompt else None

        @model_validator(mode="after")
        def _decides(self) -> Self:
            if read_lines(self.text, design.verdict_line) is None:
                raise ValueError(f"It needs a line `{label}: {passed}` or `{label}: {failed}`.")
            return self

    system = design.prompt or toolkit.prompts.render("single", label=label, passed=passed, failed=failed)
    history = [words for _, words in shown]
    text = toolkit.prompts.render("single_run", instruction=instruction, steps=history, frames=list(images))
    verdict = read_lines(
        toolkit.model.ask(Conversation.opening(system, *images.values(), text), Lines).text,
        design.verdict_line,
    )
    assert verdict is not None
    return verdict


def read_lines(reply: str, verdict_line: str) -> Verdict | None:
    """The last verdict line counts. One that merely repeats the choices is none."""
    label, passed, failed = _parts(verdict_line)
    outcomes: dict[str, JudgeOutcome] = {UNSURE.casefold(): "abstain"}
    outcomes |= {passed.casefold(): "success", failed.casefold(): "failure"}
    if (outcome := outcomes.get(_value(reply, label).casefold())) is None:
        return None
    grades = [_grade(reply, name) if outcome == "success" else None for name in ("Alignment", "Efficiency")]
    thought = list(_line(label).finditer(reply))[-1].start()
    return Verdict(
        verdict=outcome,
        reward=reward_of(outcome),
        reason=clipped(reply[:thought].strip().removeprefix("Thought:").strip(), 2000),
        alignment=grades[0],
        efficiency=grades[1],
    )


def _clicks(step: Step) -> bool:
    return any(action.kind is ActionKind.click for action in step.actions)


def _parts(verdict_line: str) -> tuple[str, str, str]:
    found = re.match(VERDICT_LINE_FORM, verdict_line)
    assert found is not None
    return found[1].strip(), found[2].strip(), found[3].strip()


def _line(label: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t*#`-]*{re.escape(label)}[ *`]*:(.*)$", re.IGNORECASE | re.MULTILINE)


def _value(reply: str, label: str) -> str:
    values: list[str] = _line(label).findall(reply)
    return values[-1].strip(" \t\r*`.\"'") if values else ""


def _grade(reply: str, name: str) -> float | None:
    try:
        grade = float(_value(reply, name))
    except ValueError:
        return None
    return grade if grade in GRADES else None
