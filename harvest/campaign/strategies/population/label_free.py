"""Label-free search, in which the Engineer sees trajectories and no scores."""

import math
from dataclasses import replace

from gaft import SignalKind, analyse_task
from harvest.campaign.evidence import without_score
from harvest.roles.analyst import BETTER_BEHAVIOUR
from harvest.roles.clusterer import MIN_TASKS
from harvest.roles.view import Brief, SearchView
from ledger.history import Attempt
from ledger.records import Decision, Mode


def hide_scores(brief: Brief) -> Brief:
    """Remove every score from a brief: of runs, of splits and of earlier attempts."""
    tasks = tuple(
        replace(task, facts=analyse_task([without_score(run) for run in task.facts.runs]), labels={})
        for task in brief.view.tasks
    )
    # Not None, as Engineers written for the first release format these as numbers.
    view = replace(brief.view, tasks=tasks, search_score=math.nan, validation_score=math.nan)
    return replace(brief, view=view, attempts=tuple(map(_hide_result, brief.attempts)), scores_hidden=True)


def _hide_result(attempt: Attempt) -> Attempt:
    """Hide how an attempt that was run scored. Even its promotion would tell."""
    if not attempt.was_run:
        return attempt
    hidden = Decision(
        attempt=attempt.plan.attempt, decision="reject", reason="Its result is hidden.", charged=True
    )
    return replace(attempt, decision=hidden, gates=tuple(g for g in attempt.gates if g.gate in ("L0", "L1")))


def signal_modes(view: SearchView, campaign: int, round: int) -> list[Mode]:
    """Make a mode of each signal that several tasks show. With no scores, no failure can be diagnosed."""

    def showing(signal: SignalKind) -> tuple[str, ...]:
        return tuple(task.card.id for task in view.tasks if any(run.count(signal) for run in task.facts.runs))

    modes = [
        Mode(
            id=f"unscored/{signal}",
            category="unknown",
            label=signal.label,
            mechanism=f"The agent {signal.description}.",
            membership_test=f"A run shows the {signal} signal.",
            behavioural_target=instead,
            signal=signal,
            findings=(),
            campaign=campaign,
            round=round,
            tasks=tasks,
        )
        for signal, instead in BETTER_BEHAVIOUR.items()
        if len(tasks := showing(signal)) >= MIN_TASKS
    ]
    return sorted(modes, key=lambda mode: -len(mode.tasks))
