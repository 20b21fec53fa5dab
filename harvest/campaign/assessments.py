"""Has the Validator decide a plan's predictions."""

from collections.abc import Mapping

from harvest.errors import ModelError
from harvest.gates.behaviour import check_behaviour
from harvest.progress import note
from harvest.roles import Validator
from harvest.roles.parallel import parallel_map_with_refusals
from harvest.roles.view import Comparison
from ledger.records import Assessment, AssessmentRecord, Plan, Prediction
from ledger.writer import Ledger


def assess_predictions(
    validator: Validator, plan: Plan, compared: Mapping[str, Comparison], ledger: Ledger
) -> list[AssessmentRecord]:
    """Assess each prediction on each of its tasks. Each answer is recorded, so a resume asks none twice."""

    def assess(case: tuple[Prediction, str]) -> Assessment:
        return validator.assess(case[0], compared[case[1]])

    decided = {(v.prediction, v.task_id) for v in ledger.read(AssessmentRecord, attempt=plan.attempt)}
    cases = [(p, task) for p in plan.predictions for task in dict.fromkeys(p.tasks)]
    waiting = [(prediction, task) for prediction, task in cases if (prediction.id, task) not in decided]
    missing = []
    for (prediction, task), found in parallel_map_with_refusals(
        validator, assess, waiting, require_answer=not decided
    ):
        case = {"attempt": plan.attempt, "prediction": prediction.id, "task_id": task}
        if isinstance(found, ModelError):
            note(f"  {prediction.id} was not assessed on {task}: {found}")
            blank = Assessment(verdict="inconclusive", reason=f"Not judged: {found}")
            missing.append(AssessmentRecord.model_validate(case | blank.model_dump()))
        else:
            ledger.add(AssessmentRecord.model_validate(case | found.model_dump()))
    if missing:
        _require_same_result_either_way(plan, ledger.read(AssessmentRecord, attempt=plan.attempt), missing)
        ledger.add(*missing)
    return list(ledger.read(AssessmentRecord, attempt=plan.attempt))


def _require_same_result_either_way(
    plan: Plan, given: list[AssessmentRecord], missing: list[AssessmentRecord]
) -> None:
    """Raise ModelError if the missing assessments could change the behaviour gate's result."""

    def passes_if(verdict: str) -> bool:
        supposed = [case.model_copy(update={"verdict": verdict}) for case in missing]
        return check_behaviour(plan.predictions, given + supposed).passed

    if passes_if("supported") != passes_if("refuted"):
        raise ModelError(
            f"Attempt {plan.attempt} cannot be decided, as the Validator gave no answer on some tasks. "
            f"{missing[0].reason} The rollouts are kept. Raise its max_tokens or choose another model, "
            "and run again."
        )
