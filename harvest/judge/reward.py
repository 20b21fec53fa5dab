"""Gradient boosting from the seven scores to a reward. The rows are stored, and the trees grown anew."""

from typing import Any, Self

from pydantic import model_validator

from harvest.errors import MissingExtraError
from harvest.judge.verdict import Scores, Verdict
from harvest_core.records import FrozenModel

MIN_OF_EACH = 30
"""Successes, and failures, to fit on."""


class RewardExample(FrozenModel):
    task: str
    scores: Scores
    success: bool


class Fit(FrozenModel):
    examples: tuple[RewardExample, ...]

    @model_validator(mode="after")
    def _both_outcomes(self) -> Self:
        if len({example.success for example in self.examples}) < 2:
            raise ValueError("a fit needs both successes and failures")
        return self


class RewardModel:
    def __init__(self, fit: Fit) -> None:
        try:
            from sklearn.ensemble import GradientBoostingClassifier
        except ImportError as error:
            raise MissingExtraError(
                "scikit-learn, which maps a judge's scores to a reward,", "judge"
            ) from error
        # Shallow trees and full leaves, as a user has hundreds of labelled runs at best.
        self._trees: Any = GradientBoostingClassifier(
            n_estimators=100, learning_rate=0.05, max_depth=2, min_samples_leaf=5, random_state=0
        ).fit([_row(each.scores) for each in fit.examples], [each.success for each in fit.examples])

    def applied(self, verdict: Verdict) -> Verdict:
        if verdict.scores is None or verdict.verdict == "abstain":
            return verdict
        chance = float(self._trees.predict_proba([_row(verdict.scores)])[0][1])
        outcome = "success" if chance >= 0.5 else "failure"
        reason = verdict.reason
        if outcome != verdict.verdict:
            reason = f"The fitted model overrules Seek, which found a {verdict.verdict}: {reason}"
        return verdict.model_copy(update={"verdict": outcome, "reward": chance, "reason": reason})


def _row(scores: Scores) -> list[int]:
    return [getattr(scores, name) for name in Scores.model_fields]
