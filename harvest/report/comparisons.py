"""The page's section on what `harvest compare` found."""

from dataclasses import dataclass

from harvest.formatting import counted, percent, points
from harvest.report.charts import Row, RowChart
from ledger.comparisons import ArmComparison, ArmResult, Difference
from ledger.reader import LedgerReader

_TASKS = {"sealed": "sealed task", "validation": "validation task", "suite": "task"}


@dataclass(frozen=True)
class ComparisonView:
    record: ArmComparison
    title: str
    names: dict[int, str]
    """For each arm, what sets it apart from the others."""
    shared: str
    """What all the arms have in common."""
    chart: RowChart
    differences: list[tuple[Difference, str]]


def describe_comparisons(reader: LedgerReader, campaign: int) -> list[ComparisonView]:
    """Describe a campaign's comparisons, the newest first. One that was repeated is shown once."""
    found: dict[object, ArmComparison] = {}
    for each in reversed(reader.read(ArmComparison, campaign=campaign)):
        arms = tuple((row.backbone, row.version, row.max_steps, row.score) for row in each.rows)
        found.setdefault((each.source, each.tasks, each.repeats, arms), each)
    return [_describe(each) for each in found.values()]


def _describe(record: ArmComparison) -> ComparisonView:
    factors = [_factors(row) for row in record.rows]
    varied = [name for name in factors[0] if len({each[name] for each in factors}) > 1] or ["harnesses"]
    names = {
        row.arm: ", ".join(each[name] for name in varied)
        for row, each in zip(record.rows, factors, strict=True)
    }
    tasks = counted(record.tasks, _TASKS[record.source or "sealed"])
    rows = [
        Row(
            names[row.arm],
            100 * row.score,
            percent(row.score),
            "search",
            (100 * row.interval[0], 100 * row.interval[1]),
        )
        for row in record.rows
    ]
    subtitle = f"{tasks} from {counted(record.domains, 'domain')}, {counted(record.repeats, 'run')} of each."
    return ComparisonView(
        record,
        f"{' and '.join(varied).capitalize()} compared on {tasks}",
        names,
        ", ".join(words for name, words in factors[0].items() if name not in varied),
        RowChart.of_scores(
            f"{'Judged score' if record.judged else 'Score'} with 95% interval", subtitle, rows
        ),
        [(each, _describe_difference(each, names)) for each in record.differences],
    )


def _factors(row: ArmResult) -> dict[str, str]:
    return {
        "models": row.backbone,
        "harnesses": f"{row.harness} harness",
        "step limits": f"up to {counted(row.max_steps, 'step')}",
    }


def _describe_difference(difference: Difference, names: dict[int, str]) -> str:
    low, high = map(points, difference.interval)
    p = "p < 0.001" if difference.p < 0.001 else f"p = {difference.p:.2g}"
    verdict = "More than noise" if difference.established else "It may be noise"
    return f"{names[difference.arm]} against {names[difference.against]}. {verdict}: {low} to {high}, {p}."
