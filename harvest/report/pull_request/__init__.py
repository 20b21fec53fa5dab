"""The text of a pull request: its title, its body and its commit messages."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from harvest.formatting import counted, duration, percent, points
from harvest.report.pull_request.escaping import Redactor, escape_commit_text, escape_markdown
from harvest.report.pull_request.evidence import PromotedPatch, PullRequestEvidence
from harvest.stats import Estimate
from ledger.records import CheckResult

MAX_BODY_CHARS = 65_536


@dataclass(frozen=True)
class BranchPlacement:
    """Where the patches were applied in the user's repository, and the checks that they passed there."""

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
class _SizeLimits:
    characters: int
    items: int
    """The most entries in any one list under a patch."""
    rows: int
    """The most patches, rejections or regressions."""


_SIZE_LIMITS = (
    _SizeLimits(400, 2, 30),
    _SizeLimits(160, 2, 20),
    _SizeLimits(120, 1, 10),
    _SizeLimits(60, 1, 3),
)


def hidden_marker(evidence: PullRequestEvidence) -> str:
    """Return the comment by which a later run knows that these patches were merged or turned down."""
    return f"<!-- harvest format=1 selected={evidence.history.incumbent} -->"


def format_body(evidence: PullRequestEvidence, placement: BranchPlacement, max_looks: int) -> str:
    """Return the body with as much detail as fits. Bytes are counted, which is safe however GitHub counts."""
    bodies = (_render_body(evidence, placement, max_looks, limits) for limits in _SIZE_LIMITS)
    return next(body for body in bodies if len(body.encode()) <= MAX_BODY_CHARS)


def format_title(evidence: PullRequestEvidence, patches: Sequence[PromotedPatch]) -> str:
    first = escape_commit_text(Redactor(evidence.held_out).one_line(patches[0].attempt.plan.title, 80))
    return f"Harness: {first}" + (f" (and {len(patches) - 1} more)" if len(patches) > 1 else "")


def format_commit_message(evidence: PullRequestEvidence, patch: PromotedPatch) -> str:
    redactor, plan, decision = Redactor(evidence.held_out), patch.attempt.plan, patch.attempt.decision
    paragraphs = [
        f"Why: {plan.mechanism}",
        f"Change: {plan.change}",
        *([f"Gate{' (judged)' if evidence.judged else ''}: {decision.reason}"] if decision else []),
    ]
    return "\n\n".join(
        [
            escape_commit_text(redactor.one_line(plan.title, 100)) or "Patch the harness",
            *(textwrap.fill(escape_commit_text(redactor.one_line(text, 2000)), 72) for text in paragraphs),
            f"Harvest-Attempt: {plan.attempt}\n{commit_trailer(patch)}\n",
        ]
    )


def commit_trailer(patch: PromotedPatch) -> str:
    return f"Harvest-Harness: {patch.harness}"


def _render_body(
    evidence: PullRequestEvidence, placement: BranchPlacement, max_looks: int, limits: _SizeLimits
) -> str:
    redactor = Redactor(evidence.held_out)

    def escape(value: object) -> str:
        """Escape every value that the template prints, so that it cannot forget to."""
        text = redactor.one_line(str(value), limits.characters)
        return str(value) if isinstance(value, _Trusted) else escape_markdown(text)

    environment = Environment(
        loader=PackageLoader(__name__, "."),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(trusted=_Trusted, interval=_format_interval, points=points, counted=counted)
    environment.filters.update(duration=duration, percent=percent)
    return environment.get_template("body.md.jinja").render(
        evidence=evidence,
        placement=placement,
        max_looks=max_looks,
        limits=limits,
        marker=_Trusted(hidden_marker(evidence)),
    )


class _Trusted(str):
    """Text that no task or model wrote, and that needs no escaping."""


def _format_interval(estimate: Estimate) -> str:
    return f"{points(estimate.low)} to {points(estimate.high)}"
