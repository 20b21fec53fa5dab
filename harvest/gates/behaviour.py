"""The behaviour gate: what the Engineer predicted must really have happened."""

from collections import Counter
from collections.abc import Sequence

from ledger.records import AssessmentRecord, CheckResult, Prediction


def check_behaviour(predictions: Sequence[Prediction], verdicts: Sequence[AssessmentRecord]) -> CheckResult:
    """Every prediction needs more tasks that support it than tasks that refute it."""
    if not predictions:
        return CheckResult(gate="behaviour", passed=False, reason="The plan predicts nothing.")
    passed, tallies = True, []
    for prediction in predictions:
        count = Counter(verdict.verdict for verdict in verdicts if verdict.prediction == prediction.id)
        passed &= count["supported"] > count["refuted"]
        tallies.append(
            f"{prediction.id}: {count['supported']} supported, {count['refuted']} refuted, "
            f"{count['inconclusive']} inconclusive."
        )
    return CheckResult(gate="behaviour", passed=passed, reason=" ".join(tallies))
