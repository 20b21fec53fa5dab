"""Carries people's corrections into what the roles are given."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from harvest.campaign.corrections import BUILTIN_ENGINEER
from harvest.roles.view import Guidance, SearchView, TurnedDown
from ledger.corrections import Corrections, tasks_named
from ledger.reader import LedgerReader
from ledger.records import Finding, Mode, OriginalMode, Plan
from ledger.turned_down import remedies_of

WITHHELD = "Withheld, as it names a held-out task."


def without_broken_tasks(view: SearchView, corrections: Corrections) -> SearchView:
    """Take broken tasks out of the evidence. The view's scores still count them."""
    broken = corrections.subjects("broken")
    return replace(view, tasks=tuple(task for task in view.tasks if task.card.id not in broken))


def without_muted(
    findings: Sequence[Finding], modes: Sequence[Mode], corrections: Corrections
) -> tuple[tuple[Finding, ...], tuple[Mode, ...]]:
    muted = corrections.subjects("mute")
    hidden = {name for mode in modes if mode.id in muted for name in mode.findings}
    return tuple(f for f in findings if f.id not in hidden), tuple(m for m in modes if m.id not in muted)


def build_guidance(
    reader: LedgerReader,
    corrections: Corrections,
    findings: Sequence[Finding],
    modes: Sequence[Mode],
    validation: Collection[str],
) -> Guidance:
    """Gather what the Engineer must know of the corrections, given all of a round's findings and modes."""
    if not corrections.standing:
        return Guidance()
    open_findings, open_modes = without_muted(findings, modes, corrections)
    muted = tuple(mode for mode in modes if mode not in open_modes)
    others = {each.task_id for each in open_findings} | {task for mode in open_modes for task in mode.tasks}
    amended = corrections.amended
    return Guidance(
        # A note may be older than the split.
        notes=tuple(each.text for each in corrections.of("note") if not tasks_named(each, validation)),
        amended=tuple(
            {(f.task_id, f.step, f.mechanism): f for f in open_findings if f.id in amended}.values()
        ),
        muted=muted,
        muted_tasks=frozenset(task for mode in muted for task in mode.tasks) - others,
        merged_parts=tuple(_merged_parts(reader, corrections, open_modes)),
        turned_down=tuple(_turned_down(reader, corrections, validation)),
    )


def announce(corrections: Corrections, validation: Collection[str], builtin_engineer: bool) -> Iterator[str]:
    """Yield what to tell the user when corrections take effect in a round."""
    if counts := Counter(each.kind.replace("_", "-") for each in corrections.standing):
        yield f"Corrections in force: {', '.join(f'{kind} {count}' for kind, count in counts.items())}."
    if corrections.of("note") and builtin_engineer:
        yield BUILTIN_ENGINEER
    for each in (*corrections.of("note"), *corrections.of("turn_down")):
        if tasks_named(each, validation):
            yield f"The Engineer is not shown the words of correction {each.id}: they name a validation task."


def _merged_parts(reader: LedgerReader, corrections: Corrections, modes: Sequence[Mode]) -> Iterator[Mode]:
    for mode in modes:
        if others := [part for part, whole in corrections.merged_into.items() if whole == mode.id]:
            place = {"campaign": mode.campaign, "round": mode.round}
            for part in reader.read(OriginalMode, **place, id=[mode.id, *others]):
                if tasks := tuple(task for task in part.tasks if task in mode.tasks):
                    yield part.model_copy(update={"id": mode.id, "tasks": tasks})


def _turned_down(
    reader: LedgerReader, corrections: Corrections, validation: Collection[str]
) -> Iterator[TurnedDown]:
    for each in corrections.of("turn_down"):
        plan = reader.last(Plan, attempt=each.subject or "")
        if plan and plan.recorded_at < each.recorded_at:  # the number of a withdrawn attempt is used again
            reason = WITHHELD if tasks_named(each, validation) else each.text
            yield TurnedDown(plan.attempt, plan.title, reason, frozenset(remedies_of(plan)))
