"""The Engineer's tool calls. Those that edit are not in the shape of a planning turn."""

from typing import Literal

from gaft import SignalKind
from harvest.models.chat import StrictSchema
from harvest.roles.llm.trajectory_viewer import FrameRequest
from ledger.records import Prediction, Proposal, SignalCheck


class ListFiles(StrictSchema):
    tool: Literal["list"]
    path: str


class ReadFile(StrictSchema):
    tool: Literal["read"]
    path: str
    first_line: int


class SearchFiles(StrictSchema):
    tool: Literal["search"]
    text: str


class ShowRuns(StrictSchema):
    tool: Literal["show_runs"]
    task: str
    views: list[FrameRequest]


class RunTests(StrictSchema):
    tool: Literal["run_tests"]


class Forecast(StrictSchema):
    statement: str
    tasks: list[str]
    fewer: SignalKind | None


class RegisterPlan(StrictSchema):
    tool: Literal["register_plan"]
    title: str
    modes: list[str]
    mechanism: str
    change: str
    locations: list[str]
    predictions: list[Forecast]
    invariants: list[str]
    remedy: str | None

    def proposal(self) -> Proposal:
        predictions = tuple(
            Prediction(
                id=f"P{number}",
                statement=forecast.statement,
                tasks=tuple(forecast.tasks),
                check=SignalCheck(fewer=forecast.fewer.value) if forecast.fewer else None,
            )
            for number, forecast in enumerate(self.predictions, start=1)
        )
        return Proposal(**self.model_dump(exclude={"tool", "predictions"}), predictions=predictions)


class EndSearch(StrictSchema):
    tool: Literal["end_search"]
    reason: str


class Edit(StrictSchema):
    tool: Literal["edit"]
    path: str
    old: str
    new: str


class Create(StrictSchema):
    tool: Literal["create"]
    path: str
    text: str


class Delete(StrictSchema):
    tool: Literal["delete"]
    path: str


class ApplyRemedy(StrictSchema):
    tool: Literal["apply_remedy"]
    name: str


class Finish(StrictSchema):
    tool: Literal["finish"]


Reading = ListFiles | ReadFile | SearchFiles | ShowRuns | RunTests
Writing = Edit | Create | Delete | ApplyRemedy


class PlanningTurn(StrictSchema):
    reasoning: str
    calls: list[Reading | RegisterPlan | EndSearch]


class PatchingTurn(StrictSchema):
    reasoning: str
    calls: list[Reading | Writing | Finish]
