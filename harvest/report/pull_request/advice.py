"""Derives the recommendation from the records. Its sentences hold only figures, so need no escaping."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from harvest.formatting import counted
from harvest.report.pull_request.evidence import PromotedPatch, PullRequestEvidence
from harvest.report.pull_request.placement import BranchPlacement
from harvest.report.pull_request.scores import VersionChange
from ledger.records import SealedResult

Recommendation = Literal["merge", "merge with care", "wait"]
MAX_LISTED = 20
NOTABLE_COST = 0.1
"""A run that costs this much more is a reason for care."""


@dataclass(frozen=True)
class Advice:
    """What to do with the request, and the figures of its branch that this rests on."""

    recommendation: Recommendation
    reasons: tuple[str, ...]
    """For waiting, and then for care."""
    drop: tuple[int, ...]
    """The patches that showed no benefit of their own."""
    change: VersionChange | None
    """Of the branch against its base. None if those two versions have not both been run."""
    sealed: SealedResult | None
    """Only if the sealed test compared those very versions."""
    as_selected: bool
    """Whether they are the campaign's seed and its best harness, which are what the sealed test runs."""


def advise(evidence: PullRequestEvidence, placement: BranchPlacement, max_looks: int) -> Advice:
    history, objective = evidence.history, evidence.settings.get("search.objective", "score")
    change = evidence.scores.compare(placement.before, placement.after)
    as_selected = (placement.before, placement.after) == (history.campaign.seed, history.incumbent)
    sealed = history.result if as_selected else None
    drop = [p for p in placement.patches if p.change and not _has_benefit(p.change, objective)]
    drop = drop if len(drop) < len(placement.patches) else []
    wait = list(_reasons_to_wait(evidence, placement, change, sealed, objective))
    if evidence.looks > max_looks and not sealed:
        wait.append(
            f"The validation tasks have now judged {evidence.looks} versions of the harness, and the limit "
            f"is {max_looks}, so the patches may be fitted to them. Please supply fresh tasks: split a new "
            "suite with `harvest split`, and point `[tasks] split` at it."
        )
    care = [
        *(f"**Drop patch {patch.number}**, which showed no gain of its own." for patch in drop[:MAX_LISTED]),
        *_doubts_of_branch(evidence, change, sealed, objective, as_selected=as_selected),
        *_doubts_of_patches([p for p in placement.patches if p not in drop], objective),
    ]
    recommendation: Recommendation = "wait" if wait else "merge with care" if care else "merge"
    return Advice(recommendation, (*wait, *care), tuple(p.number for p in drop), change, sealed, as_selected)


def name_patches(numbers: Iterable[int]) -> str:
    """Name patches, as in "patch 1" or "patches 1, 3 and 4". A long list is cut."""
    names = [str(number) for number in numbers]
    *others, last = names if len(names) <= 12 else [*names[:10], f"{len(names) - 10} more"]
    return f"patches {', '.join(others)} and {last}" if others else f"patch {last}"


def _has_benefit(change: VersionChange, objective: str) -> bool:
    if objective == "score":
        return round(change.overall.change.value, 9) > 0
    before, after = change.steps if objective == "steps" else change.cost
    return after < before


def _reasons_to_wait(
    evidence: PullRequestEvidence,
    placement: BranchPlacement,
    change: VersionChange | None,
    sealed: SealedResult | None,
    objective: str,
) -> Iterator[str]:
    if change is None:
        measured = {evidence.history.campaign.seed, *(patch.harness for patch in evidence.patches)}
        causes = []
        if placement.left_out:
            causes.append(f"it leaves out {name_patches(each.patch.number for each in placement.left_out)}")
        if placement.before not in measured:
            causes.append("the harness on the base branch is not the one that the patches were tried on")
        why = f", as {' and '.join(causes)}" if causes else ""
        yield (
            f"**This branch has not been scored**{why}. `harvest pr --measure` runs it on the search and "
            "validation tasks, and rewrites this text."
        )
    elif sealed:
        allowed_loss = 0 if objective == "score" else evidence.settings.get("search.margin", 0)
        if sealed.gain <= -allowed_loss:
            yield "The sealed test, whose tasks had no part in choosing the patches, shows no gain."
    elif not _has_benefit(change, objective):
        yield "The branch does not " + ("score higher." if objective == "score" else f"save {objective}.")
    elif objective == "score" and change.validation and change.validation.change.value < 0:
        yield "The branch scores lower on the validation tasks, so it may be fitted to the search tasks."
    elif objective == "score" and not change.overall.is_clear_gain and not _confirmed(placement.patches):
        yield "The gain could be luck: its interval includes zero, and it was not confirmed on fresh runs."


