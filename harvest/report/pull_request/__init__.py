"""The words of a pull request: its title, its body and its commit messages."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from harvest.formatting import counted, duration, percent, points
from harvest.report.pull_request.evidence import PromotedPatch, PullRequestEvidence
from harvest.report.pull_request.text import Redactor, as_commit_text, as_markdown
from harvest.stats import Estimate
from ledger.records import CheckResult

MAX_BODY_CHARS = 65_536


@dataclass(frozen=True)
class Placement:
    """How the patches stand to the user's repository."""

    base: str
    base_commit: str
    measured_on: str | None
    """The commit whose harness is the campaign's seed, if a recent one is."""
    as_measured: bool
    """Whether the branch holds the very harness that was scored."""
    checks: tuple[CheckResult, ...]
    merged: int
    """How many of the first patches the base has already."""


@dataclass(frozen=True)
class _Detail:
    characters: int
    items: int
    """In any one list under a patch."""
    rows: int
    """Patches, rejections or regressions."""


_DETAILS = (_Detail(400, 2, 30), _Detail(160, 2, 20), _Detail(120, 1, 10), _Detail(60, 1, 3))


def marker(case: PullRequestEvidence) -> str:
    """By this a later night knows that these patches were already merged or turned down."""
    return f"<!-- harvest format=1 selected={case.history.incumbent} -->"


def write_body(case: PullRequestEvidence, placement: Placement, most_looks: int) -> str:
    """With as much detail as fits. Counting bytes is safe however GitHub counts characters."""
    bodies = (_render(case, placement, most_looks, detail) for detail in _DETAILS)
    return next(body for body in bodies if len(body.encode()) <= MAX_BODY_CHARS)


def write_title(case: PullRequestEvidence, steps: Sequence[PromotedPatch]) -> str:
    first = as_commit_text(Redactor(case.held_out).line(steps[0].attempt.plan.title, 80))
    return f"Harness: {first}" + (f" (and {len(steps) - 1} more)" if len(steps) > 1 else "")


def write_commit_message(case: PullRequestEvidence, step: PromotedPatch) -> str:
    censor, plan, decision = Redactor(case.held_out), step.attempt.plan, step.attempt.decision
    paragraphs = [
        f"Why: {plan.mechanism}",
        f"Change: {plan.change}",
        *([f"Gate{' (judged)' if case.judged else ''}: {decision.reason}"] if decision else []),
    ]
    return "\n\n".join(
        [
            as_commit_text(censor.line(plan.title, 100)) or "Patch the harness",
            *(textwrap.fill(as_commit_text(censor.line(text, 2000)), 72) for text in paragraphs),
            f"Harvest-Attempt: {plan.attempt}\n{trailer(step)}\n",
        ]
    )


def trailer(step: PromotedPatch) -> str:
    return f"Harvest-Harness: {step.harness}"


def _render(case: PullRequestEvidence, placement: Placement, most_looks: int, detail: _Detail) -> str:
    censor = Redactor(case.held_out)

    def inert(value: object) -> str:
        """Every value passes through here, so a template cannot forget to."""
        text = censor.line(str(value), detail.characters)
        return str(value) if isinstance(value, _Ours) else as_markdown(text)

    environment = Environment(
        loader=PackageLoader(__name__, "."),
        undefined=StrictUndefined,
        finalize=inert,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(ours=_Ours, interval=_interval, points=points, counted=counted)
    environment.filters.update(duration=duration, percent=percent)
    return environment.get_template("body.md.jinja").render(
        case=case, place=placement, most_looks=most_looks, detail=detail, marker=_Ours(marker(case))
    )


class _Ours(str):
    """Text that no task or model wrote."""


def _interval(estimate: Estimate) -> str:
    return f"{points(estimate.low)} to {points(estimate.high)}"
