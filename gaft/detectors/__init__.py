"""Detectors find signals. Each takes a run and its aligned steps, and yields a signal per occurrence."""

from collections.abc import Callable, Iterator, Sequence

from gaft.detectors import endings, forms, inputs, loops, scales, words
from gaft.run import Run
from gaft.signals import Signal
from gaft.steps import StepFacts

_DETECTORS: tuple[Callable[[Run, Sequence[StepFacts]], Iterator[Signal]], ...] = (
    loops.detect_repeats,
    loops.detect_stalls,
    loops.detect_cycles,
    inputs.detect_failed_inputs,
    inputs.detect_retyped_fields,
    inputs.detect_unparsed_plans,
    forms.detect_typed_links,
    forms.detect_stray_entries,
    forms.detect_unsubmitted_form,
    scales.detect_wrong_scale,
    words.detect_unaddressed_values,
    words.detect_off_topic_steps,
    words.detect_lookalike_descriptions,
    endings.detect_bad_ending,
)


def detect_signals(run: Run, steps: Sequence[StepFacts]) -> tuple[Signal, ...]:
    """Return every signal in the run, in the order of its steps."""
    signals = (signal for detector in _DETECTORS for signal in detector(run, steps))
    return tuple(sorted(signals, key=lambda signal: signal.step))
