"""One episode: a harness plays a task, and all of it is recorded."""

import base64
import contextlib
import inspect
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from gaft import Action, ActionKind, Exchange, Point, Step, parse_actions
from gaft.elements import complete_target
from harvest.envs import BrowserSharer, Environment, ScriptRunner, masker_for
from harvest.errors import InfrastructureError, ModelError, StartError
from harvest.process.scratch import require_disk_space
from harvest.records import Observation, ScriptResult, StepResult, to_valid_utf8
from harvest.rollout.deadline import Deadline
from harvest.rollout.gateway.client import GatewayClient, LiveStep
from harvest.rollout.harness import (
    STARTING_SECONDS,
    HarnessCrashError,
    HarnessProcess,
    HarnessTimeoutError,
    ShimMessage,
    countdown,
    observation_message,
)
from harvest.rollout.jobs import Job, WorkerSetup
from harvest.rollout.recording import Recording
from harvest.rollout.screenshots import require_valid_screenshot
from harvest.rollout.store import Store
from ledger.records import NOT_YET_JUDGED, Rollout, RolloutStatus

MAX_ACTIONS_IN_A_TURN = 100
MAX_CALLS_IN_A_TURN = 50
"""On average. Model time is off the clock, so this is what ends a harness that calls for ever."""
MAX_CHARS = 64_000_000
"""In all the responses, actions and scripts of an episode, which are held in memory and then stored."""
MAX_ERROR_CHARS = 4000

Guard = Callable[[], contextlib.AbstractContextManager[None]]
"""Surrounds each call to the environment, so that one that hangs is noticed."""
Reply = dict[str, Any] | None
"""What the harness is told next. None ends the episode."""


