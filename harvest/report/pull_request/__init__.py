"""The text of a pull request: its title, its body and its commit messages."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from harvest.formatting import counted, duration, percent, points
from harvest.gates.wording import explain_decision
from harvest.report.pull_request.advice import Advice, name_patches
from harvest.report.pull_request.escaping import code_span, escape_commit_text, escape_markdown, redacted_line
from harvest.report.pull_request.evidence import PromotedPatch, PullRequestEvidence
from harvest.report.pull_request.placement import BranchPlacement
from ledger.history import Attempt

MAX_BODY_CHARS = 65_536
MAX_ACTION_CHARS = 240
HARNESS_TRAILER = "Harvest-Harness"
_SIZE_LIMITS = ((1500, 20, 500, 30), (600, 6, 100, 30), (240, 3, 20, 20), (120, 1, 5, 10), (60, 1, 2, 3))
"""The most characters in a value, entries in a list under a patch, falls under a patch, and patches."""
_MARKER = re.compile(r"<!-- harvest format=1 selected=(\w+)(?: patches=([\w,]*))? -->")


def hidden_marker(evidence: PullRequestEvidence, patches: Sequence[PromotedPatch]) -> str:
    """Return the comment by which a later run knows which patches were merged or turned down."""
    named = ",".join(patch.harness[:12] for patch in patches)
    return f"<!-- harvest format=1 selected={evidence.history.incumbent} patches={named} -->"


def read_marker(body: str) -> tuple[str, list[str] | None] | None:
    """Return a request's selected harness, and how its patches' harnesses begin. Older ones lack those."""
    if (found := _MARKER.search(body)) is None:
        return None
    return found[1], None if found[2] is None else re.findall(r"\w{12}", found[2])


def format_body(evidence: PullRequestEvidence, placement: BranchPlacement, advice: Advice) -> str:
    """Return the body with as much detail as fits. Bytes are counted, which is safe however GitHub counts."""
    values = {
        "evidence": evidence,
        "placement": placement,
        "advice": advice,
        "marker": _Trusted(hidden_marker(evidence, placement.patches)),
        "modes": _mode_rows(evidence, placement),
        "corrections": sum(each.kind != "turn_down" for each in evidence.corrections.standing),
    }
    bodies = (
        _body_template(evidence.held_out, chars).render(
            values, max_items=items, max_falls=falls, max_rows=rows
        )
        for chars, items, falls, rows in _SIZE_LIMITS
    )
    return next(body for body in bodies if len(body.encode()) <= MAX_BODY_CHARS)


def format_title(evidence: PullRequestEvidence, patches: Sequence[PromotedPatch]) -> str:
    first = escape_commit_text(patches[0].attempt.plan.title, evidence.held_out, 120)
    return f"Harness: {first}" + (f" (and {len(patches) - 1} more)" if len(patches) > 1 else "")


def format_commit_message(evidence: PullRequestEvidence, patch: PromotedPatch) -> str:
    plan = patch.attempt.plan
    subject = escape_commit_text(plan.title, evidence.held_out, 100) or "Patch the harness"
    texts = [f"Why: {plan.mechanism}", f"Change: {plan.change}", *(f"Risk: {risk}" for risk in plan.risks)]
    texts.append(explain_decision(patch.attempt) + (" A model judged the runs." if evidence.judged else ""))
    paragraphs = [textwrap.fill(escape_commit_text(text, evidence.held_out, 2000), 72) for text in texts]
    trailers = f"Harvest-Attempt: {plan.attempt}\n{HARNESS_TRAILER}: {patch.harness}\n"
    return "\n\n".join([subject, *paragraphs, trailers])


def _explain_promotion(attempt: Attempt) -> str:
    """Say why a patch was kept. Its predictions are left out, as the body gives them in full."""
    return explain_decision(replace(attempt, gates=())).replace("Promoted: it", "It", 1)


def _mode_rows(
    evidence: PullRequestEvidence, placement: BranchPlacement
) -> list[tuple[str, object, int, float]]:
    """List each failure mode's label, its tasks on the base and on the branch, and its cost there."""
    before, after = evidence.modes.get(placement.before), evidence.modes.get(placement.after)
    if not after:
        return []
    rows: list[tuple[str, object, int, float]] = []
    for name, mode in {**(before or {}), **after}.items():
        old, new = (before or {}).get(name), after.get(name)
        tasks_before = "not diagnosed" if before is None else old.tasks if old else 0
        label = mode.label if name else "Other failures, in which no pattern was found"
        if (old and old.tasks) or (new and new.tasks):
            rows.append((label, tasks_before, new.tasks if new else 0, new.points if new else 0.0))
    return sorted(rows, key=lambda row: (-row[3], row[0]))


def _body_template(held_out: re.Pattern[str], max_chars: int) -> Template:
    @cache
    def escape_text(text: str) -> str:
        return escape_markdown(redacted_line(text, held_out, max_chars))

    @cache
    def as_code(text: str) -> str:
        return code_span(redacted_line(text, held_out, min(max_chars, MAX_ACTION_CHARS)))

    def escape(value: object) -> str:
        """Escape every value that the template prints, so that it cannot forget to."""
        return str(value) if isinstance(value, _Trusted) else escape_text(str(value))

    def in_cell(markdown: str) -> str:
        return _Trusted(markdown.replace("|", r"\|"))

    environment = Environment(
        loader=PackageLoader(__name__, "."),
        undefined=StrictUndefined,
        finalize=escape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        points=points,
        counted=counted,
        duration=duration,
        percent=percent,
        name_patches=name_patches,
        explain_decision=explain_decision,
        explain_promotion=_explain_promotion,
        trusted=_Trusted,
        interval=lambda estimate: f"{points(estimate.low)} to {points(estimate.high)}",
        amount=lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.4f}".rstrip("0").rstrip("."),
        passed=lambda scores: f"{round(sum(scores), 2):g} of {len(scores)}",
        cell=lambda text: in_cell(escape(text)),
        code_cell=lambda text: in_cell(as_code(text)),
    )
    return environment.get_template("body.md.jinja")


class _Trusted(str):
    """Text that no task or model wrote, and that needs no escaping."""
