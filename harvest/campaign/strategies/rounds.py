"""The paper's search: patch the incumbent until the gates promote a candidate, then start a new round."""

from harvest.campaign.steps import SearchSteps
from harvest.campaign.strategies import MAX_INVALID_PATCHES, Workload
from harvest.config import SearchSettings
from harvest.gates.policy import stop_reason, validation_repeats
from harvest.progress import note
from ledger.history import History


class RoundsStrategy:
    """Hill climbing: one incumbent, which only a candidate that passes the gates replaces."""

    gated = True

    def __init__(self, settings: SearchSettings) -> None:
        self._settings = settings

    def step(self, steps: SearchSteps) -> str | None:
        history = steps.history()
        if (undecided := history.undecided) and (patch := undecided.sound_patch):
            # Most resumes land here, and need no brief, which takes reading every frame.
            note(f"  Attempt {undecided.plan.attempt}, resumed: {undecided.plan.title}")
            steps.gate(undecided.plan, patch)
            return None
        if not undecided and (reason := self._stop_reason(history)):
            steps.score_last_round(history.incumbent, history.round)
            return reason
        brief = steps.diagnose(history.incumbent, history.round)
        if (plan := steps.plan(brief)) is None:
            return "no_ideas"
        if patch := steps.patch(brief, plan):
            self._announce_duration(steps, history)
            steps.gate(plan, patch)
        return None

    def best(self, history: History) -> str:
        return history.incumbent

    def estimate(self, search_tasks: int, validation_tasks: int, history: History | None) -> Workload:
        settings = self._settings
        used = (
            len(history.promotions) * settings.attempts + history.rejections(charged=True) if history else 0
        )
        return Workload(
            baseline_rollouts=search_tasks * settings.repeats
            + validation_tasks * validation_repeats(settings),
            attempt_rollouts=(search_tasks + validation_tasks) * settings.repeats,
            attempts=max(0, settings.rounds * settings.attempts - used),
            diagnoses=max(0, settings.rounds - (len(history.rounds) if history else 0)),
        )

    def _stop_reason(self, history: History) -> str | None:
        rejected_at = [decision.stage for decision in history.rejected(charged=True)]
        if reason := stop_reason(len(history.promotions), rejected_at, self._settings):
            return reason
        return "no_valid_patch" if history.rejections(charged=False) >= MAX_INVALID_PATCHES else None

    def _announce_duration(self, steps: SearchSteps, history: History) -> None:
        work = self.estimate(len(steps.tasks.search), len(steps.tasks.validation), history)
        if (each := steps.time_for(work.attempt_rollouts)) and self._settings.gate == "paper":
            left = steps.time_for(work.attempt_rollouts * work.attempts)
            note(f"    Its trial takes about {each}; the search has at most {left} left.")
        elif each:
            note(f"    Its trial takes about {each} if it shows promise.")
