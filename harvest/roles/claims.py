"""Checks what a diagnosis says happened, in its outcome and in its sentences, against the frames and facts.

Each check is narrow, since a wrong refusal loses a true finding. What none can decide stays unverified.
"""

import re
from collections.abc import Iterator, Sequence

from gaft import ActionKind, EndedBy, Ending, Point, RunFacts, SignalKind, Step, StepFacts
from gaft.actions import same_place
from gaft.categories import Outcome
from gaft.endings import BLACK_SCREEN
from ledger.records import Diagnosis

# A pointer's shadow or a focus ring may be called no change, and this much of the screen may not.
CLEAR_CHANGE = 0.01
_ERRORS = {SignalKind.refused, SignalKind.crashed, SignalKind.invalid_python, SignalKind.unparsed_plan}
_MISSES = {SignalKind.off_screen, SignalKind.wrong_scale, SignalKind.resized, SignalKind.not_as_said}
_GESTURES = {
    "clicked": {ActionKind.click, ActionKind.mouse_down, ActionKind.select, ActionKind.upload},
    "typed": {ActionKind.type, ActionKind.hotkey, ActionKind.select, ActionKind.navigate},
    "scrolled": {ActionKind.scroll, ActionKind.hotkey, ActionKind.drag},
    "dragged": {ActionKind.drag, ActionKind.mouse_down},
    "gave up": {ActionKind.fail, ActionKind.done},
}
_OPENING = re.compile(
    rf"(?:it |the agent )?({'|'.join(_GESTURES)})\b(?: on)?(?: the)?(?: [\"“']([^\"”'\u2026]+))?",
    re.IGNORECASE,
)
_POINT = re.compile(r"\((\d{1,6}), ?(\d{1,6})\)")
_CLAUSE_END = re.compile(r"[.;,](?:\s|$)|\b(?:and|but|so|while|because)\b")
# A clause with one of these denies an event, supposes it, or puts it at another step.
_NOT_ASSERTED = re.compile(
    r"n['\u2019]t\b|\b(?:no|not|nothing|never|neither|nor|without|if|would|could|may|might|should|as though"
    r"|still|stay\w*|remain\w*|earlier|later|already|had|when|whenever|before|instead|think\w*|believ\w*"
    r"|assum\w*|expect\w*|claim\w*|sa(?:id|ys))\b"
)
_NO_CHANGE = re.compile(
    r"(?:nothing (?:happened|changed)|the screen (?:did not change|stayed the same))(?:\.|$)"
)
_APPEARED = re.compile(r"\b(?:appeared|popped up|opened|closed|disappeared)\b(?! to\b)")
_REFUSED = re.compile(r"\benvironment (?:refus|reject)")
_CRASHED = re.compile(r"\b(?:agent|harness|run) crashe[ds]")
_RESIZED = re.compile(
    r"\b(?:screen|display) (?:(?:was|is) resized|change[ds] (?:its )?size|shr[ai]nk)"
    r"|\bresolution (?:change|drop)"
)
_OUT_OF_STEPS = re.compile(r"\br[au]ns? out of steps|\b(?:hits?|reache[ds]) the step limit")
_OFF_SCREEN = re.compile(r"\b(?:click|coordinate|point)\w* (?:\w+ ){0,2}(?:outside|off) the screen")
_CAPTCHA = re.compile(r"captcha|robot|human|cloudflare")
_STEP = re.compile(r"\bsteps? (\d{1,6})\b")


def outcome_is_shown(diagnosis: Diagnosis, facts: RunFacts) -> bool:
    """Whether the facts establish the outcome. They cannot tell a right change from a wrong one."""
    signals = {signal.kind for signal in facts.signals if signal.step == diagnosis.step}
    shown: dict[str, bool] = {
        Outcome.no_change: bool(diagnosis.step) and facts.steps[diagnosis.step - 1].changed is False,
        Outcome.error_reported: bool(signals & _ERRORS),
        Outcome.landed_off_target: bool(signals & _MISSES),
        Outcome.exogenous_block: facts.stop == BLACK_SCREEN,
    }
    return shown.get(diagnosis.outcome, False)


def outcome_problems(diagnosis: Diagnosis, facts: RunFacts) -> Iterator[str]:
    """Yield a sentence if the frames or facts rule out the outcome."""
    outcome, number = diagnosis.outcome, diagnosis.step
    if outcome not in list(Outcome):
        yield f"{outcome!r} is not an outcome."
    if not number or outcome_is_shown(diagnosis, facts):
        return
    step = facts.steps[number - 1]
    if outcome == Outcome.no_change and step.changed:
        yield f"The screen did change at step {number}."
    elif outcome in (Outcome.changed_wrong_content, Outcome.unintended_dialog) and step.changed is False:
        yield f"The screen did not change at step {number}."
    elif outcome == Outcome.error_reported and _had_no_answer(step):
        yield f"No error was reported at step {number}: nothing was refused, and the screen did not change."
    elif outcome in (Outcome.landed_off_target, Outcome.wrong_window) and not step.step.inputs:
        yield f"Step {number} sent no input that could land anywhere."


