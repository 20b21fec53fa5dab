"""Plays one episode: a harness tries a task in the environment, and all of it is recorded."""

import base64
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from gaft import Action, ActionKind, Exchange, Point, parse_actions
from gaft.actions import complete_target
from harvest.envs import BrowserSharer, masker_for
from harvest.errors import ModelError, StartError
from harvest.process.scratch import require_disk_space
from harvest.records import Observation, ScriptResult, StepResult, to_valid_utf8
from harvest.rollout.harness import HarnessCrashError, HarnessProcess, ShimMessage, observation_message
from harvest.rollout.jobs import Job, StepForJudge, WorkerSetup
from harvest.rollout.recording import FIRST_FRAME, Recording, require_valid_screenshot
from harvest.rollout.replay.drivers import LiveDriver, NotRestoredError
from harvest.rollout.replay.transcript import TRANSCRIPT, Event, Output, OutputKind, Screen, Transcript
from harvest.rollout.store import Store
from ledger.records import NOT_YET_JUDGED, Rollout, RolloutStatus

MAX_ACTIONS_IN_A_TURN = 100
MAX_CALLS_IN_A_TURN = 50
"""An average over the episode. Model time is off the clock, so this ends a harness that calls for ever."""
MAX_CHARS = 64_000_000
"""In all the responses, actions and scripts of an episode, which are held in memory and then stored."""
MAX_ERROR_CHARS = 4000
STALL_SECONDS = 2.0

ShimReply = dict[str, Any] | None
"""What the harness is told next. None ends the episode."""


