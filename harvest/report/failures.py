"""One imported run that did not pass, told in a line and then in pictures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from gaft import Ending, RunFacts, SignalKind
from harvest.report.gallery import Gallery, Shot
from harvest.report.unexplained import explains
from ledger.imports import ImportedRun
from ledger.records import Finding

# Passing runs show these often, so one or two of them are no cause.
HINTS = frozenset({SignalKind.no_effect, SignalKind.repeat, SignalKind.retyped, SignalKind.unaddressed})
WEAK_HINTS = frozenset({SignalKind.lookalike, SignalKind.off_topic})
TELLING_COUNT = 3
ENDINGS = {
    Ending.crashed: "It crashed",
    Ending.no_steps: "It took no step",
    Ending.done: "It declared DONE",
    Ending.fail: "It declared FAIL",
    Ending.environment: "The environment ended it",
    Ending.step_limit: "It ran out of steps",
    Ending.other: "It stopped without DONE or FAIL",
}
_WITHOUT_SCORE = {
    "unfinished": "The log stops with no ending and no result: the run was interrupted, or is still going.",
    "unscored": "The run ended, but no score was recorded.",
}


@dataclass(frozen=True)
class FailureView:
    run: ImportedRun
    certainty: Literal["cause", "hint", "unknown"]
    headline: str
    course: str
    findings: Sequence[Finding]
    facts: RunFacts | None
    shots: tuple[tuple[str, Shot], ...]
    place: str = ""
    repeats: int = 1
    passes: int = 0


def describe_failure(
    run: ImportedRun, facts: RunFacts | None, findings: Sequence[Finding], builtin: bool, gallery: Gallery
) -> FailureView:
    finding = next(filter(explains, findings), None)
    certainty: Literal["cause", "hint", "unknown"]
    if run.score is None:
        reason = _WITHOUT_SCORE.get(run.status, "")
        certainty, headline = "unknown", f"{reason} {run.error or ''}".strip()
    elif finding is None:
        certainty = "unknown"
        headline = "Nothing is mechanically wrong." if builtin else "No account passed verification."
    else:
        certainty, headline = "hint" if builtin and _only_hints(finding) else "cause", finding.mechanism
    decisive = finding or next(iter(findings), None)
    shots = _shots(facts, decisive.step if decisive else 0, gallery) if facts else ()
    return FailureView(run, certainty, headline, _course(run, facts), findings, facts, shots)


def _only_hints(finding: Finding) -> bool:
    count = Counter(claim.signal for claim in finding.claims)[finding.signal or ""]
    return finding.signal in WEAK_HINTS or (finding.signal in HINTS and count < TELLING_COUNT)


def _course(run: ImportedRun, facts: RunFacts | None) -> str:
    told = ENDINGS[Ending(run.ending)] + (f" after step {run.steps}." if run.steps else ".")
    if facts is None:
        return f"{told} Its folder has moved or changed, so there are no pictures."
    known = [step for step in facts.steps if step.step.inputs and step.changed is not None]
    if dead := sum(not step.changed for step in known):
        told += f" {dead} of {len(known)} checked inputs changed nothing."
    if repeated := facts.count(SignalKind.repeat):
        told += f" {repeated} repeated an earlier action."
    if outside := facts.count(SignalKind.off_screen):
        told += f" {outside} aimed outside the screen."
    return told


def _shots(facts: RunFacts, decisive: int, gallery: Gallery) -> tuple[tuple[str, Shot], ...]:
    if not facts.steps:
        return ()
    if gallery.left_out:
        # It is full, and drawing a picture only to leave it out takes time.
        gallery.left_out += 1
        return ()
    shots = []
    step = facts.steps[decisive - 1]
    label = f"Before step {decisive}"
    still = list(takewhile(lambda one: one.changed is False, facts.steps[decisive - 1 :]))
    if decisive and len(still) > 1:
        # They all landed on one screen, so one picture can show every place that was tried.
        actions = tuple(action for one in still for action in one.step.actions)
        label = f"Steps {decisive} to {still[-1].step.number}, which changed nothing"
        step = replace(step, step=replace(step.step, actions=actions))
    if decisive and step.step.inputs:
        shots.append((label, gallery.shot(step, "before")))
    last = facts.steps[-1]
    shots.append(("The last screen", gallery.shot(last, "after" if last.step.after else "before")))
    if decisive and step.step.inputs and not step.off_screen and (close := gallery.close_up(step)).picture:
        shots.append((f"Close up: before step {decisive}, and after it", close))
    return tuple(shots)
