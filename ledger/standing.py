"""Which records stand, once a breakage has set rollouts aside and withdrawn what rested on them.

ledger/views/05_standing.sql says the same for the views.
"""

from ledger.records import BRANCH_DRAW, CONTROL, BranchRollout, PaidRollout, Record

WITHDRAWABLE: dict[str, str | None] = {
    "stops": "campaign",
    "analyses": "campaign, round, task_id",
    "not_analysed": "campaign, round, task_id",
    "diagnosed_runs": "campaign, round, rollout",
    "findings": "id",
    "interventions": "finding",
    "milestone_searches": "campaign, round, task_id",
    "modes": "campaign, round, id",
    "rounds": "campaign, number",
    "plans": "attempt",
    "patches": "attempt, revision",
    "gate_results": "attempt, revision, gate",
    "verdicts": "attempt, prediction, task_id",
    "decisions": "attempt",
    "trial_runs": "attempt",
    "variants": "campaign, number",
    "fitness": None,
    "incumbents": None,
    "sealed_results": None,
    "comparisons": None,
}
"""The tables whose records can be withdrawn, with the columns that are unique among those that stand."""
NOT_WITHDRAWN = "recorded_at NOT IN (FROM records.withdrawn)"


def standing_condition(kind: type[Record]) -> str:
    """Return the SQL condition that a record of this kind stands."""
    if kind.table == "rollouts" and kind is not PaidRollout:
        return (
            f"draw != '{CONTROL}' AND starts_with(draw, '{BRANCH_DRAW}') = {kind is BranchRollout} "
            "AND id NOT IN (SELECT unnest(rollouts) FROM records.breakages)"
        )
    return NOT_WITHDRAWN if kind.table in WITHDRAWABLE else "true"
