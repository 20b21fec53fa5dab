"""Judges: models that give a Verdict on a run that has no verifier, working on its steps as they arrive."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from gaft import Action, Run, Step, parse_actions
from harvest.errors import InputError
from harvest.judge.inputs import JudgeContext, JudgePrompts, last_frame_number
from harvest.judge.seeking import SeekingJudge, describe_change, describe_target
from harvest.judge.single import judge_in_one_call
from harvest.judge.verdict import JudgeDesign, RewardModel, RewardTrainingSet, Verdict, abstention
from harvest.models.chat import REQUEST_REFUSED, StructuredModel
from harvest.process.scratch import temporary_folder
from harvest.records import digest
from harvest_core.threads import DaemonPool

PROTOCOL = 1
"""Increase it when a change to the code alters what judges see, so that older calibrations are refused."""
OVERRIDES = "prompts/judge"


@dataclass(frozen=True)
class EpisodeStep:
    """An executed action, counted from 1, and the screen after it. Step 0 is the first screen alone."""

    number: int
    screenshot: bytes
    action: str = ""
    words: str = ""
    refusal: str | None = None
    actions: tuple[Action, ...] | None = None
    """The typed form of `action`, if it is known better than parsing would give it."""


class Judge:
    """Gives verdicts on runs. It abstains if its model gives no usable reply, and is thread-safe."""

    def __init__(
        self,
        design: JudgeDesign,
        model: StructuredModel,
        folder: Path | None = None,
        fit: RewardTrainingSet | None = None,
        max_concurrency: int = 32,
    ) -> None:
        """Files in `folder`/prompts/judge replace the built-in prompts."""
        self.design = design
        prompts = JudgePrompts(folder / OVERRIDES if folder else None)
        self._context = JudgeContext(design, model, prompts, DaemonPool(max_concurrency))
        self._reward = RewardModel(fit) if fit else None
        self.prompts = digest(PROTOCOL, prompts.sources())

    def open_episode(self, model: StructuredModel | None = None) -> "JudgedEpisode":
        """Begin to judge an episode. `model` takes the place of the judge's own client."""
        return JudgedEpisode(replace(self._context, model=model or self._context.model), self._reward)

    def judge(self, run: Run, model: StructuredModel | None = None) -> Verdict:
        """Judge a stored run, with the same requests as if its steps had arrived one by one."""
        with self.open_episode(model) as episode:
            for step in run.steps:
                episode.add_recorded(step)
            return episode.verdict(run.instruction or "", len(run.steps))


class JudgedEpisode(AbstractContextManager["JudgedEpisode"]):
    """Collects one episode's steps and gives its verdict. Thread-safe. Close it, or use it in a `with`."""

    def __init__(self, context: JudgeContext, reward: RewardModel | None) -> None:
        self._context, self._reward = context, reward
        self._lock = threading.RLock()
        self._frames_folder = temporary_folder()
        self._received: dict[int, tuple[EpisodeStep, Path]] = {}
        self._steps: dict[int, Step] = {}
        self._descriptions: dict[tuple[Callable[[JudgeContext, Step], str], int], Future[str]] = {}

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            for work in self._descriptions.values():
                work.cancel()
            self._frames_folder.cleanup()

    def add(self, step: EpisodeStep) -> None:
        """Take a step, in any order and even twice. It is described in the background."""
        frame = Path(self._frames_folder.name) / hashlib.sha256(step.screenshot).hexdigest()
        entry = (replace(step, screenshot=b""), frame)
        with self._lock:
            if self._received.get(step.number, entry) != entry:
                raise InputError(
                    f"Step {step.number} has come before, with other content. Use a new episode."
                )
            if not frame.exists():
                frame.write_bytes(step.screenshot)
            self._received[step.number] = entry
            for number in (step.number, step.number + 1):
                if number in self._received and number - 1 in self._received:
                    (_, before), (new, after) = self._received[number - 1], self._received[number]
                    actions = parse_actions(new.action) if new.actions is None else new.actions
                    self.add_recorded(
                        Step(
                            number, number, new.words, new.action, actions, before, after, False, new.refusal
                        )
                    )

    def add_recorded(self, step: Step) -> None:
        """Take a step of a stored run, which comes with both of its frames."""
        with self._lock:
            self._steps[step.number] = step
            if self._context.design.kind == "seeking":
                self._describe_in_background(step)

    def verdict(self, instruction: str, steps: int) -> Verdict:
        """Wait for the verdict. After a ModelError, a second call asks only what is still unanswered."""
        with self._lock:
            known = {*self._received, *self._steps, *(number - 1 for number in self._steps)}
            if steps and (missing := [number for number in range(steps + 1) if number not in known]):
                raise InputError(
                    f"Step {missing[0]} and {len(missing) - 1} more have not come. Send them first."
                )
            if max(self._steps, default=0) > steps:
                raise InputError(f"Step {max(self._steps)} has come, so there are more than {steps} steps.")
            run = [self._steps[number] for number in range(1, steps + 1)]
        if not instruction.strip():
            return abstention("The run has no instruction.")
        if not run:
            return Verdict(verdict="failure", reward=0.0, reason="The agent took no step.")
        if last_frame_number(run) is None:
            return abstention("The last screenshots are missing or cannot be read.")
        try:
            if self._context.design.kind == "single":
                return judge_in_one_call(self._context, instruction, run)
            descriptions = [self._describe_in_background(step) for step in run]
            verdict = SeekingJudge(self._context, instruction, run).verdict(descriptions)
        except REQUEST_REFUSED as error:
            return abstention(str(error))
        return self._reward.rescore(verdict) if self._reward else verdict

    def _describe_in_background(self, step: Step) -> tuple[Future[str], Future[str]]:
        return self._submit_once(describe_target, step), self._submit_once(describe_change, step)

    def _submit_once(self, describe: Callable[[JudgeContext, Step], str], step: Step) -> Future[str]:
        """Start a description of a step, unless it is under way or has succeeded."""
        with self._lock:
            work = self._descriptions.get((describe, step.number))
            if work is None or (work.done() and work.exception()):
                work = self._context.pool.submit(describe, self._context, step)
                self._descriptions[describe, step.number] = work
            return work
