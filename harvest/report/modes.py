"""Failure modes: how each one's size moved, and findings that show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harvest.report.gallery import Gallery, Shot
from harvest.report.runs import SearchRuns
from ledger.records import Finding, Mode

MAX_MODES = 20
MAX_EXAMPLES = 3


@dataclass(frozen=True)
class ModeExample:
    finding: Finding
    instruction: str | None
    before: Shot
    after: Shot


@dataclass(frozen=True)
class ModeSize:
    round: int
    tasks: int | None
    """None in the rounds before the mode was recognised."""
    share: float
    """Of the largest size that any mode had, so that bars compare across modes."""


@dataclass(frozen=True)
class ModeView:
    mode: Mode
    """As it was in the round in which it had most tasks, which is where the examples come from."""
    sizes: tuple[ModeSize, ...]
    first: int
    last: int
    examples: tuple[ModeExample, ...]
    members: tuple[Finding, ...]
    """One for each of its tasks."""


@dataclass(frozen=True)
class ModesView:
    shown: tuple[ModeView, ...]
    left_out: int


def describe_modes(
    modes: Sequence[Mode], findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery
) -> ModesView:
    lives: dict[str, list[Mode]] = defaultdict(list)
    for mode in modes:
        lives[mode.id].append(mode)
    peaks = sorted((max(life, key=_size) for life in lives.values()), key=_size, reverse=True)
    rounds = range(1, max((mode.round for mode in modes), default=0) + 1)
    largest = max([1, *map(_size, peaks)])
    verified = {finding.id: finding for finding in findings if finding.dropped is None}
    shown = []
    for peak in peaks[:MAX_MODES]:
        life = lives[peak.id]
        tasks = {mode.round: _size(mode) for mode in life}
        members = [verified[name] for name in peak.findings if name in verified]
        by_task = {finding.task_id: finding for finding in members if runs.get(finding.rollout)}
        shown.append(
            ModeView(
                mode=peak,
                sizes=tuple(ModeSize(n, tasks.get(n), tasks.get(n, 0) / largest) for n in rounds),
                first=_size(life[0]),
                last=_size(life[-1]),
                examples=_examples(members, runs, gallery),
                members=tuple(by_task.values()),
            )
        )
    return ModesView(tuple(shown), len(peaks) - len(shown))


def _size(mode: Mode) -> int:
    return len(mode.tasks)


def _examples(findings: Sequence[Finding], runs: SearchRuns, gallery: Gallery) -> tuple[ModeExample, ...]:
    """One finding a task, and different domains first, since neighbours mostly look alike."""
    firsts = {finding.domain: finding.id for finding in reversed(findings)}
    examples: dict[str, ModeExample] = {}
    for finding in sorted(findings, key=lambda finding: firsts[finding.domain] != finding.id):
        rollout = runs.get(finding.rollout)
        if rollout is None or finding.task_id in examples:
            continue
        facts = runs.facts(rollout)
        before = after = Shot(None, "Frame missing" if finding.step else "No step was taken")
        if facts and 1 <= finding.step <= len(facts.steps):
            step = facts.steps[finding.step - 1]
            before, after = gallery.shot(step, "before"), gallery.shot(step, "after")
        examples[finding.task_id] = ModeExample(
            finding, facts.run.instruction if facts else None, before, after
        )
        if len(examples) == MAX_EXAMPLES:
            break
    return tuple(examples.values())
