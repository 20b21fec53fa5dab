"""The built-in Evidence Analyst. It reads GAFT's facts and nothing else, so it often says "unknown"."""

from gaft import EndedBy, Ending, RunFacts, SignalKind, Step, StepFacts
from gaft.categories import Outcome
from gaft.languages.idioms import essential_code
from gaft.signals import Signal
from harvest.roles.view import SearchView, TaskEvidence
from ledger.records import Diagnosis, Quote, SignalClaim

MAX_QUOTE_CHARS = 300
MIN_MISSES = 4
UNKNOWN = "Unknown: the facts show nothing mechanically wrong with this run."
INFEASIBLE = "The task is marked infeasible, so only FAIL passes it, and the agent never declared FAIL."

# Each signal, the outcome that it implies, and what the agent should have done instead. In order of
# precedence: a signal that ends or derails a run by itself comes before one that only hints.
_SIGNALS = (
    (SignalKind.crashed, Outcome.error_reported, "Handle the error and carry on."),
    (SignalKind.resized, Outcome.landed_off_target, "Scale coordinates by the size of each screenshot."),
    (SignalKind.not_as_said, Outcome.landed_off_target, "Send the action that was described."),
    (SignalKind.bad_argument, Outcome.unknown, "Check an action's arguments, and ask again for a bad one."),
    (SignalKind.undone, Outcome.changed_as_intended, "Stop once the goal is reached."),
    (SignalKind.wrong_scale, Outcome.landed_off_target, "Convert coordinates to the screen's pixels."),
    (SignalKind.off_screen, Outcome.landed_off_target, "Point within the screen."),
    (SignalKind.refused, Outcome.error_reported, "Send an action that the environment accepts."),
    (SignalKind.invalid_python, Outcome.no_change, "Escape text, and check that the action compiles."),
    (SignalKind.unparsed_plan, Outcome.error_reported, "Ask again when a plan cannot be evaluated."),
    (SignalKind.gave_up, Outcome.unknown, "Keep working on the task."),
    (SignalKind.retyped, Outcome.changed_wrong_content, "Leave a filled field alone, or replace its text."),
    (SignalKind.cycle, Outcome.changed_as_intended, "Leave the loop by trying something new."),
    (SignalKind.repeat, Outcome.changed_as_intended, "Try an action that has not been tried."),
    (SignalKind.stall, Outcome.no_change, "Change approach when the screen stops changing."),
    (SignalKind.unlogged_turns, Outcome.unknown, "Ask again when a reply holds no action."),
    (SignalKind.only_scrolls, Outcome.changed_as_intended, "Search, or act on what the page shows."),
    (SignalKind.done_after_no_effect, Outcome.no_change, "Check the last action before finishing."),
    (SignalKind.unsubmitted, Outcome.changed_not_committed, "Send the form before finishing."),
    (SignalKind.typed_link, Outcome.changed_as_intended, "Follow the link of that name."),
    (SignalKind.stray_entry, Outcome.changed_wrong_content, "Use the field that the instruction names."),
    (SignalKind.unaddressed, Outcome.changed_not_committed, "Deal with all that is named before finishing."),
    (SignalKind.no_effect, Outcome.no_change, "Notice that nothing happened, and recover."),
    (SignalKind.lookalike, Outcome.changed_as_intended, "Tell similar controls apart."),
    (SignalKind.off_topic, Outcome.changed_as_intended, "Act on what the instruction names."),
)
_OUTCOMES = {signal: outcome for signal, outcome, _ in _SIGNALS}
BETTER_BEHAVIOUR = {signal: instead for signal, _, instead in _SIGNALS}


class BuiltinAnalyst:
    """An Analyst that blames each failed run on its gravest GAFT signal."""

    def analyse(self, view: SearchView, task: TaskEvidence) -> list[Diagnosis]:
        return [_diagnose_run(view.harness, task, rollout, facts) for rollout, facts in task.failures.items()]


