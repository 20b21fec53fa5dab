"""A judge, and one run before it, whose steps may arrive while it is played."""

import copy
import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from gaft import Action, Run, Step, parse_actions
from harvest.errors import InputError
from harvest.judge.inputs import last_frame
from harvest.judge.reward import Fit, RewardModel
from harvest.judge.seeking import EvidenceSearch, StepDescriptions
from harvest.judge.single import judge_at_once
from harvest.judge.timeline import condense, ground
from harvest.judge.toolkit import JudgePrompts, Toolkit
from harvest.judge.verdict import JudgeDesign, Verdict, abstention
from harvest.models.chat import REQUEST_REFUSED, StructuredModel
from harvest.process.scratch import temporary_folder
from harvest.records import digest
from harvest_core.threads import DaemonPool

PROTOCOL = 1
"""Raised when a change to the code alters what judges see, so that older calibrations lapse."""
OVERRIDES = "prompts/judge"


@dataclass(frozen=True)
class EpisodeStep:
    """An executed action, counted from 1, and the screen after it. Move 0 is the first screen alone."""

    number: int
    screenshot: bytes
    action: str = ""
    words: str = ""
    refusal: str | None = None
    actions: tuple[Action, ...] | None = None
    """The typed form of `action`, if it is known better than parsing would give it."""


class Judge:
    """Thread-safe. A model that fails raises ModelError; one that refuses or babbles gives an abstention."""

    def __init__(
        self,
        design: JudgeDesign,
        model: StructuredModel,
        folder: Path | None = None,
        fit: Fit | None = None,
        at_once: int = 32,
    ) -> None:
        """Files in `folder`/prompts/judge replace our prompts."""
        self.design = design
        self._toolkit = Toolkit(
            design, model, JudgePrompts(folder / OVERRIDES if folder else None), DaemonPool(at_once)
        )
        self._reward = RewardModel(fit) if fit else None
        self.prompts = digest(PROTOCOL, self._toolkit.prompts.sources())

    def asking(self, model: StructuredModel) -> Self:
        other = copy.copy(self)
        other._toolkit = replace(self._toolkit, model=model)
        return other

    def open_episode(self) -> "JudgedEpisode":
        return JudgedEpisode(self._toolkit, self._reward)

    def judge(self, run: Run) -> Verdict:
        """A stored run gets the questions, and so the verdict, that it would have got step by step."""
        with self.open_episode() as case:
            for step in run.steps:
                case.add_recorded(step)
            return case.verdict(run.instruction or "", len(run.steps))


class JudgedEpisode:
    """Thread-safe. Close it, or use it in a `with`."""

    def __init__(self, toolkit: Toolkit, reward: RewardModel | None) -> None:
        self._toolkit, self._reward = toolkit, reward
        self._lock = threading.RLock()
        self._spool = temporary_folder()
        self._moves: dict[int, tuple[EpisodeStep, Path]] = {}
        self._steps: dict[int, Step] = {}
        self._work: dict[tuple[Callable[[Toolkit, Step], str], int], Future[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            for work in self._work.values():
                work.cancel()
            self._spool.cleanup()

    def add(self, move: EpisodeStep) -> None:
        """In any order, and again if need be. It returns at once; work begins when a step has both frames."""
        frame = Path(self._spool.name) / hashlib.sha256(move.screenshot).hexdigest()
        entry = (replace(move, screenshot=b""), frame)
        with self._lock:
            if self._moves.get(move.number, entry) != entry:
                raise InputError(
                    f"Step {move.number} has come before, with other content. Use a new episode."
                )
            if not frame.exists():
                frame.write_bytes(move.screenshot)
            self._moves[move.number] = entry
            for number in (move.number, move.number + 1):
                if number in self._moves and number - 1 in self._moves:
                    self.add_recorded(self._step(number))

    def add_recorded(self, step: Step) -> None:
        with self._lock:
            self._steps[step.number] = step
            if self._toolkit.design.kind == "seeking":
                self._notes(step)

    def missing(self, steps: int) -> list[int]:
        """The moves that a run of this many steps still lacks."""
        with self._lock:
            known = {*self._moves, *self._steps, *(number - 1 for number in self._steps)}
            return [number for number in range(steps + 1) if number not in known] if steps else []

    def verdict(self, instruction: str, steps: int) -> Verdict:
        """Blocks. After a ModelError it can be called again, and asks only what is still unanswered."""
        with self._lock:
            if missing := self.missing(steps):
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
        if last_frame(run) is None:
            return abstention("The last screenshots are missing or cannot be read.")
        try:
            if self._toolkit.design.kind == "single":
                return judge_at_once(self._toolkit, instruction, run)
            verdict = EvidenceSearch(self._toolkit, instruction, run).verdict(
                [self._notes(step) for step in run]
            )
        except REQUEST_REFUSED as error:
            return abstention(str(error))
        return self._reward.applied(verdict) if self._reward else verdict

    def _step(self, number: int) -> Step:
        (_, before), (move, after) = self._moves[number - 1], self._moves[number]
        actions = parse_actions(move.action) if move.actions is None else move.actions
        return Step(number, number, move.words, move.action, actions, before, after, False, move.refusal)

    def _notes(self, step: Step) -> StepDescriptions:
        return StepDescriptions(self._start(ground, step), self._start(condense, step))

    def _start(self, job: Callable[[Toolkit, Step], str], step: Step) -> Future[str]:
        with self._lock:
            work = self._work.get((job, step.number))
            if work is None or (work.done() and work.exception()):
                work = self._work[job, step.number] = self._toolkit.pool.submit(
                    partial(job, self._toolkit, step)
                )
            return work
