"""The built-in Evidence Analyst. It reads GAFT's facts and nothing else, so it often says "unknown"."""

from dataclasses import dataclass, replace
from itertools import dropwhile

from gaft import EndedBy, Ending, RunFacts, SignalKind, Step, StepFacts
from gaft.categories import Outcome
from gaft.endings import BLACK_SCREEN
from gaft.languages.idioms import essential_code
from gaft.replies import read_reply
from gaft.signals import Signal
from harvest.roles import tracing
from harvest.roles.view import SearchView, TaskEvidence
from ledger.records import Diagnosis, Explains, Quote, SignalClaim

MAX_QUOTE_CHARS = 300
MAX_DID_CHARS = 200
"""Of the action, and of the words."""
MIN_MISSES = 4
UNKNOWN = "Unknown: the facts show nothing mechanically wrong with this run."
INFEASIBLE = "The task is marked infeasible, so only FAIL passes it, and the agent never declared FAIL."
RIGHT_TO_FAIL = (
    "The task is marked infeasible and the agent declared FAIL, which is the right answer. Check why it was "
    "not scored as one."
)

# Each signal, the outcome that it implies, and what the agent should have done instead. In order of
# precedence as a symptom: a signal that ends or derails a run by itself comes before one that only hints.
_SIGNALS = (
    (SignalKind.crashed, Outcome.error_reported, "Handle the error and carry on."),
    (SignalKind.resized, Outcome.landed_off_target, "Scale coordinates by the size of each screenshot."),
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
    (SignalKind.not_as_said, Outcome.landed_off_target, "Send the action that was described."),
    (SignalKind.bad_argument, Outcome.changed_wrong_content, "Check each argument before sending an action."),
    (SignalKind.undone, Outcome.changed_as_intended, "Stop once the goal is reached."),
)
_OUTCOMES = {signal: outcome for signal, outcome, _ in _SIGNALS}
BETTER_BEHAVIOUR = {signal: instead for signal, _, instead in _SIGNALS}
# These show that something went wrong before. With the others, the step itself is the mistake.
_CONSEQUENCES = frozenset(
    {
        SignalKind.gave_up,
        SignalKind.cycle,
        SignalKind.repeat,
        SignalKind.stall,
        SignalKind.only_scrolls,
        SignalKind.done_after_no_effect,
        SignalKind.unaddressed,
    }
)


@dataclass(frozen=True)
class _Account:
    """What the facts say of a failure. A symptom's `signal` may come later than `step`, where it began."""

    explains: Explains
    step: int
    mechanism: str
    signal: Signal | None = None
    correction: str | None = None
    outcome: Outcome | None = None
    instead: str | None = None


class BuiltinAnalyst:
    """An Analyst that names a run's mechanical cause, or else its gravest symptom and where that began."""

    def analyse(self, view: SearchView, task: TaskEvidence) -> list[Diagnosis]:
        return [diagnose_run(view.harness, task, rollout) for rollout in task.failures]


def diagnose_run(harness: str, task: TaskEvidence, rollout: str) -> Diagnosis:
    """Return what a program can tell about one failed run."""
    facts = task.runs[rollout]
    divergence = next((d for d in task.facts.divergences if task.rollouts[d.run] == rollout), None)
    account = _account_for(task, facts, divergence.step if divergence else 0)
    signal, number = account.signal, account.step
    step = facts.steps[number - 1] if number else None
    quoted = _words_or_code(step.step, signal)[:MAX_QUOTE_CHARS] if step else ""
    fork = tracing.fork_at(task, facts, number)
    parted_from = task.rollouts[divergence.reference] if divergence else None
    return Diagnosis(
        harness=harness,
        rollout=rollout,
        step=number,
        outcome=account.outcome or _classify_outcome(signal, step),
        signal=signal.kind if signal else None,
        did=(_describe_action(step.step) if step else "")
        or ("Took no action." if facts.run.steps_known else "Unknown: its steps were not read."),
        machine=_describe_effect(step) if facts.run.steps_known else "Unknown.",
        mechanism=account.mechanism,
        counterfactual=account.instead or (BETTER_BEHAVIOUR[signal.kind] if signal else None),
        reference=fork.reference if fork else parted_from,
        quotes=(Quote(rollout=rollout, step=number, text=quoted),) if quoted else (),
        claims=tuple(SignalClaim(signal=found.kind, step=found.step) for found in facts.signals),
        explains=account.explains,
        correction=account.correction or (fork.action if fork else None),
    )


