"""Follows a failed run back: to a fault that was never made good, or to where it left a passing run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from gaft import ActionKind, Ending, RunFacts, SignalKind, Step, StepFacts
from gaft.actions import same_actions
from gaft.replies import actions_of
from gaft.signals import Signal
from harvest.roles.view import TaskEvidence

WASTED_SHARE = 1 / 3
"""Faults that take this much of a run that ran out of steps are its cause, even if each was made good."""
# At one step, the first of these explains the later ones.
_ROOT_FIRST = (SignalKind.resized, SignalKind.wrong_scale, SignalKind.not_as_said, SignalKind.bad_argument)
_LASTING = (SignalKind.crashed, SignalKind.resized, SignalKind.wrong_scale)


@dataclass(frozen=True)
class Fork:
    """A step at which a passing run, the `reference`, took another `action` on the same screen."""

    step: int
    reference: str
    action: str


def first_lasting_cause(facts: RunFacts, suspects: Sequence[Signal]) -> Signal | None:
    """Return a crash, or else the earliest mechanical fault from which the run did not recover."""

    def order(signal: Signal) -> tuple[bool, int, int]:
        rank = _ROOT_FIRST.index(signal.kind) if signal.kind in _ROOT_FIRST else len(_ROOT_FIRST)
        return signal.kind is not SignalKind.crashed, signal.step, rank

    causes = sorted((signal for signal in suspects if signal.kind.is_cause), key=order)
    return next((signal for signal in causes if _lasts(signal, facts)), None)


def _lasts(signal: Signal, facts: RunFacts) -> bool:
    if signal.kind in _LASTING:
        return True
    if signal.kind is SignalKind.undone:
        # A run that goes round in circles undoes everything, and never had the goal in hand.
        loops = facts.count(SignalKind.cycle) or facts.count(SignalKind.repeat) > 1
        return facts.ending in (Ending.done, Ending.environment) and not loops
    wasteful = facts.count(signal.kind) >= max(2, WASTED_SHARE * len(facts.steps))
    return (wasteful and facts.ending is Ending.step_limit) or not _made_good(signal, facts)


def _made_good(signal: Signal, facts: RunFacts) -> bool:
    """Whether a later step did, with effect and with no fault, what the signal's step failed to do."""
    failed = facts.steps[signal.step - 1].step
    faulty = {each.step for each in facts.signals if each.kind.is_cause}
    later = [each for each in facts.steps[signal.step :] if each.step.inputs]
    sound = [each.step for each in later if each.step.number not in faulty and each.changed is not False]
    meant = actions_of(signal.correction or "")
    if any(_has_same_aim(failed, step, signal.kind) or actions_of(step.source) == meant for step in sound):
        return True
    # An action that did nothing is made good by a retry, even one that is worded or aimed anew.
    is_next = bool(sound) and sound[0] is later[0].step
    unread = _kinds(failed) <= {ActionKind.code}
    did_nothing = bool(failed.error) or facts.steps[signal.step - 1].changed is False or unread
    is_retry = is_next and (unread or (_kinds(failed) == _kinds(sound[0]) and not _names_a_field(failed)))
    return did_nothing and is_retry and signal.kind is not SignalKind.not_as_said


def _kinds(step: Step) -> set[ActionKind]:
    return {action.kind for action in step.inputs}


def _names_a_field(step: Step) -> bool:
    """Whether the step entered something in a known field, so that an entry in the next field is no retry."""
    return any(
        each.element and each.element.role and each.kind is not ActionKind.click for each in step.inputs
    )


def _has_same_aim(failed: Step, later: Step, fault: SignalKind) -> bool:
    if failed.text.strip() and failed.text == later.text and failed.turn != later.turn:
        return True
    ours, theirs = ({a.element.name for a in step.inputs if a.element} - {""} for step in (failed, later))
    if fault is SignalKind.not_as_said and _kinds(failed) <= {ActionKind.click}:
        return False  # what it hit is not what it meant
    return bool(ours & theirs) or same_actions(failed.inputs, later.inputs)


