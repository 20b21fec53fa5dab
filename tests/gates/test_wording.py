"""Decisions in words. The reasons are those that the gates write, and that the first release wrote."""

import re

import pytest

from harvest.gates.paper import check_behaviour, check_utility
from harvest.gates.retries import check_retries
from harvest.gates.wording import describe_change, explain_decision
from ledger.history import Attempt
from ledger.records import AssessmentRecord, CheckRecord, Decision, Plan, Prediction

JARGON = re.compile(r"\b(P\d|L0|L1|risk|pairs?|split|survey|candidate|incumbent)\b")
FIGURES = ": +1.2 points (90% interval -2.5 to +4.9). 136 of 160 runs were unchanged."
PLAN = Plan.model_construct(
    predictions=(Prediction(id="P1", statement="It loops less.", tasks=("a", "b", "c")),)
)


def decided(reason, decision="reject", gates=(), verdicts=(), kept=False, **figures):
    record = Decision(attempt=1, decision=decision, reason=reason, **{"charged": True} | figures)
    return Attempt(PLAN, None, gates, verdicts, record, kept)


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        (
            f"The gain held on 7 fresh pairs of runs, at risk 0.05{FIGURES}",
            "7 times each, on tasks that it changes. A",
        ),
        (f"The gain held on 1 fresh pair of runs, at risk 0.005{FIGURES}", "at most 0.5% of the time"),
        (f"The mean rose, after 24 fresh pairs of runs at risk 0.33{FIGURES}", "at most 33% of the time"),
        (f"The gain did not hold on 1,030 fresh pairs of runs, at risk 0.05{FIGURES}", "1,030 times each"),
        (f"No measurable change, after 36 fresh pairs of runs at risk 0.33{FIGURES}", "must repeat"),
        (f"No measurable change apart from the infeasible tasks, after 12 fresh pairs{FIGURES}", "giving up"),
        (f"No gain apart from the infeasible tasks{FIGURES}", "giving up"),
        (f"No measurable change in a survey of all tasks{FIGURES}", "over all tasks"),
        (f"No measurable gain on the predicted tasks{FIGURES}", "that it aimed at"),
        (f"Too small a gain to be confirmed, on the predicted tasks{FIGURES}", "too small"),
        (f"No gain over all tasks on 9 fresh pairs of runs, at risk 0.05{FIGURES}", "lost as much"),
        (f"No run of the predicted or the validation tasks got better{FIGURES}", "no run got better"),
        ("It changes none of 1,160 recorded runs, so nothing was run live.", "all 1,160 recorded runs"),
        (f"It saves no steps{FIGURES}", "saves no steps, which"),
        (f"It loses 2.5 points or more{FIGURES}", "loses 2.5 points or more, which"),
        ("16 fresh pairs of runs show that it saves cost and loses under 3 points (at", "saved cost"),
        (
            "16 fresh pairs of runs do not show that it saves cost and loses under 3 points",
            "not clearly save",
        ),
        ("The steps of a run changed by +30.0%, against a cap of +10.0%.", "allows at most +10.0%."),
        ("Variant 3 scores 50.0% on validation, and leads the population.", "now the best"),
        ("Variant 3 scores 50.0% on validation, no more than variant 2.", "at least as much"),
        (check_utility(0.05, 0).reason, "luck can meet"),
        (
            check_utility(0.05, -0.01).reason,
            "-1.0 on the validation tasks. The rule is that neither may fall",
        ),
        (check_utility(0, 0).reason, "one must rise"),
        (check_retries([(False, True)] * 9).reason, "second tries"),
        ("A strategy's {own} words.", "Rejected: A strategy's {own} words."),
    ],
)
def test_each_rule_has_words(reason, expected):
    words = explain_decision(decided(reason))
    assert expected in words and not JARGON.search(words)


def test_a_gain_that_was_rejected_is_named_with_the_rule_and_any_crash():
    crash = " The candidate crashed in 2 of 9 search runs, most often with: It saves no time"
    attempt = decided(
        f"Evidence of harm on the search split{FIGURES}{crash}", estimate=0.012, search_change=-0.025
    )
    assert explain_decision(attempt) == (
        "Rejected, although it gained 1.2 points: it seems to make the search tasks worse (-2.5 points). "
        "A patch must harm neither the search tasks nor the validation tasks. "
        "It crashed in 2 of 9 search runs, most often with: It saves no time"
    )


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (
            ["supported", "refuted", "refuted"],
            '"It loops less", failed on 2 tasks and held on 1. A prediction',
        ),
        (["inconclusive"] * 3, "seen on no task"),
        (["supported", "supported", "refuted"], "as predicted on 2 of 3 tasks"),
    ],
)
def test_predictions_are_quoted_and_not_numbered(verdicts, expected):
    records = [
        AssessmentRecord(attempt=1, prediction="P1", task_id=task, verdict=verdict, reason="")
        for task, verdict in zip("abc", verdicts, strict=True)
    ]
    check = check_behaviour(PLAN.predictions, records)
    gate = CheckRecord(attempt=1, revision=1, **check.model_dump())
    words = explain_decision(decided(check.reason, "promote" if check.passed else "reject", [gate], records))
    assert expected in words and not JARGON.search(words)


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("L0: agent.py names a task.", "what may be changed. agent.py names a task."),
        ("L0: Attempt 2 was this very harness.", "the same patch as attempt 2."),
        ("L1: The harness's tests fail:\n\\1", "fails its own tests. The harness's tests fail:\n\\1"),
        (
            "P1 could never be decided, as the actions and screens of its tasks show no stall. They",
            "signal stall.",
        ),
    ],
)
def test_a_patch_that_never_ran_says_why(reason, expected):
    words = explain_decision(decided(reason, charged=False))
    assert words.startswith("Rejected before any run: ") and words.endswith(expected)
    assert not JARGON.search(words)


def test_a_change_names_its_tasks_and_its_level():
    figures = {"estimate": 0.1, "low": -0.02, "high": 0.2}
    assert describe_change(decided("", stage="predicted", **figures).decision) == (
        "+10.0 points on the tasks that it aimed at (90% interval -2.0 to +20.0)"
    )
    assert "on the validation tasks (95%" in describe_change(
        decided("", validation_change=0.1, **figures).decision
    )
    assert describe_change(decided("").decision) == ""