def sentence_problems(diagnosis: Diagnosis, facts: RunFacts, most_steps: int) -> Iterator[str]:
    """Yield a sentence for each statement in `did`, `machine` or `mechanism` that the record contradicts."""
    told = f"{diagnosis.did}. {diagnosis.machine}. {diagnosis.mechanism}".lower()
    if beyond := [int(number) for number in _STEP.findall(told) if int(number) > most_steps]:
        yield f"No run has a step {beyond[0]}."
    yield from _run_problems(_asserted(f"{diagnosis.machine}. {diagnosis.mechanism}"), facts)
    if diagnosis.step:
        yield from _action_problems(diagnosis.did, facts.run.steps[: diagnosis.step])
        yield from _screen_problems(diagnosis.machine, facts.steps[diagnosis.step - 1])


def _asserted(text: str) -> str:
    """Return the clauses that state something as a fact, one on each line."""
    return "\n".join(each for each in _CLAUSE_END.split(text.lower()) if not _NOT_ASSERTED.search(each))


def _had_no_answer(facts: StepFacts) -> bool:
    step = facts.step
    is_script = any(action.kind is ActionKind.code for action in step.actions)
    return facts.changed is False and not (
        step.error or step.feedback or step.ends_run or step.notes or is_script
    )


def _action_problems(did: str, steps: Sequence[Step]) -> Iterator[str]:
    """Check the gesture that opens `did`, with its text or target. `steps` end with the decisive one."""
    last = steps[-1]
    # "Typed the name and sent the form" begins with an earlier step.
    is_story = re.search(r"\b(?:and|then|after)\b", did)
    meant = [step for step in steps if is_story or step.turn == last.turn]
    actions = [action for step in meant for action in step.actions]
    if not (opening := _OPENING.match(did.strip())) or any(each.kind is ActionKind.code for each in actions):
        return
    gesture, value = opening[1].lower(), (opening[2] or "").casefold().strip(" .")
    record = " ".join(
        [*(step.text for step in meant), *(f"{a.text} {a.element or ''}" for a in actions)]
    ).casefold()
    named = [Point(int(x), int(y)) for x, y in _POINT.findall(did)]
    points = [point for step in meant for point in step.points]
    if not any(action.kind in _GESTURES[gesture] for action in actions):
        yield f"It says that the agent {gesture}, but step {last.number} is {last.code[:80]!r}."
    elif gesture == "typed" and value not in record:
        yield f"The agent did not type {opening[2]!r} at step {last.number}."
    elif (
        gesture == "clicked"
        and value not in record
        and any(e.name.casefold() == value for e in last.elements)
    ):
        if hit := next((action.element for action in last.inputs if action.element), None):
            yield f"Step {last.number} went to {hit}, and not to {opening[2]!r}."
    elif named and points and not any(same_place(one, other) for one in named for other in points):
        yield f"Step {last.number} aimed at {points[-1]}, and not at {named[0]}."


def _screen_problems(machine: str, facts: StepFacts) -> Iterator[str]:
    number, asserted = facts.step.number, _asserted(machine)
    if _NO_CHANGE.match(machine.lower()) and facts.change and facts.change.fraction > CLEAR_CHANGE:
        yield f"It says that nothing happened, but at step {number} {facts.change.summary}."
    if (event := _APPEARED.search(asserted)) and _had_no_answer(facts):
        yield f"It says that something {event[0]}, but the screen did not change at step {number}."


def _run_problems(asserted: str, facts: RunFacts) -> Iterator[str]:
    """Check the events that would have left a trace somewhere in the run."""
    run, frames = facts.run, [step.change for step in facts.steps]
    if _REFUSED.search(asserted) and not any(step.error or step.feedback for step in run.steps):
        yield "The environment refused nothing in this run."
    if (
        _CRASHED.search(asserted)
        and facts.ending is not Ending.crashed
        and facts.stop.by is not EndedBy.runner
    ):
        yield "The run did not crash."
    if _RESIZED.search(asserted) and any(frames) and not any(each and each.resized for each in frames):
        yield "The screen kept its size throughout this run."
    if _OUT_OF_STEPS.search(asserted) and run.max_steps and run.last_turn < run.max_steps - 1:
        yield f"The run ended after {run.last_turn} of its {run.max_steps} steps."
    if _OFF_SCREEN.search(asserted) and all(step.size and not step.off_screen for step in facts.steps):
        yield "Every position in this run is on the screen."
    # Only elements can show that there was none. A picture may hold one that the agent never spoke of.
    if (
        "captcha" in asserted
        and facts.stop.by is not EndedBy.site
        and run.steps
        and all(s.elements for s in run.steps)
    ):
        seen = (
            f"{step.text} {step.url} {' '.join(each.name for each in step.elements)}" for step in run.steps
        )
        if not any(_CAPTCHA.search(text.lower()) for text in (run.instruction or "", *seen)):
            yield "No screen of this run holds a CAPTCHA."
