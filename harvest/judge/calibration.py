"""The record of how well one judge did on runs with known outcomes."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from harvest.errors import InputError
from harvest.judge.judge import OVERRIDES, Judge
from harvest.judge.reward import Fit
from harvest.judge.verdict import JudgeDesign, JudgeOutcome
from harvest.models.chat import StructuredModel
from harvest.validation import validate_document
from harvest_core.files import read_json, require_format
from harvest_core.records import FrozenModel

FORMAT = 1
MAX_FILE_BYTES = 48 * 2**20
_AGAIN = "Write one with `harvest judge --calibrate`."
Share = Annotated[float, Field(ge=0, le=1)]


class Rate(FrozenModel):
    """With its two-sided 95% interval."""

    value: Share
    low: Share
    high: Share


class Rates(FrozenModel):
    """An abstention is wrong for both recalls."""

    success_recall: Rate
    failure_recall: Rate
    balanced_accuracy: Rate
    coverage: Rate


class Amount(FrozenModel):
    value: float
    low: float
    high: float


class JudgeCost(FrozenModel):
    """For one run."""

    calls: Amount
    tokens: Amount
    dollars: Amount | None
    """None when the price is unknown."""


class Disagreement(FrozenModel):
    path: str
    task: str
    score: float
    verdict: JudgeOutcome
    reason: str


class Calibration(FrozenModel):
    """The counts, rates and cost are of tasks that `fit` does not hold."""

    format: int = FORMAT
    design: JudgeDesign
    prompts: str
    served: str = ""
    """The model's fingerprint, since the weights behind a name can change."""
    effort: str | None = None
    fit: Fit | None = None
    tasks: int
    successes: int
    failures: int
    judge: Rates
    always_fail: Rates
    believe_the_agent: Rates
    cost: JudgeCost
    disagreements: tuple[Disagreement, ...] = ()

    def open_judge(self, model: StructuredModel, folder: Path | None = None, at_once: int = 32) -> Judge:
        """The very judge that was measured. `model` must be `design.model`."""
        judge = Judge(self.design, model, folder, self.fit, at_once)
        if judge.prompts != self.prompts:
            raise InputError(
                f"The judge was calibrated with other prompts than Harvest and {OVERRIDES} now give. "
                "Calibrate it again with `harvest judge --calibrate`."
            )
        return judge

    def write(self, path: Path) -> None:
        draft = path.with_name(f".{path.name}.partial")
        draft.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")
        draft.replace(path)


def read_calibration(path: Path) -> Calibration:
    document = read_json(path, _AGAIN, MAX_FILE_BYTES)
    require_format(document, path, FORMAT)
    try:
        return validate_document(Calibration, document, str(path))
    except InputError as error:  # nobody writes one by hand, so there is one fix
        fault = str(error).removeprefix(str(path)).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(f"{path}{fault}, so it is not a calibration. {_AGAIN}") from error
