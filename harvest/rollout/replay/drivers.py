"""An episode's way to its environment: straight to it, or through the transcript of an earlier run."""

import contextlib
import inspect
import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from gaft.actions import PointerMove
from gaft.frames import compare_frames
from harvest.envs import AddressHolder, Environment, ScriptRunner, StageChecker, masker_for
from harvest.errors import InfrastructureError
from harvest.process.scratch import temporary_folder
from harvest.records import ScriptResult, StepResult, Task
from harvest.rollout.gateway.client import GatewayClient, RecordedCall
from harvest.rollout.harness import HarnessCrashError
from harvest.rollout.recording import require_valid_screenshot
from harvest.rollout.replay.transcript import Event, Screen, read_transcript
from ledger.records import Rollout

RETRY_SECONDS = 0.5
Watchdog = Callable[[], contextlib.AbstractContextManager[None]]
"""Surrounds each call to the environment, so that one that hangs is noticed."""


class NotRestoredError(Exception):
    """Repeating a run's actions did not bring the environment to the recorded state."""


class LiveDriver:
    """Makes every call to the environment itself."""

    offline = False
    """Whether the episode has neither an environment nor a model."""

    def __init__(self, environment: Environment, watchdog: Watchdog) -> None:
        self.environment, self.watchdog = environment, watchdog
        self.live = True
        """Whether the episode has touched the environment."""
        self.seed = self.address = ""
        self.recorded_calls: tuple[RecordedCall, ...] = ()

    def reset(self, task: Task) -> StepResult:
        with self.watchdog():
            first = self.environment.reset(task)
        self.address = self.address or self._live_address()
        return StepResult(first)

    def choose_action(self, action: str) -> str:
        """Return what to carry out when the harness asks for this action."""
        return action

    def prepare(self, event: Event) -> Event:
        """Get ready to answer an event's output, and return the event as it is to be recorded."""
        return event

    def step(self, action: str) -> StepResult:
        with self.watchdog():
            return self.environment.step(action)

    def run_script(self, language: str, script: str) -> ScriptResult:
        if not isinstance(self.environment, ScriptRunner):
            return ScriptResult(1, error="This environment runs no scripts.")
        with self.watchdog():
            return self.environment.run_script(language, script)

    def stage_holds(self, number: int, step: int) -> bool:
        """Whether the check of a stage, counted from 1, passes after the step that has just been taken."""
        with self.watchdog():
            return isinstance(self.environment, StageChecker) and self.environment.stage_holds(number)

    def evaluate(self, answer: str | None) -> float:
        evaluate: Callable[..., float] = self.environment.evaluate
        takes_answer = "answer" in inspect.signature(evaluate).parameters
        with self.watchdog():
            score = float(evaluate(answer=answer) if takes_answer else evaluate())
        if not (math.isfinite(score) and 0 <= score <= 1):
            raise InfrastructureError(f"The evaluator gave {score}, which is not a score from 0 to 1.")
        return score

    def limit_wait(self, seconds_left: float, silent_seconds: float, gateway: GatewayClient) -> float:
        """Return how long to wait for the harness before asking again. At 0 or less it has timed out."""
        return seconds_left

    def _live_address(self) -> str:
        return self.environment.address() if isinstance(self.environment, AddressHolder) else ""


