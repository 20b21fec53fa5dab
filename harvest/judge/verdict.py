"""A judge's design, the verdict that it gives, and the fitted model that can rescore a verdict."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from harvest.errors import MissingExtraError
from harvest.models.chat import StrictSchema
from harvest_core.records import FrozenModel

VerdictKind = Literal["success", "failure", "abstain"]
LabelKind = Literal[
    "milestone",
    "correct_decision",
    "error_correction",
    "neutral",
    "off_path",
    "missed_correction",
    "meaningless",
    "false_claim",
    "wrong_action",
]
VERDICT_LINE = "Judge: SUCCESS|FAIL"
VERDICT_LINE_FORM = r"^([^:|\n]*[^:|\s]): *(\w[\w ]*)\|(\w[\w ]*)$"


class JudgeDesign(FrozenModel):
    """The choices that define a judge. A calibration holds for one design."""

    kind: Literal["single", "seeking"] = "seeking"
    model: str
    mode: Literal["scorer", "reviewer"] = "scorer"
    """A scorer sees executed actions and screens. A reviewer also reads the agent's words and source."""
    prompt: str | None = None
    """The single-call judge's system prompt, in place of ours."""
    verdict_line: str = Field(default=VERDICT_LINE, pattern=VERDICT_LINE_FORM)


# The next three are part of the schema that is sent to the judge, names and docstrings included.
class Scores(StrictSchema):
    """Each from 0 to 100."""

    goal_infeasibility: int = Field(ge=0, le=100)
    """How sure it is that the task cannot be done here."""
    goal_ambiguity: int = Field(ge=0, le=100)
    """How far careful readers would differ on what is asked."""
    exploration_degree: int = Field(ge=0, le=100)
    """How much of the run was spent looking for the way."""
    path_redundancy: int = Field(ge=0, le=100)
    """How much of the run could be cut with no loss."""
    positive_evidence_reliability: int = Field(ge=0, le=100)
    """The strength of the evidence that the task was done."""
    negative_evidence_reliability: int = Field(ge=0, le=100)
    """The strength of the evidence that it was not."""
    completion_progress: int = Field(ge=0, le=100)
    """How much of what was asked holds at the end."""


class Citation(StrictSchema):
    step: int
    """The step, or the frame, that the words are about."""
    quote: str


class StepLabel(StrictSchema):
    step: int
    label: LabelKind


class Verdict(FrozenModel):
    """A judge's result for one run. The seeking judge gives evidence, and the single-call one grades."""

    verdict: VerdictKind
    reward: float | None
    """1 or 0; with a fitted model, its probability of success. None for an abstention."""
    reason: str
    evidence: tuple[Citation, ...] = ()
    scores: Scores | None = None
    labels: tuple[StepLabel, ...] = ()
    alignment: float | None = None
    efficiency: float | None = None


def reward_of(outcome: VerdictKind) -> float | None:
    return {"success": 1.0, "failure": 0.0}.get(outcome)


def abstention(reason: str) -> Verdict:
    return Verdict(verdict="abstain", reward=None, reason=reason)


class RewardExample(FrozenModel):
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
    """Predicts the probability of success from a seeking judge's scores, by gradient boosting."""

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
