"""Has the Validator decide a plan's predictions."""

import logging
from collections.abc import Mapping

from harvest.errors import ModelError
from harvest.gates.behaviour import check_behaviour
from harvest.roles import Validator
from harvest.roles.parallel import parallel_map_with_refusals
from harvest.roles.view import Comparison
from ledger.records import Assessment, AssessmentRecord, Plan, Prediction
from ledger.writer import Ledger


def assess_predictions(
    validator: Validator, plan: Plan, compared: Mapping[str, Comparison], ledger: Ledger
) -> list[AssessmentRecord]:
    """Each verdict is recorded as it is reached, so a resume asks for none twice."""

    def assess(case: tuple[Prediction, str]) -> Assessment:
        return validator.assess(case[0], compared[case[1]])

    decided = {(v.prediction, v.task_id) for v in ledger.read(AssessmentRecord, attempt=plan.attempt)}
    cases = [(p, task) for p in plan.predictions for task in dict.fromkeys(p.tasks)]
    waiting = [(prediction, task) for prediction, task in cases if (prediction.id, task) not in decided]
    unjudged = []
    for (prediction, task), found in parallel_map_with_refusals(
        validator, assess, waiting, require_answer=not decided
    ):
        case = {"attempt": plan.attempt, "prediction": prediction.id, "task_id": task}
        if isinstance(found, ModelError):
            logging.getLogger(__name__).warning("  %s was not judged on %s: %s", prediction.id, task, found)
            blank = Assessment(verdict="inconclusive", reason=f"Not judged: {found}")
            unjudged.append(AssessmentRecord.model_validate(case | blank.model_dump()))
        else:
            ledger.add(AssessmentRecord.model_validate(case | found.model_dump()))
    if unjudged:
        _require_no_bearing(plan, ledger.read(AssessmentRecord, attempt=plan.attempt), unjudged)
        ledger.add(*unjudged)
    return list(ledger.read(AssessmentRecord, attempt=plan.attempt))


def _require_no_bearing(plan: Plan, judged: list[AssessmentRecord], unjudged: list[AssessmentRecord]) -> None:
    """A missing reply must not decide a candidate whose rollouts are paid for."""

    def passes_if(verdict: str) -> bool:
        supposed = [case.model_copy(update={"verdict": verdict}) for case in unjudged]
        return check_behaviour(plan.predictions, judged + supposed).passed

    if passes_if("supported") != passes_if("refuted"):
        raise ModelError(
            f"Attempt {plan.attempt} hangs on verdicts that the Validator did not give. {unjudged[0].reason} "
            "The rollouts are kept. Raise its max_tokens or choose another model, and run again."
        )
