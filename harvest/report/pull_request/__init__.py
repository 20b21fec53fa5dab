"""The text of a pull request: its title, its body and its commit messages."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from harvest.formatting import counted, duration, percent, points
from harvest.report.pull_request.escaping import escape_commit_text, escape_markdown, redacted_line
from harvest.report.pull_request.evidence import PromotedPatch, PullRequestEvidence
from ledger.records import CheckResult

MAX_BODY_CHARS = 65_536
_SIZE_LIMITS = ((400, 2, 30), (160, 2, 20), (120, 1, 10), (60, 1, 3))
"""The most characters in a value, entries in a list under a patch, and patches, rejections or regressions."""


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


def hidden_marker(evidence: PullRequestEvidence) -> str:
    """Return the comment by which a later run knows that these patches were merged or turned down."""
    return f"<!-- harvest format=1 selected={evidence.history.incumbent} -->"


def format_body(evidence: PullRequestEvidence, placement: BranchPlacement, max_looks: int) -> str:
    """Return the body with as much detail as fits. Bytes are counted, which is safe however GitHub counts."""
    marker = _Trusted(hidden_marker(evidence))
    values = {"evidence": evidence, "placement": placement, "max_looks": max_looks, "marker": marker}
    bodies = (
        _body_template(evidence.held_out, max_chars).render(values, max_items=max_items, max_rows=max_rows)
        for max_chars, max_items, max_rows in _SIZE_LIMITS
    )
    return next(body for body in bodies if len(body.encode()) <= MAX_BODY_CHARS)


def format_title(evidence: PullRequestEvidence, patches: Sequence[PromotedPatch]) -> str:
    first = escape_commit_text(patches[0].attempt.plan.title, evidence.held_out, 80)
    return f"Harness: {first}" + (f" (and {len(patches) - 1} more)" if len(patches) > 1 else "")


def format_commit_message(evidence: PullRequestEvidence, patch: PromotedPatch) -> str:
    plan, decision = patch.attempt.plan, patch.attempt.decision
    subject = escape_commit_text(plan.title, evidence.held_out, 100) or "Patch the harness"
    texts = [f"Why: {plan.mechanism}", f"Change: {plan.change}"]
    if decision:
        texts.append(f"Gate{' (judged)' if evidence.judged else ''}: {decision.reason}")
    paragraphs = [textwrap.fill(escape_commit_text(text, evidence.held_out, 2000), 72) for text in texts]
    return "\n\n".join([subject, *paragraphs, f"Harvest-Attempt: {plan.attempt}\n{commit_trailer(patch)}\n"])


def commit_trailer(patch: PromotedPatch) -> str:
    return f"Harvest-Harness: {patch.harness}"


def _body_template(held_out: re.Pattern[str], max_chars: int) -> Template:
    def escape(value: object) -> str:
        """Escape every value that the template prints, so that it cannot forget to."""
        text = redacted_line(str(value), held_out, max_chars)
        return str(value) if isinstance(value, _Trusted) else escape_markdown(text)

    environment = Environment(
        loader=PackageLoader(__name__, "."),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(points=points, counted=counted, duration=duration, percent=percent)
    environment.filters.update(trusted=_Trusted, interval=lambda e: f"{points(e.low)} to {points(e.high)}")
    return environment.get_template("body.md.jinja")


class _Trusted(str):
    """Text that no task or model wrote, and that needs no escaping."""
