"""Signals in the way that a run ends."""

from collections.abc import Iterator, Sequence
from textwrap import shorten

from gaft.detectors.inputs import had_no_effect
from gaft.run import Run
from gaft.signals import Signal, SignalKind
from gaft.steps import Ending, StepFacts, find_ending


def detect_bad_ending(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal a crash, giving up, or DONE after an input that changed nothing."""
    ending = find_ending(run)
    last = steps[-1].step.number if steps else 0
    if ending is Ending.crashed:
        # A traceback names its cause on the last line.
        cause = ((run.error or "").strip() or "no reason was recorded").splitlines()[-1]
        yield Signal(SignalKind.crashed, last, f"The run crashed: {shorten(cause, 160).rstrip('.')}.")
    elif ending is Ending.fail and run.feasible is not False:
        yield Signal(
            SignalKind.gave_up, last, "The agent declared FAIL on a task not known to be infeasible."
        )
    elif ending is Ending.done:
        acting = [index for index, facts in enumerate(steps) if facts.step.inputs]
        # An effect may arrive late, while the agent waits.
        if acting and had_no_effect(steps[acting[-1]]) and not any(f.changed for f in steps[acting[-1] :]):
            detail = f"The agent declared DONE although step {steps[acting[-1]].step.number} changed nothing."
            yield Signal(SignalKind.done_after_no_effect, last, detail)