def overrun(task: TaskEvidence, facts: RunFacts) -> Fork | None:
    """Return the step at which the run, having done all that a passing run did, went on to change things."""
    ours = [each for each in facts.steps if each.step.inputs]
    for name, passing in _passing_runs(task).items():
        theirs = [step for step in passing.run.steps if step.inputs]
        if not 0 < len(theirs) < len(ours) or passing.ending is not Ending.done or passing.run.answer:
            continue
        follows = all(same_actions(a.step.inputs, b.inputs) for a, b in zip(ours, theirs, strict=False))
        if follows and any(each.changed for each in ours[len(theirs) :]):
            ending = passing.run.steps[-1]
            return Fork(ours[len(theirs)].step.number, name, "DONE" if ending.inputs else ending.source)
    return None


def last_fork(task: TaskEvidence, facts: RunFacts, latest: int) -> Fork | None:
    """Return the last fork up to a step, leaving out those that only repeat an earlier one."""
    forks = [fork for number in range(1, latest + 1) if (fork := fork_at(task, facts, number))]
    if not forks:
        return None
    last = facts.steps[forks[-1].step - 1]
    return next(fork for fork in forks if _is_same_move(facts.steps[fork.step - 1], last))


def _is_same_move(first: StepFacts, second: StepFacts) -> bool:
    same_screen = first.screen_before is not None and first.screen_before == second.screen_before
    return first is second or (same_screen and same_actions(first.step.actions, second.step.actions))


def fork_at(task: TaskEvidence, facts: RunFacts, number: int) -> Fork | None:
    """Return what a passing run did on this step's screen, unless one of them did what this run did."""
    if not number:
        return None
    ours = facts.steps[number - 1]
    others = {name: _counterpart(facts, number, passing) for name, passing in _passing_runs(task).items()}
    steps = {name: step for name, step in others.items() if step}
    if any(same_actions(step.actions, ours.step.actions) for step in steps.values()):
        return None
    return next(
        (Fork(number, name, step.source) for name, step in steps.items() if step.source.strip()), None
    )


def _counterpart(facts: RunFacts, number: int, passing: RunFacts) -> Step | None:
    """Return the passing run's step after the same actions, or else its last on the same screen."""
    pairs = zip(facts.run.steps[: number - 1], passing.run.steps, strict=False)
    if number <= len(passing.steps) and all(same_actions(a.actions, b.actions) for a, b in pairs):
        # It may have wasted steps there before it found the way on.
        return next((each.step for each in passing.steps[number - 1 :] if _gets_on(each)), None)
    screen = facts.steps[number - 1].screen_before if facts.steps[number - 1].step.inputs else None
    alike = [each for each in passing.steps if screen is not None and each.screen_before == screen]
    # What ends a run may rest on earlier steps that the screen does not show.
    return next((each.step for each in reversed(alike) if each.changed and each.step.inputs), None)


def _gets_on(step: StepFacts) -> bool:
    return not step.step.error and (
        step.changed is not False or step.step.ends_run or bool(step.step.feedback)
    )


def _passing_runs(task: TaskEvidence) -> dict[str, RunFacts]:
    return {name: facts for name, facts in task.runs.items() if facts.run.score == 1}


def first_dead_input(facts: RunFacts, number: int) -> int:
    """Return the first of the unbroken inputs before a step that changed nothing, or else that step.

    One dead input that is merely tried again does not count: the mistake is to repeat it.
    """
    dead = {signal.step for signal in facts.signals if signal.kind is SignalKind.no_effect}
    stretch = list(takewhile(dead.__contains__, range(number - 1, 0, -1)))
    if not stretch or same_actions(
        facts.run.steps[stretch[-1] - 1].inputs, facts.run.steps[number - 1].inputs
    ):
        return number
    return stretch[-1]
