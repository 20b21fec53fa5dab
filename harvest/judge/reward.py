"""Maps a seeking judge's seven scores to a reward, by gradient boosting."""

from typing import Any, Self

from pydantic import model_validator

from harvest.errors import MissingExtraError
from harvest.judge.verdict import Scores, Verdict
from harvest_core.records import FrozenModel

MIN_OF_EACH = 30
"""Successes, and failures, to fit on."""


class RewardExample(FrozenModel):
    """A judge's scores for one run, with the run's true outcome."""

    task: str
    scores: Scores
    success: bool


class RewardTrainingSet(FrozenModel):
    """The examples that a RewardModel is fitted to. They are stored in place of the model."""

    examples: tuple[RewardExample, ...]

    @model_validator(mode="after")
    def _both_outcomes(self) -> Self:
        if len({example.success for example in self.examples}) < 2:
            raise ValueError("a fit needs both successes and failures")
        return self


class RewardModel:
    """Predicts the probability of success from a judge's scores."""

    def __init__(self, fit: RewardTrainingSet) -> None:
        try:
            from sklearn.ensemble import GradientBoostingClassifier
        except ImportError as error:
            missing = "scikit-learn, which maps a judge's scores to a reward,"
            raise MissingExtraError(missing, "judge") from error
        features = [list(dict(each.scores).values()) for each in fit.examples]
        # Shallow trees and full leaves, as a user has hundreds of labelled runs at best.
        self._trees: Any = GradientBoostingClassifier(
            n_estimators=100, learning_rate=0.05, max_depth=2, min_samples_leaf=5, random_state=0
        ).fit(features, [each.success for each in fit.examples])

    def rescore(self, verdict: Verdict) -> Verdict:
        """Return the verdict with the predicted probability as its reward, and as a success from 0.5 up."""
        if verdict.scores is None or verdict.verdict == "abstain":
            return verdict
        probability = float(self._trees.predict_proba([list(dict(verdict.scores).values())])[0][1])
        outcome = "success" if probability >= 0.5 else "failure"
        reason = verdict.reason
        if outcome != verdict.verdict:
            reason = f"The fitted model overrules the judge, which found a {verdict.verdict}: {reason}"
        return verdict.model_copy(update={"verdict": outcome, "reward": probability, "reason": reason})
