"""Detectors find signals. Each takes a run and its aligned steps, and yields a signal per occurrence."""

from gaft.detectors import causes, forms, inputs, intent, loops, words

DETECTORS = (
    loops.detect_repeats,
    loops.detect_stalls,
    loops.detect_cycles,
    loops.detect_only_scrolling,
    inputs.detect_failed_inputs,
    forms.detect_retyped_fields,
    inputs.detect_unparsed_plans,
    inputs.detect_unlogged_turns,
    forms.detect_typed_links,
    forms.detect_stray_entries,
    forms.detect_unsubmitted_form,
    inputs.detect_wrong_scale,
    words.detect_unaddressed_values,
    words.detect_off_topic_steps,
    words.detect_lookalike_descriptions,
    inputs.detect_bad_ending,
    causes.detect_stale_size,
    causes.detect_bad_arguments,
    causes.detect_undone_work,
    intent.detect_actions_not_as_said,
)
