"""The behaviour gate: what the Engineer predicted must really have happened."""

from collections import Counter
from collections.abc import Sequence

from ledger.records import AssessmentRecord, CheckResult, Prediction


def check_behaviour(
    predictions: Sequence[Prediction], assessments: Sequence[AssessmentRecord]
) -> CheckResult:
    """Pass if every prediction is supported on more tasks than refute it."""
    if not predictions:
        return CheckResult(gate="behaviour", passed=False, reason="The plan predicts nothing.")
    passed, counts = True, []
    for prediction in predictions:
        count = Counter(each.verdict for each in assessments if each.prediction == prediction.id)
        passed &= count["supported"] > count["refuted"]
        counts.append(
            f"{prediction.id}: {count['supported']} supported, {count['refuted']} refuted, "
            f"{count['inconclusive']} inconclusive."
        )
    return CheckResult(gate="behaviour", passed=passed, reason=" ".join(counts))