class Episode:
    """Answers the harness's messages until the run ends. It does not matter which of the two has the loop."""

    def __init__(
        self,
        setup: WorkerSetup,
        environment: Environment,
        harness: HarnessProcess,
        meter: GatewayClient,
        guard: Guard,
    ) -> None:
        self._setup, self._environment, self._harness, self._meter = setup, environment, harness, meter
        self._guard, self._mask = guard, masker_for(environment)
        self._scripts: list[dict[str, object]] = []
        self._exchanges: list[Exchange] = []
        self._deadline = Deadline(setup.deadline_seconds, meter)
        self._characters = self._turn = 0
        self._browser: BrowserSharer | None = None

    def play(self, job: Job) -> Rollout:
        """Raises InfrastructureError, and stores nothing, if anything but the harness failed."""
        store, self._started = Store(self._setup.state), time.monotonic()
        require_disk_space(store.state)
        require_disk_space()
        with self._environment_time():
            first = self._environment.reset(job.task)
        require_valid_screenshot(first)
        self._recording = recording = Recording(store, first)
        try:
            self._job, self._last = job, StepResult(first)
            self._tell(None)
            max_calls = MAX_CALLS_IN_A_TURN * self._setup.environment.max_steps
            self._meter.begin(job.key.id, max_calls, keep_exchanges=True)
            status, error = self._attempt(job)
            if status != "crashed":  # it may have swallowed its own time-out, and left a call to fail
                self._meter.settle()
            if fault := (reading := self._meter.end()).fault:
                raise ModelError(fault)
            if status == "crashed" and reading.busy:
                raise ModelError("The harness gave up waiting for the backbone.")
            if error:  # its own files are gone by now, so a disk that is still full is not its doing
                require_disk_space()
            judged = job.task.judged and not error
            rollout = Rollout(
                **job.key.model_dump(),
                status=status,
                score=0.0 if error or judged else self._evaluate(),
                judge=NOT_YET_JUDGED if judged else None,
                steps=recording.steps,
                seconds=time.monotonic() - self._started,
                usage=reading.usage,
                error=error,
                path=store.place_for(job.key),
            )
            recording.finish(rollout)
            return rollout
        finally:
            recording.discard()
            if self._browser is not None:
                with self._guard():
                    self._browser.take_back_browser()

    def _attempt(self, job: Job) -> tuple[RolloutStatus, str | None]:
        try:
            self._begin(job)
            reply: Reply = observation_message(self._last)
            while reply is not None:
                reply = self._answer(self._harness.ask(reply, self._deadline.seconds_left))
        except HarnessCrashError as error:
            status: RolloutStatus = "timed_out" if isinstance(error, HarnessTimeoutError) else "crashed"
            return status, self._mask(str(error))[-MAX_ERROR_CHARS:]
        finally:
            self._harness.end()
        return "completed", None

    def _begin(self, job: Job) -> None:
        model, steps = self._setup.backbone.model_dump(), self._setup.environment.max_steps
        try:
            self._harness.begin(job.key.id, model, countdown(STARTING_SECONDS), steps)
        except HarnessCrashError as error:
            raise StartError(f"The harness no longer starts: {str(error)[-MAX_ERROR_CHARS:]}") from error
        self._deadline.restart()

    def _answer(self, message: ShimMessage) -> Reply:
        match message.kind:
            case "script":
                return asdict(self._run_script(message.language, message.script))
            case "connect":
                return self._share_browser()
            case "calling":
                if not message.records_steps:
                    self._record_last_reply()
                return None if self._out_of_turns else {}
            case "performed":
                self._turn += not (message.same_turn and self._turn)
                self._record_performed(message)
                over = self._last.done or self._turn > self._setup.environment.max_steps
                return None if over else observation_message(self._last)
            case "finished":
                self._finish(message)
                return None
            case _:
                self._take_turn(message)
                return None if self._out_of_turns else observation_message(self._last)

    @property
    def _out_of_turns(self) -> bool:
        return self._last.done or self._turn >= self._setup.environment.max_steps

    def _take_turn(self, prediction: ShimMessage) -> None:
        if len(prediction.actions) > MAX_ACTIONS_IN_A_TURN:
            raise HarnessCrashError(f"predict() gave more than {MAX_ACTIONS_IN_A_TURN} actions at once.")
        self._turn += 1
        self._collect_exchanges()
        # A turn with no action is recorded too: its words may say what went wrong.
        for action in prediction.actions or ("",):
            self._count(prediction.response, action)
            with self._environment_time():
                result = self._environment.step(action)
            self._record(prediction.response, action, result)
            if result.done:
                return

    def _share_browser(self) -> Reply:
        if not isinstance(self._environment, BrowserSharer):
            raise StartError(
                f'The harness drives a browser, and kind = "{self._setup.environment.kind}" shares none. '
                'Set [environment] kind = "web".'
            )
        if self._browser is not None or self._turn:
            raise HarnessCrashError("env.connect() must come before the first step.")
        self._browser = self._environment
        with self._environment_time():
            shared = self._browser.share_browser(self._harness.homes)
        files = {name: base64.b64encode(content).decode() for name, content in shared.files.items()}
        return {"socket": self._harness.forward_to(shared.port), "files": files}

    def _record_performed(self, message: ShimMessage) -> None:
        """Record an action that the harness carried out in the browser by itself."""
        if self._browser is None:
            raise HarnessCrashError("env.record() needs env.connect() first.")
        if self._recording.steps >= MAX_ACTIONS_IN_A_TURN * self._setup.environment.max_steps:
            raise HarnessCrashError(f"The harness took more than {MAX_ACTIONS_IN_A_TURN} actions a turn.")
        action = self._mask("\n".join(message.actions))
        self._count(message.response, action, message.error)
        self._collect_exchanges()
        actions = _placed(parse_actions(action), message.point, self._last.observation)
        kinds = {each.kind for each in actions}
        with self._environment_time():
            result = self._browser.look(message.url)
            if not message.error and kinds & {ActionKind.done, ActionKind.fail}:
                result = self._environment.step("FAIL" if ActionKind.fail in kinds else "DONE")
        self._record(message.response, action, replace(result, refusal=message.error or None), actions)

    def _record_last_reply(self) -> None:
        """A harness that reports no steps has acted on its model's last reply by the time it calls again."""
        self._collect_exchanges()
        if self._exchanges and not (last := self._exchanges[-1]).error:
            self._turn += 1
            self._record_performed(
                ShimMessage(kind="performed", response=last.text, actions=(last.calls or last.text,))
            )

    def _finish(self, message: ShimMessage) -> None:
        """Record the end of a harness's own loop, with what it returned as the answer."""
        self._collect_exchanges()
        answer = message.response
        if self._browser is not None and not message.records_steps and self._exchanges:
            if self._exchanges[-1].calls:
                self._record_last_reply()
            else:
                answer = answer or self._exchanges[-1].text
        if self._last.done:
            return
        self._count(answer := self._mask(answer).strip())
        self._turn = min(self._turn + 1, self._setup.environment.max_steps)
        kind = ActionKind.fail if answer.startswith("FAIL") else ActionKind.done
        with self._environment_time():
            result = self._environment.step(kind.upper())
        self._record(answer, kind.upper(), result, [Action(kind, text=to_valid_utf8(answer))])

    def _record(
        self, response: str, action: str, result: StepResult, actions: Sequence[Action] | None = None
    ) -> None:
        require_valid_screenshot(result.observation)
        mask = self._mask
        self._last = replace(result, refusal=result.refusal and mask(result.refusal))
        step = self._recording.add(
            self._turn, mask(response), mask(action), self._last, self._scripts, self._exchanges, actions
        )
        self._scripts, self._exchanges = [], []
        self._tell(step)

    def _collect_exchanges(self) -> None:
        with self._deadline.paused():
            self._exchanges += self._meter.take_exchanges()

    def _tell(self, step: Step | None) -> None:
        """Lets the judge work meanwhile. A step that does not arrive is read from the store later."""
        if not self._job.task.judged:
            return
        with self._deadline.paused(), contextlib.suppress(ModelError, ValueError):
            live = LiveStep(
                rollout=self._job.key.id,
                number=step.number if step else 0,
                screenshot=self._last.observation.screenshot,
                action=step.source if step else "",
                actions=step.actions if step else (),
                refused=bool(self._last.refusal),
            )
            self._meter.tell(live.model_dump_json())

    def _run_script(self, language: str, script: str) -> ScriptResult:
        self._count(script)
        result = ScriptResult(1, error="This environment runs no scripts.")
        if isinstance(self._environment, ScriptRunner):
            with self._guard():  # the harness chose the script, so its time counts
                result = self._environment.run_script(language, script)
        self._count(result.output, result.error)
        self._scripts.append({"language": language, "script": self._mask(script), **asdict(result)})
        return result

    def _count(self, *texts: str) -> None:
        self._characters += sum(map(len, texts))
        if self._characters > MAX_CHARS:
            raise HarnessCrashError(f"The harness gave over {MAX_CHARS:,} characters in one episode.")

    def _evaluate(self) -> float:
        evaluate: Callable[..., float] = self._environment.evaluate
        takes_answer = "answer" in inspect.signature(evaluate).parameters
        with self._environment_time():
            score = float(evaluate(answer=self._recording.answer) if takes_answer else evaluate())
        if not (math.isfinite(score) and 0 <= score <= 1):
            raise InfrastructureError(f"The evaluator gave {score}, which is not a score from 0 to 1.")
        return score

    @contextlib.contextmanager
    def _environment_time(self) -> Iterator[None]:
        with self._deadline.paused(), self._guard():
            yield


def _placed(
    actions: Sequence[Action], point: tuple[float, float] | None, before: Observation
) -> list[Action]:
    """Find the targets of a framework's actions by place, since its ids for elements are not ours."""
    spot, placed = point and Point(round(point[0]), round(point[1])), []
    for action in actions:
        if spot and action.element and not action.point:
            placed.append(complete_target(replace(action, point=spot), before.elements))
            spot = None
        else:
            placed.append(complete_target(action, before.elements) if action.point else action)
    return placed
