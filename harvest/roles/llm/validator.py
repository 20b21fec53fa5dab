"""The model-driven Validator."""

from collections.abc import Collection, Iterator, Mapping

from gaft import RunFacts
from harvest.models.chat import Conversation
from harvest.roles.behaviour import runs_that_act_differently, without_words
from harvest.roles.llm import ModelRole, RoleSchema, by_short_name
from harvest.roles.llm.trajectory_viewer import LOOK_LIMITS, InspectingReply, StepCitation, TrajectoryViewer
from harvest.roles.validator import NOTHING_NEW, BuiltinValidator, inconclusive
from harvest.roles.verifier import quote_is_in_runs
from harvest.roles.view import Comparison
from ledger.records import Assessment, Prediction, VerdictName

MAX_KEY_IMAGES = 14
MAX_CORRECTIONS = 2


class AssessmentReply(RoleSchema):
    """Whether the prediction came true, with the steps that show it."""

    citations: list[StepCitation]
    reason: str
    verdict: VerdictName


class ValidatorReply(InspectingReply):
    """An assessment of the prediction, or a request for a look."""

    opinion: AssessmentReply | None
    """Null while you ask for a look."""


class ModelValidator(ModelRole):
    """A Validator that asks a model about a prediction, unless it has a check that GAFT's facts decide."""

    def assess(self, prediction: Prediction, comparison: Comparison) -> Assessment:
        if prediction.check is not None:
            return BuiltinValidator().assess(prediction, comparison)
        if not comparison.after:
            return inconclusive("There are no runs to judge.")
        if not runs_that_act_differently(comparison):
            return inconclusive(NOTHING_NEW)
        new = by_short_name("new", comparison.after)
        id_of = new | by_short_name("old", comparison.before)
        runs = comparison.before | comparison.after
        viewer = TrajectoryViewer({name: without_words(runs[rollout]) for name, rollout in id_of.items()})
        conversation = Conversation.opening(
            self._prompts.render("validator", **LOOK_LIMITS),
            self._prompts.render("validator_case", prediction=prediction, task=comparison.card),
            *viewer.overview(MAX_KEY_IMAGES, favoured=new),
        )
        for _ in range(1 + MAX_CORRECTIONS):
            conversation, reply = viewer.ask_with_looks(self._model, conversation, ValidatorReply)
            problems = list(_reply_problems(reply.opinion, viewer.runs, new))
            if (opinion := reply.opinion) and not problems:
                quotes = tuple(citation.to_quote(id_of) for citation in opinion.citations)
                return Assessment(verdict=opinion.verdict, reason=opinion.reason, citations=quotes)
            conversation = self._with_correction(conversation, reply, problems)
        return inconclusive(f"No verdict could be verified. {' '.join(problems)}")


def _reply_problems(
    reply: AssessmentReply | None, runs: Mapping[str, RunFacts], new_runs: Collection[str]
) -> Iterator[str]:
    if reply is None:
        yield "The reply has no opinion."
        return
    for citation in reply.citations:
        if not quote_is_in_runs(citation.to_quote({}), runs):
            yield f"{citation.text[:80]!r} is not what run {citation.run} did at step {citation.step}."
    if reply.verdict != "inconclusive" and not any(c.run in new_runs for c in reply.citations):
        yield f"A verdict of {reply.verdict} must cite a step of a new run."
