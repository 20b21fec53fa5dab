"""The built-in Harness Engineer: it answers the largest mode with a remedy that has not been tried on it."""

from collections.abc import Sequence
from pathlib import Path

from gaft import SignalKind
from harvest.roles.remedies import LIBRARY, MINIWOB_CAVEAT, MINIWOB_ONLY, library_for
from harvest.roles.remedies.edits import ClassEdit
from harvest.roles.remedies.remedy import Remedy
from harvest.roles.view import Brief
from ledger.records import CheckResult, Plan, Prediction, Proposal, SignalCheck

MAX_REJECTIONS = 2
"""A remedy gets a second try on a later harness, as another patch may have cleared its way."""


class BuiltinEngineer:
    def plan(self, brief: Brief, folder: Path) -> Proposal | None:
        proposals = [
            proposal
            for remedy in open_remedies(brief, folder)
            for signal in remedy.signals
            if (proposal := _answer(remedy, signal, brief, _companions(remedy, brief, folder)))
        ]
        return min(proposals, key=lambda proposal: _rank(proposal, brief), default=None)

    def patch(self, brief: Brief, plan: Plan, folder: Path, failure: CheckResult | None) -> None:
        for name in _remedies_of(plan):
            if failure is None and name in LIBRARY:
                LIBRARY[name].apply(folder, brief.rules)


def open_remedies(brief: Brief, folder: Path) -> list[Remedy]:
    """Those that fit the harness, and that the ledger gives no reason to skip."""
    return [
        remedy
        for remedy in library_for(brief.view.environment).values()
        if brief.view.harness not in _rejected_on(remedy, brief)
        and len(_rejected_on(remedy, brief)) < MAX_REJECTIONS
        and remedy.why_not_applicable(folder, brief.rules) is None
    ]


def propose(
    remedy: Remedy,
    signal: SignalKind,
    modes: Sequence[str],
    tasks: Sequence[str],
    brief: Brief,
    companions: Sequence[Remedy] = (),
) -> Proposal:
    """A plan for the remedy and its companions, which stand or fall together."""
    remedies = [remedy, *companions]
    caveats = [MINIWOB_CAVEAT] if remedy.name in MINIWOB_ONLY else []
    return Proposal(
        title=", and ".join([remedy.title, *(each.title[0].lower() + each.title[1:] for each in companions)]),
        modes=tuple(modes),
        mechanism=f"The agent {signal.description}.",
        change=" ".join([*(each.summary for each in remedies), *caveats]),
        locations=(_hook(remedy, brief), *(f"{each.name}.py" for each in remedies)),
        predictions=(
            Prediction(
                id="P1",
                statement=f"The agent less often {signal.description}.",
                tasks=tuple(tasks),
                check=SignalCheck(fewer=signal),
            ),
        ),
        invariants=("The model and its decoding stay the same.", "The harness's tests still pass."),
        remedy="+".join(each.name for each in remedies),
    )


def _hook(remedy: Remedy, brief: Brief) -> str:
    in_entry = isinstance(remedy.edits[0], ClassEdit)
    return f"{brief.rules.entry}.predict" if in_entry else "the agent's own file"


def _companions(remedy: Remedy, brief: Brief, folder: Path) -> list[Remedy]:
    """Those that fit, which one that is already applied does not."""
    return [LIBRARY[n] for n in remedy.companions if not LIBRARY[n].why_not_applicable(folder, brief.rules)]


def _remedies_of(plan: Proposal) -> list[str]:
    """The one that the plan is for, and then its companions."""
    return (plan.remedy or "").split("+")


def _answer(
    remedy: Remedy, signal: SignalKind, brief: Brief, companions: Sequence[Remedy]
) -> Proposal | None:
    modes = [mode for mode in brief.modes if mode.signal == signal]
    tasks = {task for mode in modes for task in mode.tasks}
    if remedy.narrows:
        tasks = (tasks & _sometimes_avoided(signal, brief)) or tasks
    ids = [mode.id for mode in modes]
    return propose(remedy, signal, ids, sorted(tasks), brief, companions) if modes else None


def _rank(proposal: Proposal, brief: Brief) -> tuple[int, int, int]:
    """Untried remedies first, then modes that have not just resisted one, then most failed runs."""
    rejected = [attempt.plan for attempt in brief.not_to_repeat]
    aimed_at = {finding for mode in brief.modes if mode.id in proposal.modes for finding in mode.findings}
    return (
        sum(_remedies_of(plan)[0] == _remedies_of(proposal)[0] for plan in rejected),
        sum(plan.base == brief.view.harness and plan.modes == proposal.modes for plan in rejected),
        -sum(f.id in aimed_at and f.task_id in proposal.predictions[0].tasks for f in brief.findings),
    )


def _sometimes_avoided(signal: SignalKind, brief: Brief) -> set[str]:
    """The search tasks whose runs differ in how often they show the signal."""
    return {t.card.id for t in brief.view.tasks if len({run.count(signal) for run in t.facts.runs}) > 1}


def _rejected_on(remedy: Remedy, brief: Brief) -> list[str]:
    return [a.plan.base for a in brief.not_to_repeat if _remedies_of(a.plan)[0] == remedy.name]