class Episode:
    """Answers the harness's messages until the run ends. It does not matter which of the two has the loop."""

    def __init__(self, setup: WorkerSetup, driver: LiveDriver, harness: HarnessProcess) -> None:
        self._setup, self._driver, self._harness = setup, driver, harness
        self._environment, self._watchdog = driver.environment, driver.watchdog
        self._gateway, self._mask = harness.gateway, masker_for(driver.environment)
        self._events: list[Event] = []
        self._stage_steps: list[int] = []
        self._waited = self._answered_at = 0.0
        self._scripts: list[dict[str, object]] = []
        self._exchanges: list[Exchange] = []
        self._deadline = self._model_seconds = 0.0
        self._characters = self._turn = 0
        self._max_steps = setup.environment.max_steps
        self._browser: BrowserSharer | None = None

    def play(
        self, job: Job, should_store: Callable[[Rollout, Transcript], bool] = lambda *_: True
    ) -> Rollout:
        """Play, score and store the job. If anything but the harness fails, raise and store nothing."""
        store, driver, started = Store(self._setup.state), self._driver, time.monotonic()
        store.require_disk_space()
        require_disk_space()
        first = driver.reset(job.task)
        require_valid_screenshot(first.observation)
        self._recording = recording = Recording(store, first.observation)
        try:
            self._job, self._last_result, seed = job, first, driver.seed or job.key.id
            self._send_step_to_judge()
            self._gateway.begin(
                job.key.id,
                MAX_CALLS_IN_A_TURN * self._max_steps,
                keep_exchanges=True,
                recorded=driver.recorded_calls,
            )
            status, error = self._run_harness(seed)
            if status != "crashed":  # it may have swallowed its own time-out, and left a call to fail
                self._gateway.read_usage(wait_for_calls=True)
            if fault := (metered := self._gateway.end()).fault:
                raise ModelError(fault)
            if metered.lost_context:
                raise NotRestoredError("a new request named a stored response of the recorded run")
            if status == "crashed" and metered.call_in_flight and not driver.offline:
                raise ModelError("The harness gave up waiting for the backbone.")
            if error:  # its own files are gone by now, so a disk that is still full is not its doing
                require_disk_space()
            judged = job.task.judged and not error
            rollout = Rollout(
                **job.key.model_dump(),
                status=status,
                score=0.0 if error or judged else driver.evaluate(recording.answer),
                judge=NOT_YET_JUDGED if judged else None,
                steps=recording.steps,
                seconds=time.monotonic() - started,
                usage=metered.usage,
                error=error,
                path=store.place_for(job.key),
                source=job.source.id if job.source else None,
                live=driver.live,
                reused=metered.reused if job.source else None,
            )
            transcript = Transcript(
                seed=seed,
                address=driver.address,
                first=Screen.of(first, FIRST_FRAME),
                events=tuple(self._events),
                calls=metered.calls,
                why_not_replayable=self._why_not_replayable(status),
                stage_steps=tuple(self._stage_steps),
            )
            if should_store(rollout, transcript):
                recording.write(TRANSCRIPT, transcript.to_bytes())
                recording.finish(rollout)
            return rollout
        finally:
            recording.discard()
            if self._browser is not None:
                with self._watchdog():
                    self._browser.take_back_browser()

    def _run_harness(self, seed: str) -> tuple[RolloutStatus, str | None]:
        """Answer the harness until the episode ends, and return its status and any error."""
        try:
            try:
                backbone = self._setup.backbone.model_dump()
                self._waited = self._harness.begin_episode(
                    seed, backbone, self._max_steps, skip_waits=self._driver.offline
                )
            except HarnessCrashError as error:
                raise StartError(f"The harness no longer starts: {str(error)[-MAX_ERROR_CHARS:]}") from error
            self._answered_at = time.monotonic()
            self._deadline = self._answered_at + self._setup.deadline_seconds
            reply: ShimReply = observation_message(self._last_result)
            while reply is not None:
                reply = self._handle_request(self._harness.next_request(reply, self._seconds_left))
            self._begin_event(self._turn + 1, "end", self._recording.answer or "")
        except HarnessCrashError as error:
            self._events.append(Event(turn=self._turn + 1, output=Output(kind="crash")))
            return error.status, self._mask(str(error))[-MAX_ERROR_CHARS:]
        finally:
            self._harness.end_episode()
        return "completed", None

    def _handle_request(self, message: ShimMessage) -> ShimReply:
        """Do what the harness asks, and return what to tell it."""
        self._waited += message.waited
        match message.kind:
            case "script":
                return asdict(self._run_script(message.language, message.script))
            case "connect":
                return self._share_browser()
            case "calling":
                if not message.records_steps:
                    self._record_last_model_reply()
                return None if self._out_of_turns else {}
            case "performed":
                self._turn += not (message.same_turn and self._turn)
                self._record_performed_action(message)
                over = self._last_result.done or self._turn > self._max_steps
                return None if over else observation_message(self._last_result)
            case "finished":
                self._record_final_answer(message)
                return None
            case _:
                first_event = len(self._events)
                self._execute_prediction(message)
                seed = "".join(event.seed for event in self._events[first_event:])
                return None if self._out_of_turns else observation_message(self._last_result) | {"seed": seed}

    @property
    def _out_of_turns(self) -> bool:
        return self._last_result.done or self._turn >= self._max_steps

    def _execute_prediction(self, prediction: ShimMessage) -> None:
        if len(prediction.actions) > MAX_ACTIONS_IN_A_TURN:
            raise HarnessCrashError(f"predict() gave more than {MAX_ACTIONS_IN_A_TURN} actions at once.")
        self._turn += 1
        self._collect_exchanges()
        # A turn with no action is recorded too: its words may say what went wrong.
        for action in map(self._driver.choose_action, prediction.actions or ("",)):
            self._count_chars(prediction.response, action)
            self._record_step(prediction.response, action, result := self._step(action))
            if result.done:
                return

    def _share_browser(self) -> ShimReply:
        """Give the harness a way to the environment's browser, and the task's files."""
        self._begin_event(self._turn + 1, "action", "env.connect()")
        if not isinstance(self._environment, BrowserSharer):
            raise StartError(
                f'The harness drives a browser, and kind = "{self._setup.environment.kind}" shares none. '
                'Set [environment] kind = "web".'
            )
        if self._browser is not None or self._turn:
            raise HarnessCrashError("env.connect() must come before the first step.")
        self._browser = self._environment
        with self._environment_call():
            shared = self._browser.share_browser(self._harness.homes_folder)
        files = {name: base64.b64encode(content).decode() for name, content in shared.files.items()}
        return {"socket": self._harness.forward_port(shared.port), "files": files}

    def _record_performed_action(self, message: ShimMessage) -> None:
        """Record an action that the harness carried out in the browser by itself."""
        if self._browser is None:
            raise HarnessCrashError("env.record() needs env.connect() first.")
        if self._recording.steps >= MAX_ACTIONS_IN_A_TURN * self._max_steps:
            raise HarnessCrashError(f"The harness took more than {MAX_ACTIONS_IN_A_TURN} actions a turn.")
        action = self._mask("\n".join(message.actions))
        self._count_chars(message.response, action, message.error)
        self._collect_exchanges()
        actions = _locate_targets(parse_actions(action), message.point, self._last_result.observation)
        kinds = {each.kind for each in actions}
        with self._environment_call():
            result = self._browser.look(message.url)
            if not message.error and kinds & {ActionKind.done, ActionKind.fail}:
                result = self._environment.step("FAIL" if ActionKind.fail in kinds else "DONE")
        self._record_step(message.response, action, replace(result, refusal=message.error or None), actions)

    def _record_last_model_reply(self) -> None:
        """Record the model's last reply as a step, for a harness that drives a browser and reports none."""
        self._collect_exchanges()
        if self._exchanges and not (last := self._exchanges[-1]).error:
            self._turn += 1
            message = ShimMessage(kind="performed", response=last.text, actions=(last.calls or last.text,))
            self._record_performed_action(message)

    def _record_final_answer(self, message: ShimMessage) -> None:
        """Record the end of a harness's own loop, with what it returned as the answer."""
        self._collect_exchanges()
        answer = message.response
        if self._browser is not None and not message.records_steps and self._exchanges:
            if self._exchanges[-1].calls:
                self._record_last_model_reply()
            else:
                answer = answer or self._exchanges[-1].text
        if self._last_result.done:
            return
        self._count_chars(answer := self._mask(answer).strip())
        self._turn = min(self._turn + 1, self._max_steps)
        kind = ActionKind.fail if answer.startswith("FAIL") else ActionKind.done
        action = self._driver.choose_action(kind.upper())
        typed = [Action(kind, text=to_valid_utf8(answer))] if action == kind.upper() else None
        self._record_step(answer, action, self._step(action), typed)

    def _step(self, action: str) -> StepResult:
        self._begin_event(self._turn, "action", action)
        with self._off_the_clock():
            return self._driver.step(action)

    def _begin_event(self, turn: int, kind: OutputKind, text: str, language: str = "") -> None:
        """Add an output to the transcript, and have the driver get ready to answer it."""
        output = Output(kind=kind, text=text, language=language, waited=self._waited)
        event = Event(
            turn=turn, output=output, seconds=max(self._waited, time.monotonic() - self._answered_at)
        )
        masked, self._waited = output.model_copy(update={"text": self._mask(text)}), 0.0
        self._events.append(event.model_copy(update={"output": masked}))  # first, as the driver may raise
        with self._off_the_clock():
            self._events[-1] = self._driver.prepare(event).model_copy(update={"output": masked})

    def _finish_event(self, **answer: Screen | ScriptResult) -> None:
        self._events[-1], self._answered_at = self._events[-1].model_copy(update=answer), time.monotonic()

    def _why_not_replayable(self, status: RolloutStatus) -> str | None:
        if self._browser is not None:
            return "the harness drives the browser by itself"
        return "it ran past its deadline" if status == "timed_out" else None

    def _record_step(
        self, response: str, action: str, result: StepResult, actions: Sequence[Action] | None = None
    ) -> None:
        require_valid_screenshot(result.observation)
        self._last_result = result = replace(result, refusal=result.refusal and self._mask(result.refusal))
        response, action = self._mask(response), self._mask(action)
        scripts, self._scripts = self._scripts, []
        exchanges, self._exchanges = self._exchanges, []
        step = self._recording.add(self._turn, response, action, result, scripts, exchanges, actions)
        if self._browser is None and step.after:
            self._record_stages(step.number)
            self._finish_event(screen=Screen.of(result, step.after.name))
        self._send_step_to_judge(step.source, step.actions)

    def _record_stages(self, step: int) -> None:
        """Note each further stage that a search task has reached. Stages are reached in their order."""
        while self._job.key.split == "search" and len(self._stage_steps) < self._job.task.stages:
            with self._off_the_clock():
                if not self._driver.stage_holds(len(self._stage_steps) + 1, step):
                    return
            self._stage_steps.append(step)

    def _collect_exchanges(self) -> None:
        with self._off_the_clock():
            self._exchanges += self._gateway.take_exchanges()

    def _send_step_to_judge(self, action: str = "", actions: tuple[Action, ...] = ()) -> None:
        """Let the judge start on the last step, or on the first screen, while the episode goes on."""
        if self._setup.live_steps and self._job.task.judged:
            with self._off_the_clock(), contextlib.suppress(OSError, ValueError):
                StepForJudge(
                    rollout_id=self._job.key.id,
                    number=self._recording.steps,
                    screenshot=self._last_result.observation.screenshot,
                    action=action,
                    actions=actions,
                    refused=bool(self._last_result.refusal),
                ).write_to(self._setup.live_steps)

    def _run_script(self, language: str, script: str) -> ScriptResult:
        self._count_chars(script)
        self._begin_event(self._turn + 1, "script", script, language)
        result = self._driver.run_script(language, script)  # the harness chose the script, so its time counts
        self._finish_event(script=result)
        self._count_chars(result.output, result.error)
        self._scripts.append({"language": language, "script": self._mask(script), **asdict(result)})
        return result

    def _count_chars(self, *texts: str) -> None:
        """Add texts to the episode's total, and end it as a crash above MAX_CHARS."""
        self._characters += sum(map(len, texts))
        if self._characters > MAX_CHARS:
            raise HarnessCrashError(f"The harness gave over {MAX_CHARS:,} characters in one episode.")

    def _seconds_left(self) -> float:
        """Return the harness's time left. The gateway is asked for its share only when none seems to be."""
        left = self._deadline - (asked := time.monotonic())
        if left + self._model_seconds <= 0:
            self._model_seconds = self._gateway.read_usage().waited_seconds
            if time.monotonic() - asked > STALL_SECONDS:
                raise ModelError(
                    "The gateway was slow to answer, so the harness cannot be timed. Was Harvest paused?"
                )
        return self._driver.limit_wait(left + self._model_seconds, asked - self._answered_at, self._gateway)

    @contextlib.contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """Push the deadline back by the block's time, so a slow service never scores against a harness."""
        started = time.monotonic()
        yield
        self._deadline += time.monotonic() - started

    @contextlib.contextmanager
    def _environment_call(self) -> Iterator[None]:
        """Surround a call to the environment: off the harness's clock, and watched for a hang."""
        with self._off_the_clock(), self._watchdog():
            yield


def _locate_targets(
    actions: Sequence[Action], point: tuple[float, float] | None, before: Observation
) -> list[Action]:
    """Find the elements that actions hit by their position, since a framework's element ids are not ours."""
    spot, placed = point and Point(round(point[0]), round(point[1])), []
    for action in actions:
        if spot and action.element and not action.point:
            placed.append(complete_target(replace(action, point=spot), before.elements))
            spot = None
        else:
            placed.append(complete_target(action, before.elements) if action.point else action)
    return placed
