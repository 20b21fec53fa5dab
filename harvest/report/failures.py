"""Describes one imported run that did not pass, in a line of text and a few screenshots."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from gaft import EndedBy, Ending, RunFacts, SignalKind
from harvest.report.gallery import Gallery, Picture, Screenshot
from harvest.report.library import ENDINGS
from harvest.report.modes import explains_failure
from harvest.report.viewer import Viewer
from ledger.imports import ImportedRun
from ledger.records import Explains, Finding

_STOPPED = {"model_server": "The model server failed", "runner": "The runner ended it"}
RIGHT_ANSWER = (
    "It gave the right answer, FAIL, as the task is infeasible. Check why it was not scored as one."
)
_WITHOUT_SCORE = {
    "unfinished": "The log stops with no ending and no result: the run was interrupted, or is still going.",
    "unscored": "The run ended, but no score was recorded.",
}


@dataclass(frozen=True)
class FailureView:
    """What the diagnosis page shows of one failed or unscored run."""

    run: ImportedRun
    explains: Explains
    status: str
    """Whether the headline is a cause or a symptom, and verified, in a few words."""
    headline: str
    summary: str
    findings: Sequence[Finding]
    facts: RunFacts | None
    shots: dict[str, Screenshot]


def describe_failure(
    run: ImportedRun, facts: RunFacts | None, findings: Sequence[Finding], builtin: bool, viewer: Viewer
) -> FailureView:
    """Describe a run from its kept findings. `builtin` says that the built-in Analyst wrote them.

    A served page has no `facts`, and leaves what they show to the viewer.
    """
    summary = _summarise_run(run, facts, viewer.served)
    if run.score is not None and run.feasible is False and run.ending == Ending.fail:
        # A stored finding may blame one of its steps.
        shots = {"The last screen": viewer.gallery.screenshot(run.id, -1, "before")}
        return FailureView(run, "unknown", "right answer", RIGHT_ANSWER, summary, (), facts, shots)
    finding = next(filter(explains_failure, findings), None)
    if run.score is None:
        headline = f"{_WITHOUT_SCORE.get(run.status, '')} {run.error or ''}".strip()
    elif finding is None and run.stop_reason and run.ended_by != EndedBy.step_limit:
        headline = run.stop_reason
    elif finding is None and facts and not facts.run.steps_known:
        headline = "Its steps could not be read."
    elif finding is None and findings and not builtin:
        headline = findings[0].mechanism
    elif finding is None:
        headline = "Nothing is mechanically wrong." if builtin else "No account passed verification."
    else:
        headline = finding.mechanism
    decisive = finding or next(iter(findings), None)
    step = decisive.step if decisive else 0
    shots = _key_screenshots(run.id, facts, step, viewer.gallery) if facts else {}
    if viewer.served and run.steps:
        shots = {f"Before step {step}": viewer.gallery.screenshot(run.id, step, "before")} if step else {}
        shots["The last screen"] = viewer.gallery.screenshot(run.id, -1, "after")
    explains: Explains = finding.explains if finding else "unknown"
    status = finding.status if finding else "cause unknown"
    return FailureView(run, explains, status, headline, summary, findings, facts, shots)


def _summarise_run(run: ImportedRun, facts: RunFacts | None, served: bool) -> str:
    if facts and not facts.run.steps_known:
        return "Its steps are unknown."
    text = _STOPPED.get(run.ended_by, ENDINGS[Ending(run.ending)]) + (
        f" after step {run.steps}." if run.steps else "."
    )
    if facts is None:
        return text if served else f"{text} Its folder has moved or changed, so there are no pictures."
    checked = [step for step in facts.steps if step.step.inputs and step.changed is not None]
    if ineffective := sum(not step.changed for step in checked):
        text += f" {ineffective} of {len(checked)} checked inputs changed nothing."
    if repeated := facts.count(SignalKind.repeat):
        text += f" {repeated} repeated an earlier action."
    if outside := facts.count(SignalKind.off_screen):
        text += f" {outside} aimed outside the screen."
    return text


def _key_screenshots(run: str, facts: RunFacts, decisive: int, gallery: Gallery) -> dict[str, Screenshot]:
    if not facts.steps:
        return {}
    shots = {}
    step = facts.steps[decisive - 1]
    label, through = f"Before step {decisive}", None
    unchanged = list(takewhile(lambda each: each.changed is False, facts.steps[decisive - 1 :]))
    if decisive and len(unchanged) > 1:
        # They all landed on one screen, so one picture can show every place that was tried.
        through = unchanged[-1].step.number
        label = f"Steps {decisive} to {unchanged[-1].step.number}, which changed nothing"
    if decisive and step.step.inputs:
        shots[label] = gallery.screenshot(run, decisive, "before", through)
    last = facts.steps[-1]
    shots["The last screen"] = gallery.screenshot(run, -1, "after" if last.step.after else "before")
    if (
        label in shots
        and not step.off_screen
        and isinstance(close := gallery.close_up(run, decisive), Picture)
    ):
        shots[f"Close up: before step {decisive}, and after it"] = close
    return shots
