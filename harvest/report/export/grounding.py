"""Turns a run's clicks into grounding pairs: a description of the target, and its position."""

import re
from collections import Counter
from collections.abc import Iterator

from gaft import ActionKind, Run, Step, analyse
from gaft.actions import control_at
from gaft.readers.recorded import read_elements
from harvest.records import Element
from harvest.report.export.chats import IMAGE, FrameNamer, text_part
from harvest.report.export.rows import ExportMessage, GroundingRow, Provenance

MAX_DESCRIPTION_CHARS = 200
_CODE = re.compile(r"```.*?(```|\Z)", re.DOTALL)


def grounding_pairs(run: Run, provenance: Provenance, name_frame: FrameNamer) -> Iterator[GroundingRow]:
    """Yield a row for each click that changed the screen and whose target can be described."""
    # A harness says what it aimed at. Only a success suggests that it hit it.
    actions = Counter(step.turn for step in run.steps)
    targets = {s.number: _click_target(s, provenance.score == 1 and actions[s.turn] == 1) for s in run.steps}
    for facts in analyse(run).steps if any(targets.values()) else ():
        step, target = facts.step, targets[facts.step.number]
        if target is None or not facts.changed or facts.off_screen or not facts.size or not step.point:
            continue
        instruction, control = target
        x, y, (width, height) = step.point.x, step.point.y, facts.size
        box = (x, y, x + 1, y + 1)
        if control is not None:
            right, bottom = control.x + control.width, control.y + control.height
            box = (max(control.x, 0), max(control.y, 0), min(right, width), min(bottom, height))
        yield GroundingRow(
            id=f"{provenance.rollout}-click-{step.number}",
            messages=(
                ExportMessage(role="user", content=(IMAGE, text_part(instruction))),
                ExportMessage(role="assistant", content=(text_part(f"pyautogui.click({x}, {y})"),)),
            ),
            images=(name_frame(step.before),),
            provenance=provenance,
            step=step.number,
            described_by="harness" if control is None else "environment",
            point=(x, y),
            box=box,
            screen=(width, height),
        )


def _click_target(step: Step, trust_agent_text: bool) -> tuple[str, Element | None] | None:
    """Return an instruction to make the step's click, and the control if the environment reported it."""
    # If the step also types, the effect may be the typing's.
    if [action.kind for action in step.inputs] != [ActionKind.click] or step.error:
        return None
    if (point := step.point) is None or step.before is None:
        return None
    if isinstance(elements := read_elements(step.before), tuple):
        control = control_at(point, elements)
        if control is None or not 0 < len(control.name.strip()) <= MAX_DESCRIPTION_CHARS:
            return None
        instruction = _click_instruction(control)
        alike = sum(_click_instruction(e) == instruction for e in elements if e.interactive and e.showing)
        return (instruction, control) if alike <= 1 else None
    said = " ".join(_CODE.sub("", step.text).split())
    has_coordinates = {str(point.x), str(point.y)} <= set(re.findall(r"\d+", said))
    usable = trust_agent_text and 0 < len(said) <= MAX_DESCRIPTION_CHARS
    return (said, None) if usable and not has_coordinates else None


def _click_instruction(control: Element) -> str:
    return f'Click the {control.role} "{" ".join(control.name.split())}".'
