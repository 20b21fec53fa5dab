"""Detectors find signals. Each takes a run and its aligned steps, and yields one signal an occurrence."""

from collections.abc import Callable, Iterator, Sequence

from gaft.detectors import endings, forms, inputs, loops, scales, words
from gaft.run import Run
from gaft.signals import Signal
from gaft.steps import StepFacts

_DETECTORS: tuple[Callable[[Run, Sequence[StepFacts]], Iterator[Signal]], ...] = (
    loops.repeats,
    loops.stalls,
    loops.cycles,
    inputs.misfires,
    inputs.retypings,
    inputs.unparsed_plans,
    forms.typed_links,
    forms.stray_entries,
    forms.unsubmitted_form,
    scales.wrong_scale,
    words.unaddressed_values,
    words.off_topic_steps,
    words.lookalikes,
    endings.doubtful_ending,
)


def detect(run: Run, steps: Sequence[StepFacts]) -> tuple[Signal, ...]:
    """Return every signal in the run, in the order of its steps."""
    signals = (signal for detector in _DETECTORS for signal in detector(run, steps))
    return tuple(sorted(signals, key=lambda signal: signal.step))
