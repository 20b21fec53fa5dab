"""Signals in how forms are used. They need actions whose target is a known element."""

from collections.abc import Iterator, Sequence
from itertools import dropwhile

from gaft.actions import Action, ActionKind, ElementRef
from gaft.run import Run, Step
from gaft.signals import Signal, SignalKind
from gaft.steps import Ending, StepFacts, find_ending
from gaft.vocabulary import content_words, is_spaced, without_quoted

_ENTERING_KINDS = (ActionKind.type, ActionKind.select, ActionKind.upload)


def typed_links(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    for step, action, field in _entries(run):
        links = {element.name.casefold() for element in step.elements if element.role == "link"}
        if action.kind is ActionKind.type and action.text.casefold() in links:
            detail = f'"{action.text}" is typed into {field}, although the page has a link of that name.'
            yield Signal(SignalKind.typed_link, step.number, detail)


def stray_entries(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    if not run.instruction or not is_spaced(run.instruction):
        return
    wanted = content_words(without_quoted(run.instruction))
    for step, _, field in _entries(run):
        if (label := content_words(field.name.replace("_", " "))) and not label & wanted:
            detail = f"The instruction has no word for {field}, which is filled in."
            yield Signal(SignalKind.stray_entry, step.number, detail)


def unsubmitted_form(run: Run, steps: Sequence[StepFacts]) -> Iterator[Signal]:
    if find_ending(run) is not Ending.done or not (entries := list(_entries(run))):
        return
    step, action, field = entries[-1]
    later = [each for other in run.steps[step.number - 1 :] for each in other.inputs]
    following = dropwhile(lambda element: element.id != field.id, step.elements)
    has_button = any(element.role == "button" for element in following)
    # A page that sends the form by itself moves on to another address.
    if later[-1] is action and "\n" not in action.text and has_button and run.steps[-1].url == step.url:
        detail = f"The run ended after step {step.number} filled in {field}, and no button was pressed."
        yield Signal(SignalKind.unsubmitted, run.steps[-1].number, detail)


def _entries(run: Run) -> Iterator[tuple[Step, Action, ElementRef]]:
    for step in run.steps:
        for action in () if step.error else step.inputs:
            if action.kind in _ENTERING_KINDS and action.text and action.element and action.element.role:
                yield step, action, action.element