def _account_for(task: TaskEvidence, facts: RunFacts, divergence_step: int) -> _Account:
    last = len(facts.steps)
    if facts.stop.by is EndedBy.site:
        # Most blocks are known only from the agent's words.
        explains: Explains = "cause" if facts.stop == BLACK_SCREEN else "symptom"
        return _Account(explains, last, facts.stop.reason or UNKNOWN, outcome=Outcome.exogenous_block)
    if not task.card.feasible and facts.ending is Ending.fail:
        return _Account("unknown", last, RIGHT_TO_FAIL)
    if not task.card.feasible and facts.ending is not Ending.crashed:
        return _Account("symptom", last, INFEASIBLE, correction="FAIL" if last else None)
    suspects = _suspect_signals(task, facts, divergence_step)
    if cause := tracing.first_lasting_cause(facts, suspects):
        return _Account("cause", cause.step, _describe(cause), cause, cause.correction)
    symptom = _gravest_symptom(facts, suspects)
    if overrun := tracing.overrun(task, facts):
        later = symptom if symptom and symptom.step >= overrun.step else None
        signal = next((each for each in suspects if each.kind is SignalKind.undone), later)
        mechanism = (
            f"The agent {SignalKind.undone.description}. A passing run took the same actions and stopped, "
            f"while this one went on to change things from step {overrun.step}."
        )
        instead = BETTER_BEHAVIOUR[SignalKind.undone]
        signal = signal if signal and signal.step >= overrun.step else None
        return _Account(
            "cause", overrun.step, mechanism, signal, overrun.action, Outcome.changed_as_intended, instead
        )
    if symptom:
        return _trace_symptom(task, facts, symptom)
    if facts.stop.by is EndedBy.runner:
        return _Account("unknown", last, facts.stop.reason or UNKNOWN)
    mechanism = UNKNOWN if facts.run.steps_known else "Unknown: its steps could not be read."
    fork = tracing.last_fork(task, facts, last)
    return _Account("unknown", fork.step if fork else divergence_step or last, mechanism)


def _trace_symptom(task: TaskEvidence, facts: RunFacts, signal: Signal) -> _Account:
    """Follow a symptom back to the last screen shared with a passing run, or to the first dead input."""
    account = _Account("symptom", signal.step, _describe(signal), signal)
    if signal.kind not in _CONSEQUENCES:
        return account
    if fork := tracing.last_fork(task, facts, signal.step):
        number, why = fork.step, "where a passing run acts otherwise on the same screen"
    else:
        number, why = tracing.first_dead_input(facts, signal.step), "from which its inputs change nothing"
    if number == signal.step:
        return account
    mechanism = (
        f"{account.mechanism} That shows at step {signal.step}, and goes back to step {number}, {why}."
    )
    return replace(account, step=number, mechanism=mechanism)


def _describe(signal: Signal) -> str:
    return f"The agent {signal.kind.description}. {signal.detail}"


def _describe_action(step: Step) -> str:
    """Return the step's action, and then what the agent said that it was doing."""
    lines = (line.strip() for line in (essential_code(step) or step.code).splitlines())
    code = "; ".join(dropwhile(lambda line: line.startswith("#"), filter(None, lines)))
    words = " ".join(read_reply(step).intent.split())
    words = _shortened(words) if words.strip(".\u2026") and words != code else ""
    if not code:
        return f"Took no action, and said: {words}" if words else ""
    return f"{_shortened(code)}, saying: {words}" if words else _shortened(code)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_DID_CHARS else f"{text[:MAX_DID_CHARS]}\u2026"


def _words_or_code(step: Step, signal: Signal | None) -> str:
    """Return the step's words, or its code if there are none or the fault lies in the code."""
    words, code = read_reply(step).intent, essential_code(step) or step.code
    in_code = signal is not None and signal.kind in (SignalKind.not_as_said, SignalKind.bad_argument)
    texts = (code if in_code else words, code, step.text, step.source)
    return next((text.strip() for text in texts if text.strip(".\u2026 \t\r\n")), "")


def _suspect_signals(task: TaskEvidence, facts: RunFacts, divergence_step: int) -> list[Signal]:
    """Return the signals from the divergence on, of the kinds that no passing run shows as often."""
    passing = [run for run in task.facts.runs if run.run.score == 1]
    kinds = {signal.kind for signal in facts.signals}
    rarer = {kind for kind in kinds if all(run.count(kind) < facts.count(kind) for run in passing)}
    return [signal for signal in facts.signals if signal.kind in rarer and signal.step >= divergence_step]


def _gravest_symptom(facts: RunFacts, suspects: list[Signal]) -> Signal | None:
    for kind in _OUTCOMES:
        if kind is SignalKind.repeat and _mostly_misses_target(facts):
            continue
        if kind is SignalKind.gave_up and _used_every_turn(facts):
            continue
        if signal := next((each for each in suspects if each.kind is kind), None):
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
    if step is None:
        return _OUTCOMES[signal.kind]
    outcome = _OUTCOMES[signal.kind] if signal.step == step.step.number else Outcome.changed_as_intended
    if signal.kind in (SignalKind.not_as_said, SignalKind.bad_argument) and step.step.error:
        return Outcome.error_reported
    if outcome is Outcome.landed_off_target and not any(a.point or a.element for a in step.step.inputs):
        outcome = Outcome.changed_wrong_content
    needs_change = outcome is Outcome.changed_wrong_content or (
        outcome is Outcome.changed_as_intended and not step.step.ending_is_its_effect
    )
    if needs_change and step.changed is False:
        return Outcome.no_change
    return Outcome.unknown if outcome is Outcome.no_change and step.changed else outcome


def _describe_effect(step: StepFacts | None) -> str:
    if step is None:
        return "Nothing was executed."
    if step.step.error:
        return f"The environment refused: {step.step.error}"
    if step.change is None:
        return "A frame is missing, so the effect is unknown."
    effect = step.effect[0].upper() + step.effect[1:] if step.changed else "The screen did not change"
    return f"{effect}, and the episode ended." if step.step.done else f"{effect}."