def _diagnose_run(harness: str, task: TaskEvidence, rollout: str, facts: RunFacts) -> Diagnosis:
    divergence = next((d for d in task.facts.divergences if task.rollouts[d.run] == rollout), None)
    signal = _decisive_signal(task, facts, divergence.step if divergence else 0)
    number = signal.step if signal else divergence.step if divergence else len(facts.steps)
    mechanism = f"The agent {signal.kind.description}. {signal.detail}" if signal else UNKNOWN
    if signal is None and not facts.run.steps_known:
        mechanism = "Unknown: its steps could not be read."
    blocked = facts.stop.by is EndedBy.site
    if not task.card.feasible and facts.ending not in (Ending.fail, Ending.crashed) and not blocked:
        signal, number, mechanism = None, len(facts.steps), INFEASIBLE
    elif blocked or (signal is None and facts.stop.by is EndedBy.runner):
        signal, number, mechanism = None, len(facts.steps), facts.stop.reason or UNKNOWN
    step = facts.steps[number - 1] if number else None
    quoted = _words_or_code(step.step)[:MAX_QUOTE_CHARS] if step else ""
    return Diagnosis(
        harness=harness,
        rollout=rollout,
        step=number,
        outcome=Outcome.exogenous_block if blocked else _classify_outcome(signal, step),
        signal=signal.kind if signal else None,
        did=quoted or ("Took no action." if facts.run.steps_known else "Unknown: its steps were not read."),
        machine=_describe_effect(step) if facts.run.steps_known else "Unknown.",
        mechanism=mechanism,
        counterfactual=BETTER_BEHAVIOUR[signal.kind] if signal else None,
        reference=task.rollouts[divergence.reference] if divergence else None,
        quotes=(Quote(rollout=rollout, step=number, text=quoted),) if quoted else (),
        claims=tuple(SignalClaim(signal=found.kind, step=found.step) for found in facts.signals),
    )


def _words_or_code(step: Step) -> str:
    return step.text.strip() or essential_code(step) or step.code


def _decisive_signal(task: TaskEvidence, facts: RunFacts, divergence_step: int) -> Signal | None:
    """Return the gravest signal from the divergence on that no passing run shows as often."""
    passing = [run for run in task.facts.runs if run.run.score == 1]
    for kind in _OUTCOMES:
        if kind is SignalKind.repeat and _mostly_misses_target(facts):
            continue
        if kind is SignalKind.gave_up and _used_every_turn(facts):
            continue
        if not any(run.count(kind) >= facts.count(kind) for run in passing):
            for signal in facts.signals:
                if signal.kind is kind and signal.step >= divergence_step:
                    return signal
    return None


def _used_every_turn(facts: RunFacts) -> bool:
    """Whether the run reached its step limit, where browser-use is forced to answer, often with FAIL."""
    run = facts.run
    return bool(run.steps and run.max_steps and run.steps[-1].turn >= run.max_steps)


def _mostly_misses_target(facts: RunFacts) -> bool:
    """Whether the agent stalled while trying new places, so that its repeats are not the cause."""
    ineffective = {signal.step for signal in facts.signals if signal.kind is SignalKind.no_effect}
    repeated = {signal.step for signal in facts.signals if signal.kind is SignalKind.repeat}
    misses = len(ineffective - repeated)
    return facts.count(SignalKind.stall) > 0 and misses >= MIN_MISSES and misses > len(repeated)


def _classify_outcome(signal: Signal | None, step: StepFacts | None) -> Outcome:
    if signal is None:
        return Outcome.unknown
    outcome, changed = _OUTCOMES[signal.kind], step.changed if step else None
    if signal.kind in (SignalKind.repeat, SignalKind.retyped, SignalKind.stray_entry) and changed is False:
        return Outcome.no_change
    return Outcome.unknown if outcome is Outcome.no_change and changed else outcome


def _describe_effect(step: StepFacts | None) -> str:
    if step is None:
        return "Nothing was executed."
    if step.step.error:
        return f"The environment refused: {step.step.error}"
    if step.change is None:
        return "A frame is missing, so the effect is unknown."
    effect = step.effect[0].upper() + step.effect[1:] if step.changed else "The screen did not change"
    return f"{effect}, and the episode ended." if step.step.done else f"{effect}."