class ReplayDriver(LiveDriver):
    """Answers from a transcript while the outputs are the recorded ones, then restores and goes live.

    The harness sees the recorded address of the application throughout.
    """

    def __init__(self, environment: Environment, watchdog: Watchdog, state: Path, source: Rollout) -> None:
        super().__init__(environment, watchdog)
        self._folder, self._score = state / source.path, source.score
        self.transcript = transcript = read_transcript(self._folder)
        self.seed, self.address, self.recorded_calls = transcript.seed, transcript.address, transcript.calls
        self.live = False
        self._mask = masker_for(environment)
        self._matched: list[Event] = []
        """The recorded events so far, with the harness's own outputs, in which no secret is masked."""

    def reset(self, task: Task) -> StepResult:
        self._task = task
        return self._recorded_result(self.transcript.first)

    def prepare(self, event: Event) -> Event:
        if self.live:
            return event
        recorded = self.transcript.events[len(self._matched)]
        if recorded.output == event.output.model_copy(update={"text": self._mask(event.output.text)}):
            self._matched.append(recorded.model_copy(update={"output": event.output}))
            seconds = max(event.seconds, recorded.seconds)
            return event.model_copy(update={"seconds": seconds, "seed": recorded.seed})
        self._restore()
        time.sleep(event.seconds)
        return event

    def step(self, action: str) -> StepResult:
        if not self.live and (screen := self._matched[-1].screen):
            return self._recorded_result(screen)
        return self._at_recorded_address(super().step(self._at_live_address(action)))

    def run_script(self, language: str, script: str) -> ScriptResult:
        if not self.live and (result := self._matched[-1].script):
            return result
        return super().run_script(language, script)

    def stage_holds(self, number: int, step: int) -> bool:
        if self.live:
            return super().stage_holds(number, step)
        return step in self.transcript.stage_steps[number - 1 : number]

    def evaluate(self, answer: str | None) -> float:
        return super().evaluate(answer and self._at_live_address(answer)) if self.live else self._score

    def _restore(self) -> None:
        """Repeat the outputs so far, at their recorded pace. Raises NotRestoredError if an answer differs."""
        self.live, step = True, 0
        self._require_same(self.transcript.first, self._at_recorded_address(super().reset(self._task)), step)
        for event in self._matched:
            time.sleep(event.seconds)
            if event.screen:
                self._require_same(event.screen, self.step(event.output.text), step := step + 1)
            elif self.run_script(event.output.language, event.output.text) != event.script:
                raise NotRestoredError(f"a script before step {step + 1} gave another result")

    def _require_same(self, recorded: Screen, result: StepResult, step: int) -> None:
        require_valid_screenshot(result.observation)
        result = replace(result, refusal=result.refusal and self._mask(result.refusal))
        # Through JSON, as the recorded one has been, so that a tuple equals a list.
        found = Screen(**json.loads(json.dumps(Screen.of(result, recorded.frame).model_dump())))
        new = dict(found.without_times())
        differing = [name for name, value in recorded.without_times() if new[name] != value]
        # Where a time stamp differs the pictures do too, so the text has to vouch for them.
        if found == recorded and _looks_different(self._folder / found.frame, result.observation.screenshot):
            differing = ["screenshot"]
        if differing:
            where = f"after step {step}" if step else "at the start"
            part = differing[0].replace("_", " ")
            raise NotRestoredError(f"{where}, the {part} differed from the recording")

    def _recorded_result(self, screen: Screen) -> StepResult:
        return screen.to_result((self._folder / screen.frame).read_bytes())

    def _at_live_address(self, text: str) -> str:
        return _replace_address(text, self.address, self._live_address())

    def _at_recorded_address(self, result: StepResult) -> StepResult:
        if (live := self._live_address()) == self.address:
            return result
        text = _replace_address(json.dumps(Screen.of(result).model_dump()), live, self.address)
        return Screen.model_validate(json.loads(text)).to_result(result.observation.screenshot)


class OfflineDriver(ReplayDriver):
    """Ends the episode at the first output that is not the recorded one."""

    offline = True

    def limit_wait(self, seconds_left: float, silent_seconds: float, gateway: GatewayClient) -> float:
        """Give up on a harness that keeps trying a request which the recording lacks."""
        if silent_seconds >= RETRY_SECONDS and gateway.read_usage().left_recording:
            return 0
        return min(seconds_left, RETRY_SECONDS)

    def _restore(self) -> None:
        raise HarnessCrashError("The harness left the recording.")


def _replace_address(text: str, old: str, new: str) -> str:
    return text.replace(old, new).replace(quote(old), quote(new)) if old else text


def _looks_different(frame: Path, screenshot: bytes) -> bool:
    """Whether two screens differ in more than a clock, a caret or noise."""
    if frame.read_bytes() == screenshot:
        return False
    with temporary_folder() as folder:
        (other := Path(folder) / frame.name).write_bytes(screenshot)
        change = compare_frames(frame, other, pointer=PointerMove())
    return change is None or change.changed
