"""The page's section on failure modes: each one's size by round, and findings that show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harvest.report.gallery import Gallery, Screenshot
from harvest.report.runs import SearchRuns
from ledger.records import Finding, Mode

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
class ModeSize:
    """A mode's number of tasks in one round."""

    round: int
    tasks: int | None
    """None in the rounds before the mode was recognised."""
    share: float
    """Of the largest size that any mode had, so that bars compare across modes."""


@dataclass(frozen=True)
class ModeView:
    """What the page shows of one failure mode."""

    mode: Mode
    """The mode in the round in which it had most tasks, which is where the examples come from."""
    sizes: tuple[ModeSize, ...]
    first: int
    last: int
    examples: tuple[ModeExample, ...]
    members: tuple[Finding, ...]
    """One for each of its tasks."""


def describe_modes(
    modes: Sequence[Mode], findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery
) -> list[ModeView]:
    """Describe the largest modes, given every round's records of them."""
    by_id: dict[str, list[Mode]] = defaultdict(list)
    for mode in modes:
        by_id[mode.id].append(mode)
    peaks = sorted(
        (max(records, key=_task_count) for records in by_id.values()), key=_task_count, reverse=True
    )
    rounds = range(1, max((mode.round for mode in modes), default=0) + 1)
    largest = max([1, *map(_task_count, peaks)])
    verified = {finding.id: finding for finding in findings if finding.dropped is None}
    shown = []
    for peak in peaks[:MAX_MODES]:
        records = by_id[peak.id]
        tasks = {mode.round: _task_count(mode) for mode in records}
        members = [verified[name] for name in peak.findings if name in verified]
        by_task = {finding.task_id: finding for finding in members if runs.get(finding.rollout)}
        shown.append(
            ModeView(
                mode=peak,
                sizes=tuple(ModeSize(n, tasks.get(n), tasks.get(n, 0) / largest) for n in rounds),
                first=_task_count(records[0]),
                last=_task_count(records[-1]),
                examples=_pick_examples(members, runs, gallery),
                members=tuple(by_task.values()),
            )
        )
    return shown


def _task_count(mode: Mode) -> int:
    return len(mode.tasks)


def _pick_examples(
    findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery
) -> tuple[ModeExample, ...]:
    """Pick one finding for each of a few tasks, from different domains where possible."""
    firsts = {finding.domain: finding.id for finding in reversed(findings)}
    examples: dict[str, ModeExample] = {}
    for finding in sorted(findings, key=lambda finding: firsts[finding.domain] != finding.id):
        rollout = runs.get(finding.rollout)
        if rollout is None or finding.task_id in examples:
            continue
        facts = runs.facts(rollout)
        before = after = Screenshot(None, "Frame missing" if finding.step else "No step was taken")
        if facts and 1 <= finding.step <= len(facts.steps):
            step = facts.steps[finding.step - 1]
            before, after = gallery.screenshot(step, "before"), gallery.screenshot(step, "after")
        examples[finding.task_id] = ModeExample(
            finding, facts.run.instruction if facts else None, before, after
        )
        if len(examples) == MAX_EXAMPLES:
            break
    return tuple(examples.values())
