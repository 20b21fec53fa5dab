"""The page's sections on failures: the modes, with findings that show them, and what no finding explains."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harvest.report.gallery import Gallery, Screenshot
from harvest.report.runs import SearchRuns
from ledger.branches import Intervention
from ledger.records import Analysis, Finding, Mode, Round
from ledger.rescues import rank_by_rescues

MAX_MODES = 20
MAX_EXAMPLES = 3


@dataclass(frozen=True)
class ModeExample:
    """One finding, with the screens before and after its decisive step."""

    finding: Finding
    instruction: str | None
    before: Screenshot
    after: Screenshot


@dataclass(frozen=True)
class ModeView:
    """What the page shows of one failure mode."""

    mode: Mode
    """The mode in the round in which it had most tasks, which is where the examples come from."""
    sizes: dict[int, int]
    """Its number of tasks in each round since it was recognised."""
    examples: list[ModeExample]
    members: list[Finding]
    """One for each of its tasks."""
    tests: dict[str, Intervention]
    """Of the findings of that round that were tested by intervention."""
    causes: int
    """How many of that round's findings name a cause."""


def describe_modes(
    modes: Sequence[Mode],
    findings: Sequence[Finding],
    runs: SearchRuns,
    gallery: Gallery,
    tests: Mapping[str, Intervention],
) -> Iterator[ModeView]:
    """Describe the modes that are largest or rescue most, in that order, given every round's records."""
    by_id = defaultdict(list)
    for mode in modes:
        by_id[mode.id].append(mode)
    peaks = [max(records, key=lambda mode: len(mode.tasks)) for records in by_id.values()]
    verified = {finding.id: finding for finding in findings if finding.dropped is None}
    for peak in rank_by_rescues(sorted(peaks, key=lambda mode: -len(mode.tasks)), tests)[:MAX_MODES]:
        sizes = {mode.round: len(mode.tasks) for mode in by_id[peak.id]}
        members = [verified[name] for name in peak.findings if name in verified]
        by_task = {finding.task_id: finding for finding in members if runs.get(finding.rollout)}
        own = {name: tests[name] for name in peak.findings if name in tests}
        examples = _pick_examples(members, runs, gallery, own)
        yield ModeView(
            peak, sizes, examples, list(by_task.values()), own, sum(f.explains == "cause" for f in members)
        )


def _pick_examples(
    findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery, tests: Mapping[str, Intervention]
) -> list[ModeExample]:
    """Pick one finding for each of a few tasks: tested ones first, and then from different domains."""
    firsts = {finding.domain: finding.id for finding in reversed(findings)}
    examples: dict[str, ModeExample] = {}
    for finding in sorted(findings, key=lambda f: (f.id not in tests, firsts[f.domain] != f.id)):
        rollout = runs.get(finding.rollout)
        if rollout is None or finding.task_id in examples or len(examples) == MAX_EXAMPLES:
            continue
        facts = runs.facts(rollout)
        shots: list[Screenshot] = ["Frame missing" if finding.step else "No step was taken"] * 2
        if facts and 1 <= finding.step <= len(facts.steps):
            shots = [gallery.screenshot(rollout.id, finding.step, side) for side in ("before", "after")]
        examples[finding.task_id] = ModeExample(finding, facts.run.instruction if facts else None, *shots)
    return list(examples.values())


def count_unexplained(
    round: Round, analyses: Sequence[Analysis], findings: Sequence[Finding], runs: SearchRuns
) -> dict[str, int]:
    """Count a round's failed runs, those with a cause or with no explanation, and dropped findings."""
    found = [finding for finding in findings if finding.round == round.number]
    tasks = [analysis.task_id for analysis in analyses if analysis.round == round.number]
    failed = {run.id for task in tasks for run in runs.seen_by_analyst(round, task) if run.score < 1}
    unexplained = failed - {finding.rollout for finding in found if explains_failure(finding)}
    dropped = sum(finding.dropped is not None for finding in found)
    causes = [
        each
        for each in found
        if each.rollout in failed and explains_failure(each) and each.explains == "cause"
    ]
    return {
        "round": round.number,
        "failed": len(failed),
        "causes": len({finding.rollout for finding in causes}),
        "verified_causes": len({finding.rollout for finding in causes if finding.is_verified}),
        "unexplained": len(unexplained),
        "dropped": dropped,
    }


def explains_failure(finding: Finding) -> bool:
    return finding.dropped is None and finding.explains != "unknown"
