"""Signals in how forms are used. They need actions whose target is a known element."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile

from gaft.actions import Action, ActionKind, ElementRef
from gaft.run import Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import Ending, StepFacts, find_ending
from gaft.vocabulary import content_words, has_word_spaces, without_quoted

_ENTERING_KINDS = (ActionKind.type, ActionKind.select, ActionKind.upload)


def detect_typed_links(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal text that is typed although the page has a link of that name."""
    for step, action, field in _form_entries(run):
        links = {element.name.casefold() for element in step.elements if element.role == "link"}
        if action.kind is ActionKind.type and action.text.casefold() in links:
            detail = f'"{action.text}" is typed into {field}, although the page has a link of that name.'
            yield Signal(SignalKind.typed_link, step.number, detail)


def detect_stray_entries(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal entries in fields that the instruction does not name."""
    if not run.instruction or not has_word_spaces(run.instruction):
        return
    wanted = content_words(without_quoted(run.instruction))
    for step, _, field in _form_entries(run):
        if (label := content_words(field.name.replace("_", " "))) and not label & wanted:
            detail = f"The instruction has no word for {field}, which is filled in."
            yield Signal(SignalKind.stray_entry, step.number, detail)


def detect_unsubmitted_form(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    """Signal a run that ends with a field filled in and no button pressed."""
    if find_ending(run) is not Ending.done or not (entries := list(_form_entries(run))):
        return
    step, action, field = entries[-1]
    later = [each for other in run.steps[step.number - 1 :] for each in other.inputs]
    following = dropwhile(lambda element: element.id != field.id, step.elements)
    has_button = any(element.role == "button" for element in following)
    # A page that sends the form by itself moves on to another address.
    if later[-1] is action and "\n" not in action.text and has_button and run.steps[-1].url == step.url:
        detail = f"The run ended after step {step.number} filled in {field}, and no button was pressed."
        yield Signal(SignalKind.unsubmitted, run.steps[-1].number, detail)


def _form_entries(run: Run) -> Iterator[tuple[Step, Action, ElementRef]]:
    for step in run.steps:
        for action in () if step.error else step.inputs:
            if action.kind in _ENTERING_KINDS and action.text and action.element and action.element.role:
                yield step, action, action.element
