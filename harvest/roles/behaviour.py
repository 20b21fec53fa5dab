"""What the behaviour gate reads of a run: actions and screens. A patch can make the agent say anything."""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

from gaft import Action, ActionKind, Element, Ending, RunFacts, SignalKind, Step
from gaft.actions import control_at, same_actions
from gaft.facts import build_run_facts
from gaft.languages.idioms import essential_code
from gaft.signals import Signal
from gaft.statements import NOT_READABLE
from harvest.roles.view import Comparison

_ABOUT_TARGETS = (SignalKind.unaddressed, SignalKind.off_topic, SignalKind.unparsed_plan)
"""These use the agent's words only to learn what it aimed at, which the screen's elements tell as well."""
COUNTABLE = tuple(kind for kind in SignalKind if kind in _ABOUT_TARGETS or not kind.rests_on_words)
"""The signals that actions and screens can show."""
_COMMENT = re.compile(r"(?:^|\s)#.*")


def without_words(facts: RunFacts) -> RunFacts:
    """Return the facts that the run would have with no score, and no words or comments of the agent's."""
    return _with_text(facts, lambda step: "")


def signals_in_actions(facts: RunFacts) -> list[Signal]:
    """Return the signals that the run's actions and screens show, whatever the agent said."""
    described = _with_text(facts, _describe_targets).signals
    return [
        *(signal for signal in without_words(facts).signals if signal.kind not in _ABOUT_TARGETS),
        *(signal for signal in described if signal.kind in _ABOUT_TARGETS),
    ]


def runs_that_act_differently(comparison: Comparison) -> list[str]:
    """Return the new runs that show a real change: their actions are commoner, and they do not stop short."""
    return [
        run for run in comparison.after if is_commoner(run, comparison) and not stops_short(run, comparison)
    ]


def is_commoner(run: str, comparison: Comparison) -> bool:
    """Whether a larger share of the new runs acts as this one does than of the old runs."""
    old, new = (len(runs_like(run, runs, comparison)) for runs in (comparison.before, comparison.after))
    return new / len(comparison.after) > old / max(1, len(comparison.before))


def runs_like(run: str, among: Mapping[str, RunFacts], comparison: Comparison) -> list[str]:
    """Return those of the runs that took the same actions as a new run, with the same result."""
    actions, solved = _actions(comparison.after[run]), comparison.solved
    return [
        other
        for other, facts in among.items()
        if (other in solved) == (run in solved) and same_actions(_actions(facts), actions)
    ]


def stops_short(run: str, comparison: Comparison) -> bool:
    """Whether a new run is unsolved, and crashed, gave up or did only the first part of an old run."""
    facts = comparison.after[run]
    gave_up = any(action.kind is ActionKind.fail for step in facts.run.steps[-1:] for action in step.actions)
    if run in comparison.solved or (gave_up and not comparison.card.feasible):
        return False
    if gave_up or facts.ending in (Ending.crashed, Ending.no_steps):
        return True
    inputs, alike = _inputs(facts), runs_like(run, comparison.before, comparison)
    others = (old for name, old in comparison.before.items() if name not in alike)
    return any(same_actions(_inputs(old)[: len(inputs)], inputs) for old in others)


def code_without_words(step: Step) -> str:
    """Return a step's code without its comments, or any string that does nothing."""
    code = essential_code(step)
    if "#" not in code:
        return code
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.unparse(ast.parse(code))
    except NOT_READABLE:
        return _COMMENT.sub("", code)


def _inputs(facts: RunFacts) -> list[Action]:
    return [action for step in facts.run.steps for action in step.inputs]


def _actions(facts: RunFacts) -> list[Action]:
    """Return a run's actions, without the answer that the last may carry."""
    actions = (action for step in facts.run.steps for action in step.actions)
    return [replace(a, text="") if a.kind in (ActionKind.done, ActionKind.fail) else a for a in actions]


def _with_text(facts: RunFacts, text_of: Callable[[Step], str]) -> RunFacts:
    """Find a run's ending and signals again, with this text in the place of all that the agent said."""

    def rewritten(step: Step) -> Step:
        kept = (
            "number",
            "turn",
            "actions",
            "before",
            "after",
            "done",
            "error",
            "url",
            "feedback",
            "elements",
        )
        fields = {name: getattr(step, name) for name in kept}
        return Step(**fields, text=text_of(step), source=code_without_words(step))

    steps = tuple(replace(each, step=rewritten(each.step)) for each in facts.steps)
    run = replace(facts.run, score=None, stop=None, steps=tuple(each.step for each in steps))
    return build_run_facts(run, steps)


def _describe_targets(step: Step) -> str:
    """Name the controls that a step aimed at, and what it typed. Empty if the screen lists no elements."""
    if not step.actions:
        return "no action"
    names = []
    for action in step.inputs if step.elements else ():
        if action.point and not action.relative and (control := control_at(action.point, step.elements)):
            names += [control.name or _text_beside(control, step) or "element", control.value]
        names += [action.element.name if action.element else "", action.text]
    return " ".join(filter(None, names))


def _text_beside(control: Element, step: Step) -> str:
    """Return the nearest text on a control's line, which is how a person would name it."""
    line = [e for e in step.elements if e.name and e.showing and e.y <= control.centre.y < e.y + e.height]

    def gap(other: Element) -> int:
        return max(other.x - control.x - control.width, control.x - other.x - other.width)

    return min(line, key=gap).name if line else ""
