"""The Engineer's tool calls, as reply schemas. The prompts describe them to the model."""

from typing import Literal

from pydantic import model_validator

from gaft import SignalKind
from harvest.roles.llm import RoleSchema
from harvest.roles.llm.trajectory_viewer import FrameRequest
from ledger.records import Prediction, Proposal, SignalCheck


class ListFiles(RoleSchema):
    """List the files under a folder."""

    tool: Literal["list"]
    path: str


class ReadFile(RoleSchema):
    """Read a file from a line on."""

    tool: Literal["read"]
    path: str
    first_line: int


class SearchFiles(RoleSchema):
    """Find the lines that contain a text."""

    tool: Literal["search"]
    text: str


class ShowRuns(RoleSchema):
    """Show the runs of a search task."""

    tool: Literal["show_runs"]
    task: str
    views: list[FrameRequest]


class RunTests(RoleSchema):
    """Start the harness and run its tests."""

    tool: Literal["run_tests"]


class ShowPatchedRuns(RoleSchema):
    """Show an earlier attempt's runs of a search task, or with no attempt, your probes of it."""

    tool: Literal["show_patched_runs"]
    attempt: int | None
    task: str
    views: list[FrameRequest]


class ReplayDraft(RoleSchema):
    """Find the recorded runs that the edited harness would change."""

    tool: Literal["replay"]


class ProbeDraft(RoleSchema):
    """Run the edited harness live, once for each search task in the list."""

    tool: Literal["probe"]
    tasks: list[str]


class RestoreDraft(RoleSchema):
    """Make the draft an earlier attempt's patch, or with no attempt, discard every edit."""

    tool: Literal["restore"]
    attempt: int | None


class PlannedPrediction(RoleSchema):
    """How the patch will change the agent's behaviour on some tasks."""

    statement: str
    tasks: list[str]
    fewer: SignalKind | None


class RegisterPlan(RoleSchema):
    """Register the plan. If files were edited, they are its patch."""

    tool: Literal["register_plan"]
    title: str
    modes: list[str]
    mechanism: str
    change: str
    locations: list[str]
    predictions: list[PlannedPrediction]
    invariants: list[str]
    risks: list[str]
    remedy: str | None

    @model_validator(mode="before")
    @classmethod
    def _risks_may_be_missing(cls, given: object) -> object:
        """Replies that were stored or scripted before plans had risks stay valid."""
        return {"risks": [], **given} if isinstance(given, dict) else given

    def to_proposal(self) -> Proposal:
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


class EndSearch(RoleSchema):
    """End the campaign, as no change to the harness could help."""

    tool: Literal["end_search"]
    reason: str


class EditFile(RoleSchema):
    """Replace the one occurrence of a text in a file."""

    tool: Literal["edit"]
    path: str
    old: str
    new: str


class CreateFile(RoleSchema):
    """Write a whole file."""

    tool: Literal["create"]
    path: str
    text: str


class DeleteFile(RoleSchema):
    """Remove a file."""

    tool: Literal["delete"]
    path: str


class ApplyRemedy(RoleSchema):
    """Add a ready-made remedy to the harness."""

    tool: Literal["apply_remedy"]
    name: str


class Finish(RoleSchema):
    """Hand in the patch."""

    tool: Literal["finish"]


ReadCall = (
    ListFiles | ReadFile | SearchFiles | ShowRuns | ShowPatchedRuns | RunTests | ReplayDraft | ProbeDraft
)
WriteCall = EditFile | CreateFile | DeleteFile | ApplyRemedy


class PlanningTurn(RoleSchema):
    """One reply before the plan is registered."""

    reasoning: str
    calls: list[ReadCall | WriteCall | RestoreDraft | RegisterPlan | EndSearch]


class PatchingTurn(RoleSchema):
    """One reply while patching."""

    reasoning: str
    calls: list[ReadCall | WriteCall | Finish]
