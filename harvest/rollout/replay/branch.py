"""The drivers of branches: episodes that repeat a stored run up to a step, or that are given a hint."""

import time
from dataclasses import replace
from pathlib import Path

from harvest.envs import Environment
from harvest.records import StepResult, Task
from harvest.rollout.jobs import Branch
from harvest.rollout.replay.drivers import LiveDriver, NotRestoredError, ReplayDriver, Watchdog
from harvest.rollout.replay.transcript import Event, Screen
from ledger.records import Rollout

NOT_REPEATED = "its own harness does not repeat it"


class BranchDriver(ReplayDriver):
    """Repeats a run with its own harness up to the branch's step, and leaves all that follows to chance."""

    def __init__(
        self,
        environment: Environment,
        watchdog: Watchdog,
        state: Path,
        source: Rollout,
        branch: Branch,
        new_seed: str,
    ) -> None:
        super().__init__(environment, watchdog, state, source)
        events, self._branch, self._new_seed = self.transcript.events, branch, new_seed
        self._position = [n for n, event in enumerate(events) if event.screen][branch.step - 1]
        # Later replies are withheld, or the continuation would only be the recorded run again.
        last_turn = events[self._position].turn
        self.recorded_calls = tuple(call for call in self.recorded_calls if call.turn <= last_turn)

    def choose_action(self, action: str) -> str:
        if self.live or len(self._matched) != self._position:
            return action
        if self._mask(action) != self.transcript.events[self._position].output.text:
            raise NotRestoredError(NOT_REPEATED)
        return self._branch.action or action

    def prepare(self, event: Event) -> Event:
        if self.live:
            return event
        recorded = self.transcript.events[len(self._matched)].output
        if len(self._matched) == self._position and event.output.kind == "action":
            self._restore()
            time.sleep(event.seconds)
            # With the recorded seed, a harness that draws random numbers would go on alike in every branch.
            return event.model_copy(update={"seed": self._new_seed})
        if recorded != event.output.model_copy(update={"text": self._mask(event.output.text)}):
            raise NotRestoredError(NOT_REPEATED)
        return super().prepare(event)

    def _require_same(self, recorded: Screen, result: StepResult, step: int) -> None:
        if not self._branch.by_stages:
            super()._require_same(recorded, result, step)
            return
        # A long task saves things on its way, and the page then shows when. That must not end its attempts.
        if result.done or (result.refusal and not recorded.refusal):
            raise NotRestoredError(f"step {step} was refused, or ended the run")
        for number, reached_at in enumerate(self.transcript.stage_steps, 1):
            if reached_at == step and not self.stage_holds(number, step):
                raise NotRestoredError(f"after step {step}, stage {number} no longer held")


class HintDriver(LiveDriver):
    """Adds a hint to the task's instruction."""

    def __init__(self, environment: Environment, watchdog: Watchdog, hint: str) -> None:
        super().__init__(environment, watchdog)
        self._hint = hint

    def reset(self, task: Task) -> StepResult:
        return self._with_hint(super().reset(task))

    def step(self, action: str) -> StepResult:
        return self._with_hint(super().step(action))

    def _with_hint(self, result: StepResult) -> StepResult:
        instruction = f"{result.observation.instruction}\n\n{self._hint}"
        return replace(result, observation=replace(result.observation, instruction=instruction))
