"""A page's section on failures: what each mode costs, findings that show it, and what is in no mode."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harvest.report.charts import Row, RowChart
from ledger.branches import Intervention
from ledger.overview import FailedRun, ModeCost, read_failed_runs, read_mode_costs
from ledger.reader import LedgerReader
from ledger.records import Finding, Mode
from ledger.rescues import by_finding

MAX_MODES = 20
MAX_EXAMPLES = 3


@dataclass(frozen=True)
class ModeView:
    """What the page shows of one failure mode, or of the failures that are in none."""

    cost: ModeCost
    """In the round that the section is about."""
    by_round: Mapping[int, ModeCost]
    mode: Mode | None = None
    """As it was in that round, or else when it was last seen. Its findings come from there."""
    findings: Sequence[Finding] = ()
    members: Sequence[Finding] = ()
    """One finding for each of its tasks, those that make the best examples first."""
    tests: Sequence[Intervention] = ()

    @property
    def examples(self) -> Sequence[Finding]:
        return self.members[:MAX_EXAMPLES]


@dataclass(frozen=True)
class Explained:
    """How many of a round's failed runs the findings explain."""

    failed: int
    causes: int
    verified_causes: int
    unexplained: int
    alone: int
    """Those with a cause or a symptom that are in no mode."""


@dataclass(frozen=True)
class RankedModes:
    """The modes by what they cost in the round `now`, with the failures in none among them."""

    now: int
    views: Sequence[ModeView]
    left_out: int
    in_no_mode: Sequence[FailedRun]
    """One run of each task."""
    explained: Mapping[int, Explained]

    @property
    def max_points(self) -> float:
        return max(cost.points for view in self.views for cost in view.by_round.values()) or 1

    def chart(self, subtitle: str, series: str) -> RowChart:
        """Chart the costs. `series` names what a round is, for the figures of the others."""

        def row(view: ModeView) -> Row:
            figures = [f"{cost.points:.1f}" for cost in view.by_round.values()]
            note = f"By {series}: {', '.join(figures)}" if figures[1:] else ""
            kind = "search" if view.mode else "unknown"
            return Row(view.cost.label, view.cost.points, f"{view.cost.points:.1f}", kind, note=note)

        return RowChart.fitted("Points lost to each failure mode", subtitle, list(map(row, self.views)))


def rank_modes(
    reader: LedgerReader, campaign: int, modes: Sequence[Mode], rounds: Sequence[int], now: int
) -> RankedModes:
    """Rank the modes, given every round's records of them. In a diagnosis each arm counts as a round."""
    costs: dict[str | None, dict[int, ModeCost]] = defaultdict(dict)
    for cost in read_mode_costs(reader, campaign):
        costs[cost.mode][cost.round] = cost
    latest = {mode.id: mode for mode in sorted(modes, key=lambda m: (m.round == now, m.round)) if mode.tasks}

    def cost_of(name: str | None, number: int) -> ModeCost:
        label = latest[name].label if name else "Unexplained (in no mode)"
        return costs[name].get(number) or ModeCost(number, name, label, 0, 0, 0)

    def rank(name: str | None) -> tuple[float, float]:
        return cost_of(name, now).points, max((cost.points for cost in costs[name].values()), default=0)

    shown = sorted(latest, key=rank, reverse=True)[:MAX_MODES]
    wanted = [name for mode in shown for name in latest[mode].findings]
    findings = {finding.id: finding for finding in reader.read(Finding, campaign=campaign, id=wanted)}
    tests = by_finding(reader.read(Intervention, campaign=campaign, finding=wanted))

    def describe(name: str | None) -> ModeView:
        mode, by_round = latest[name] if name else None, {number: cost_of(name, number) for number in rounds}
        own = [findings[each] for each in mode.findings if each in findings] if mode else []
        tested = [tests[finding.id] for finding in own if finding.id in tests]
        return ModeView(by_round[now], by_round, mode, own, _one_for_each_task(own, tests), tested)

    failed = read_failed_runs(reader, campaign)
    return RankedModes(
        now,
        [describe(name) for name in sorted([*shown, None], key=rank, reverse=True)],
        len(latest) - len(shown),
        list({run.task_id: run for run in failed if run.round == now and not run.in_a_mode}.values()),
        {number: _count_explained([run for run in failed if run.round == number]) for number in rounds},
    )


def _one_for_each_task(findings: Sequence[Finding], tests: Mapping[str, Intervention]) -> list[Finding]:
    """Pick one finding for each task: tested ones first, and then one from each domain."""
    firsts = {finding.domain: finding.id for finding in reversed(findings)}
    picked: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda f: (f.id not in tests, firsts[f.domain] != f.id)):
        picked.setdefault(finding.task_id, finding)
    return list(picked.values())


def _count_explained(runs: Sequence[FailedRun]) -> Explained:
    causes, verified = sum(run.cause for run in runs), sum(run.verified_cause for run in runs)
    alone = sum(run.explained and not run.in_a_mode for run in runs)
    return Explained(len(runs), causes, verified, sum(not run.explained for run in runs), alone)


def explains_failure(finding: Finding) -> bool:
    return finding.dropped is None and finding.explains != "unknown"
