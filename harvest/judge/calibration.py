"""The record of how well one judge did on runs with known outcomes."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from harvest.errors import InputError
from harvest.judge import OVERRIDES, Judge
from harvest.judge.verdict import JudgeDesign, RewardTrainingSet, VerdictKind
from harvest.models.chat import StructuredModel
from harvest.stats import Estimate
from harvest.validation import validate_document
from harvest_core.files import read_json, require_format, write_atomically
from harvest_core.records import FrozenModel

FORMAT = 1
MAX_FILE_BYTES = 48 * 2**20
_HOW_TO_CALIBRATE = "Write one with `harvest judge --calibrate`."
Fraction = Annotated[float, Field(ge=0, le=1)]


class Rate(FrozenModel):
    """A rate with its two-sided 95% interval."""

    value: Fraction
    low: Fraction
    high: Fraction


class JudgeRates(FrozenModel):
    """How often a judge is right, and how often it gives a verdict. An abstention counts as wrong."""

    success_recall: Rate
    failure_recall: Rate
    balanced_accuracy: Rate
    coverage: Rate


class JudgeCost(FrozenModel):
    """The mean cost of judging one run."""

    calls: Estimate
    tokens: Estimate
    dollars: Estimate | None
    """None when the price is unknown."""


class Disagreement(FrozenModel):
    """A run on which the judge and the verifier differ."""

    path: str
    task: str
    score: float
    verdict: VerdictKind
    reason: str


class Calibration(FrozenModel):
    """A judge's measured accuracy and cost, on the tasks that `fit` was not trained on."""

    format: int = FORMAT
    design: JudgeDesign
    prompts: str
    served: str = ""
    """The model's fingerprint, since the weights behind a name can change."""
    effort: str | None = None
    fit: RewardTrainingSet | None = None
    tasks: int
    successes: int
    failures: int
    judge: JudgeRates
    always_fail: JudgeRates
    believe_the_agent: JudgeRates
    cost: JudgeCost
    disagreements: tuple[Disagreement, ...] = ()

    def open_judge(
        self, model: StructuredModel, folder: Path | None = None, max_concurrency: int = 32
    ) -> Judge:
        """Build the judge that was measured, or refuse if its prompts differ. `model` is `design.model`."""
        judge = Judge(self.design, model, folder, self.fit, max_concurrency)
        if judge.prompts != self.prompts:
            raise InputError(
                f"The judge was calibrated with other prompts than Harvest and {OVERRIDES} now give. "
                "Calibrate it again with `harvest judge --calibrate`."
            )
        return judge

    def write(self, path: Path) -> None:
        write_atomically(path, f"{self.model_dump_json(indent=1)}\n".encode())


def read_calibration(path: Path) -> Calibration:
    document = read_json(path, _HOW_TO_CALIBRATE, MAX_FILE_BYTES)
    require_format(document, path, FORMAT)
    try:
        return validate_document(Calibration, document, str(path))
    except InputError as error:  # nobody writes one by hand, so there is one fix
        fault = str(error).removeprefix(str(path)).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InputError(f"{path}{fault}, so it is not a calibration. {_HOW_TO_CALIBRATE}") from error
