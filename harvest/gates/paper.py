"""The paper's utility and behaviour gates: neither split falls, one rises, and the predictions hold."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from harvest.gates.trial import SIDES, RunRequest, Trial, TrialResult
from harvest.scoring import paired_change
from harvest.stats import paired_mean
from ledger.records import AssessmentRecord, CheckResult, Prediction

TOLERANCE = 1e-12


def paper_gate(trial: Trial) -> TrialResult:
    """Run both harnesses K times on every task, then check utility and behaviour."""
    tasks, repeats = [*trial.search, *trial.validation], trial.repeats

    # The two harnesses take turns, so that an outage or a drift meets both alike.
    scores = trial.scores(
        [RunRequest(side, task, n) for task in tasks for n in range(repeats) for side in SIDES]
    )
    by_task = [scores[start : start + 2 * repeats] for start in range(0, len(scores), 2 * repeats)]
    changes = [paired_change(runs[::2], runs[1::2]) for runs in by_task]
    search, validation = fmean(changes[: len(trial.search)]), fmean(changes[len(trial.search) :])
    return TrialResult(
        (check_utility(search, validation), trial.check_behaviour()), search, validation, paired_mean(changes)
    )


def check_utility(search: float, validation: float) -> CheckResult:
    """Pass if the change on one split is positive, and on neither is negative."""
    fell = min(search, validation) < -TOLERANCE
    rose = max(search, validation) > TOLERANCE
    verdict = "a split fell" if fell else "neither fell" if rose else "neither rose"
    reason = f"Search {100 * search:+.1f} and validation {100 * validation:+.1f} points: {verdict}."
    return CheckResult(gate="utility", passed=rose and not fell, reason=reason)


def check_behaviour(
    predictions: Sequence[Prediction], assessments: Sequence[AssessmentRecord]
) -> CheckResult:
    """Pass if some prediction is supported, and none is refuted on more tasks than support it."""
    if not predictions:
        return CheckResult(gate="behaviour", passed=False, reason="The plan predicts nothing.")
    passed, counts = any(each.verdict == "supported" for each in assessments), []
    for prediction in predictions:
        count = Counter(each.verdict for each in assessments if each.prediction == prediction.id)
        passed &= count["supported"] >= count["refuted"]
        counts.append(
            f"{prediction.id}: {count['supported']} supported, {count['refuted']} refuted, "
            f"{count['inconclusive']} inconclusive."
        )
    return CheckResult(gate="behaviour", passed=passed, reason=" ".join(counts))
