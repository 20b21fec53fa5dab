"""The model-driven Validator. Facts decide a prediction that has a check, and a model the others."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gaft import RunFacts, SignalKind
from harvest.models.chat import Conversation, StrictSchema
from harvest.roles.llm.base import ModelRole
from harvest.roles.llm.trajectory_viewer import (
    MAX_LOOKS,
    MAX_VIEWS,
    InspectingReply,
    StepCitation,
    TrajectoryViewer,
)
from harvest.roles.validator import BuiltinValidator
from harvest.roles.verifier import is_true
from harvest.roles.view import Comparison
from ledger.records import Assessment, Prediction, VerdictName

IMAGES = 14
MAX_CORRECTIONS = 2
_FROM_WORDS = (SignalKind.unaddressed, SignalKind.off_topic, SignalKind.lookalike)


class AssessmentReply(StrictSchema):
    citations: list[StepCitation]
    reason: str
    verdict: VerdictName


class ValidatorReply(InspectingReply):
    opinion: AssessmentReply | None
    """Null while you ask for a look."""


class ModelValidator(ModelRole):
    def assess(self, prediction: Prediction, comparison: Comparison) -> Assessment:
        if prediction.check is not None:
            return BuiltinValidator().assess(prediction, comparison)
        if not comparison.after:
            return Assessment(verdict="inconclusive", reason="There are no runs to judge.")
        new = {f"new{number}": rollout for number, rollout in enumerate(comparison.after, start=1)}
        ids = new | {f"old{number}": rollout for number, rollout in enumerate(comparison.before, start=1)}
        runs = comparison.before | comparison.after
        exhibit = TrajectoryViewer({name: _deeds(runs[rollout]) for name, rollout in ids.items()})
        talk = Conversation.opening(
            self._prompts.render("validator", looks=MAX_LOOKS, views=MAX_VIEWS),
            self._prompts.render("validator_case", prediction=prediction, task=comparison.card),
            *exhibit.overview(IMAGES, favoured=new),
        )
        for _ in range(1 + MAX_CORRECTIONS):
            talk, reply = exhibit.answer(self._model, talk, ValidatorReply)
            problems = list(_problems(reply.opinion, exhibit.runs, new))
            if reply.opinion and not problems:
                quotes = tuple(citation.quote(ids) for citation in reply.opinion.citations)
                return Assessment(
                    verdict=reply.opinion.verdict, reason=reply.opinion.reason, citations=quotes
                )
            talk = talk.continued(reply, self._correction(problems))
        return Assessment(
            verdict="inconclusive", reason=f"No verdict could be verified. {' '.join(problems)}"
        )


def _deeds(facts: RunFacts) -> RunFacts:
    """A patch can make the agent say anything, so its words are withheld, and so is the score."""
    steps = tuple(replace(step, step=replace(step.step, text="")) for step in facts.steps)
    return replace(
        facts,
        run=replace(facts.run, score=None, steps=tuple(step.step for step in steps)),
        steps=steps,
        signals=tuple(
            replace(s, detail=f"The agent {s.kind.description}.")
            for s in facts.signals
            if s.kind not in _FROM_WORDS
        ),
    )


def _problems(
    opinion: AssessmentReply | None, runs: Mapping[str, RunFacts], new: Mapping[str, str]
) -> Iterator[str]:
    if opinion is None:
        yield "The reply has no opinion."
        return
    for citation in opinion.citations:
        if not is_true(citation.quote({}), runs):
            yield f"{citation.text[:80]!r} is not what run {citation.run} did at step {citation.step}."
    # Runs that took no step have nothing to cite, and can refute but never support.
    idle = opinion.verdict == "refuted" and not any(runs[name].steps for name in new)
    if opinion.verdict != "inconclusive" and not idle and not any(c.run in new for c in opinion.citations):
        yield f"A verdict of {opinion.verdict} must cite a step of a new run."
