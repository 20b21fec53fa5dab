"""The top of a campaign's page: what it gained, where it stands, and what it cost."""

from dataclasses import dataclass
from typing import NamedTuple

from harvest.formatting import counted, duration, format_dollars, points
from harvest.records import explain_stop
from harvest.report.charts import RowChart, score_row
from ledger.breakages import read_set_aside
from ledger.calls import RoleCost, WallTime, read_costs, read_seconds, total_dollars
from ledger.history import History
from ledger.reader import LedgerReader
from ledger.records import Fault
from ledger.replays import count_crashed, count_live, read_savings


class Figure(NamedTuple):
    name: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Headline:
    """The figures are those of `harvest status`."""

    standing: str
    """Why the search stopped, or how far it has come."""
    chart: RowChart | None
    figures: tuple[Figure, ...]
    costs: tuple[RoleCost, ...]
    troubles: tuple[str, ...]


def describe_headline(reader: LedgerReader, history: History) -> Headline:
    campaign = history.campaign.id
    costs, saved = read_costs(reader, campaign), read_savings(reader, campaign)
    dollars = total_dollars(costs)
    tokens_in, tokens_out = sum(c.input_tokens for c in costs), sum(c.output_tokens for c in costs)
    savings = f"{format_dollars(saved.dollars)} saved by replay" if saved.dollars else ""
    attempts = counted(len(history.attempts), "attempt")
    figures = (
        Figure("Patches used", str(len(history.ancestry())), f"of {attempts}"),
        Figure("Cost", "Unknown", "a model has no price")
        if dollars is None
        else Figure("Cost", format_dollars(dollars), savings),
        Figure("Time", duration(read_seconds(reader, campaign))),
        Figure("Model calls", f"{sum(cost.calls for cost in costs):,}"),
        Figure("Tokens", _short(tokens_in + tokens_out), f"{_short(tokens_in)} in, {_short(tokens_out)} out"),
        Figure(
            "Live episodes",
            f"{count_live(reader, campaign):,}",
            f"{saved.rollouts:,} saved by replay" if saved.rollouts else "",
        ),
    )
    troubles = {
        "Runs in which the harness crashed or hung, which score 0": count_crashed(reader, campaign),
        "Tries that failed through the set-up, which have no score": reader.count(Fault, campaign=campaign),
        "Runs set aside, as the set-up was broken": len(read_set_aside(reader, campaign=campaign)),
    }
    return Headline(
        _describe_standing(history, reader.last(WallTime, campaign=campaign)),
        _chart(history),
        figures,
        costs,
        tuple(f"{words}: {count:,}." for words, count in troubles.items() if count),
    )


def _describe_standing(history: History, last_command: WallTime | None) -> str:
    if history.stop:
        return f"The search stopped, as {explain_stop(history.stop.reason)}."
    if attempt := history.undecided:
        doing = "testing" if attempt.patch else "writing"
        place = f"It was last {doing} the patch of attempt {attempt.plan.attempt}, “{attempt.plan.title}”."
    elif history.rounds:
        decided = counted(len(history.attempts), "attempt")
        place = f"It has scored {counted(len(history.rounds), 'round')} and decided {decided}."
    else:
        place = "It has not finished scoring and diagnosing the seed harness."
    if last_command and (cap := last_command.cap):
        place += f" It is paused at its cap on {cap}: to go on, raise [budget] {cap} and run again."
    return place


def _chart(history: History) -> RowChart | None:
    """Set the seed beside the best harness: on the sealed test, or else on the validation tasks."""
    if result := history.result:
        interval = f"95% interval {points(result.low)} to {points(result.high)}"
        return RowChart.of_scores(
            "Score on the sealed test",
            f"Gain {points(result.gain)} points ({interval}), on {counted(result.tasks, 'task')}.",
            [
                score_row("Seed harness", result.seed, "seed"),
                score_row("With patches", result.selected, "selected"),
            ],
        )
    if not history.rounds:
        return None
    # Scores of different epochs do not compare.
    scores = {r.harness: r.validation for r in history.rounds if r.epoch == history.rounds[-1].epoch}
    sides = {history.incumbent: ("Best so far", "search"), history.campaign.seed: ("Seed harness", "seed")}
    rows = [score_row(name, scores[h], kind) for h, (name, kind) in reversed(sides.items()) if h in scores]
    subtitle = "These tasks help to choose the patches, so they flatter them."
    return RowChart.of_scores("Score on the validation tasks", subtitle, rows) if rows else None


def _short(count: int) -> str:
    """Format a count in a few characters, as in 12,345 or 1.23M."""
    if count < 1_000_000:
        return f"{count:,}"
    return f"{count / 1e6:.3g}M" if count < 999_500_000 else f"{count / 1e9:.3g}B"
