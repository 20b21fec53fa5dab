"""Signals of inputs and endings that went wrong."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from textwrap import shorten

from gaft.actions import Action, ActionKind
from gaft.detectors.causes import rescaled
from gaft.endings import UNPARSED_REPLY, Ending, find_ending, find_stop
from gaft.languages.idioms import syntax_error
from gaft.pixels import Size
from gaft.run import EndedBy, Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import StepFacts

# Agent S3 sleeps for exactly this long when it cannot evaluate its own plan.
UNPARSED_SLEEP = 1.333
MAX_PLACES_NAMED = 4
GRID = 1000
# Many tasks stay in the top left of a wide screen, so this needs many places, mostly without effect.
MIN_PLACES = 6
NO_EFFECT_SHARE = 0.6
MIN_OUTSIDE = 3


def _had_no_effect(facts: StepFacts) -> bool:
    """Whether an input left the screen as it was. Ending the run is an effect, and a mere move needs none."""
    pressed = any(action.kind is not ActionKind.move for action in facts.step.inputs)
    pressed = pressed and not any(map(syntax_error, facts.step.inputs))
    # A download or a dialog shows in the environment's answer, and not on the screen.
    return pressed and facts.changed is False and not (facts.step.ending_is_its_effect or facts.step.feedback)


def detect_failed_inputs(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal inputs that were off the screen, were refused, do not compile or changed nothing."""
    for facts in steps:
        step = facts.step
        if facts.off_screen:
            screen = f"{facts.size.width}x{facts.size.height} " if facts.size else ""
            detail = f"Aiming at {_format_points(step)} leaves the {screen}screen."
            yield Signal(SignalKind.off_screen, step.number, detail)
        if step.error:
            reason = shorten(step.error, 160).rstrip(".")
            yield Signal(SignalKind.refused, step.number, f"The environment refused the action: {reason}.")
        elif error := next(filter(None, map(syntax_error, step.actions)), None):
            detail = f"It has a syntax error, so nothing ran: {error}."
            yield Signal(SignalKind.invalid_python, step.number, detail)
        elif _had_no_effect(facts):
            where = next((f" on {action.element}" for action in step.inputs if action.element), "")
            where += f" at {_format_points(step)}" if step.points else ""
            detail = f"The input{where} changed nothing on the screen."
            yield Signal(SignalKind.no_effect, step.number, detail)


def _format_points(step: Step) -> str:
    names = list(dict.fromkeys(map(str, step.points)))
    if len(names) > MAX_PLACES_NAMED:
        names[MAX_PLACES_NAMED - 1 :] = [f"{len(names) - MAX_PLACES_NAMED + 1} other places"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def detect_unparsed_plans(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal turns whose plan became no action."""
    acting = {step.turn for step in run.steps if step.actions}
    for step in run.steps:
        if step.actions == (Action(ActionKind.wait, seconds=UNPARSED_SLEEP),):
            detail = f"The plan became a sleep of {UNPARSED_SLEEP} seconds, so nothing was done."
            yield Signal(SignalKind.unparsed_plan, step.number, detail)
        elif step.turn not in acting and step.text.strip() and not step.error:
            detail = "The answer had words but no action, so nothing was done."
            yield Signal(SignalKind.unparsed_plan, step.number, detail)
        elif step is run.steps[-1] and find_stop(run).reason == UNPARSED_REPLY:
            yield Signal(SignalKind.unparsed_plan, step.number, UNPARSED_REPLY)


def detect_unlogged_turns(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal each stretch of turns that is missing from the log, at the step before it or else the first."""
    logged = [(0, min(1, len(run.steps))), *((step.turn, step.number) for step in run.steps)]
    for (turn, number), (following, _) in pairwise([*logged, (run.last_turn + 1, 0)]):
        if following > turn + 1 and run.steps_known:
            turns = f"Turn {turn + 1}" if following == turn + 2 else f"Turns {turn + 1} to {following - 1}"
            yield Signal(SignalKind.unlogged_turns, number, f"{turns} produced no logged action.")


def detect_wrong_scale(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal coordinates that were never converted to the screen's pixels."""
    aimed = [facts for facts in steps if facts.step.points and facts.size]
    if not aimed or (size := aimed[-1].size) is None:
        return
    points = {point for facts in aimed for point in facts.step.points}
    right, bottom = max(point.x for point in points), max(point.y for point in points)
    outside = [facts for facts in aimed if facts.off_screen]
    ineffective = [facts for facts in aimed if facts.changed is False]
    screen = f"{size.width}x{size.height}"

    if max(right, bottom) <= 1 and len(aimed) > 1:
        detail = f"Every position is between 0 and 1: fractions were sent as pixels of a {screen} screen."
        first = aimed[0].step
        yield Signal(SignalKind.wrong_scale, first.number, detail, rescaled(first, Size(1, 1), size))
    elif len({facts.step.point for facts in outside}) >= MIN_OUTSIDE and right > size.width:
        detail = f"Positions reach x={right} and y={bottom}, as on a larger screen than this {screen} one."
        yield Signal(SignalKind.wrong_scale, outside[0].step.number, detail)
    elif (
        size.width >= 1.5 * GRID
        and 0.9 * GRID <= right <= GRID >= bottom
        and len({facts.step.point for facts in ineffective}) >= max(MIN_PLACES, NO_EFFECT_SHARE * len(points))
    ):
        detail = (
            f"No position passes {GRID} on a {screen} screen and {len(ineffective)} of {len(aimed)} had no "
            f"effect, as if a grid of {GRID} were sent as pixels."
        )
        first = ineffective[0].step
        yield Signal(SignalKind.wrong_scale, first.number, detail, rescaled(first, Size(GRID, GRID), size))


def detect_bad_ending(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal a crash, giving up, or DONE after an input that changed nothing."""
    ending = find_ending(run)
    last = steps[-1].step.number if steps else 0
    if ending is Ending.crashed:
        # A traceback names its cause on the last line.
        cause = ((run.error or "").strip() or "no reason was recorded").splitlines()[-1]
        yield Signal(SignalKind.crashed, last, f"The run crashed: {shorten(cause, 160).rstrip('.')}.")
    elif ending is Ending.fail and run.feasible is not False and find_stop(run).by is EndedBy.agent:
        detail = "The agent declared FAIL on a task not known to be infeasible."
        yield Signal(SignalKind.gave_up, last, detail)
    elif ending is Ending.done:
        acting = [index for index, facts in enumerate(steps) if facts.step.inputs]
        # An effect may arrive late, while the agent waits.
        if acting and _had_no_effect(steps[acting[-1]]) and not any(f.changed for f in steps[acting[-1] :]):
            detail = f"The agent declared DONE although step {steps[acting[-1]].step.number} changed nothing."
            yield Signal(SignalKind.done_after_no_effect, last, detail)
