"""Which gate judges a candidate, how many runs a round begins with, and when a search stops."""

from collections.abc import Sequence

from harvest.config import SearchSettings
from harvest.gates.paper import paper_gate
from harvest.gates.trial import Trial, TrialResult

SCREENED_PER_ATTEMPT = 4
MAX_PAST_INCUMBENTS = 4
"""How many harnesses that have led, the incumbent among them, tell the staged gate which tasks are noisy."""


def run_gate(trial: Trial, settings: SearchSettings) -> TrialResult:
    if settings.gate == "paper":
        return paper_gate(trial)
    from harvest.gates.staged import staged_gate

    return staged_gate(trial, settings.risk)


def validation_repeats(settings: SearchSettings) -> int:
    """Only the paper's gate compares a candidate with the round's own runs of the validation tasks."""
    return settings.repeats if (settings.strategy, settings.gate) == ("rounds", "paper") else 1


def is_settled(before: Sequence[float], after: Sequence[float], settings: SearchSettings) -> bool:
    """Whether a winner's runs of a task need no topping up: it and its forerunner always passed.

    A failure is always run K times, as the roles learn from how its runs differ.
    """
    thrifty = (settings.strategy, settings.gate) == ("rounds", "staged")
    return thrifty and bool(before) and bool(after) and min(*before, *after) == 1


def stop_reason(promotions: int, rejected_at: Sequence[str | None], settings: SearchSettings) -> str | None:
    """`rejected_at` holds the stage of each rejection in this round that cost rollouts."""
    if promotions >= settings.rounds:
        return "round_cap"
    screened = rejected_at.count("predicted")
    spent = len(rejected_at) - screened + screened // SCREENED_PER_ATTEMPT
    return "patience" if spent >= settings.attempts else None