def _confirmed(patches: Iterable[PromotedPatch]) -> bool:
    attempts = (patch.attempt for patch in patches)
    return any(a.promoted and a.decision and a.decision.stage == "confirmation" for a in attempts)


def _doubts_of_branch(
    evidence: PullRequestEvidence,
    change: VersionChange | None,
    sealed: SealedResult | None,
    objective: str,
    *,
    as_selected: bool,
) -> Iterator[str]:
    if sealed and objective == "score" and sealed.low <= 0 < sealed.gain:
        yield "The sealed test's interval includes zero, so the gain may not hold on new tasks."
    if sealed and sealed.earlier_openings:
        yield f"The sealed tasks are not new: they had been run {counted(sealed.earlier_openings, 'time')}."
    if sealed and (made := evidence.sealed_corrections) and (made.after_opening or made.naming_sealed_tasks):
        yield "People who knew of the sealed tasks steered the search, so the gain on them may be too high."
    if change and not sealed:
        yield "**The figures come from the tasks that chose the patches, so expect less on new ones.**" + (
            " `harvest test` would run the sealed tasks, which were set aside to check that."
            if as_selected and evidence.history.stop
            else ""
        )
    if change and not sealed and objective == "score":
        if not change.overall.is_clear_gain:
            yield "The interval includes zero, so the gain may not hold on other tasks."
        elif change.validation and not change.validation.is_clear_gain:
            yield "On the validation tasks alone, the interval includes zero."
    if evidence.judged:
        yield "The scores come from a model that judges runs, not from a program that checks them."
    if change and change.crashed[1] > change.crashed[0]:
        yield f"Runs where the harness crashed or hung rose from {change.crashed[0]} to {change.crashed[1]}."
    if change and change.cost[1] > (1 + NOTABLE_COST) * change.cost[0] > 0:
        yield f"A run takes {change.cost[1] / change.cost[0] - 1:.0%} more {change.cost_unit}."


def _doubts_of_patches(patches: list[PromotedPatch], objective: str) -> Iterator[str]:
    for patch in patches[:MAX_LISTED]:
        counts = [
            (len(patch.tasks("worse")), "search task"),
            (
                patch.change.validation.fell if patch.change and patch.change.validation else 0,
                "validation task",
            ),
        ]
        if harmed := " and ".join(counted(*each) for each in counts if each[0]):
            yield f"Patch {patch.number} did worse on {harmed}."
    unclear = [p for p in patches if not (p.change and p.change.overall.is_clear_gain)]
    if objective == "score" and len(patches) > 1 and unclear:
        weakest = min(unclear, key=lambda patch: patch.change.overall.change.low if patch.change else -1)
        yield (
            f"Taken alone, the gain of {name_patches(p.number for p in unclear)} cannot be told from zero. "
            f"If you want fewer changes, drop patch {weakest.number} first."
        )
    if untested := [patch.number for patch in patches if not patch.test_files]:
        yield f"No tests came with {name_patches(untested)}."
    if idle := [patch.number for patch in patches if patch.tests_need_patch is False]:
        yield f"The tests of {name_patches(idle)} also pass on the old code, so they show nothing."
    if unstated := [patch.number for patch in patches if not patch.attempt.plan.risks]:
        yield f"Nobody has said what {name_patches(unstated)} could break."
