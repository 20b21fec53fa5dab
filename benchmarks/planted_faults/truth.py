"""Finds the right step of a run: the first at which the healthy harness would have acted otherwise.

The healthy harness gets the run's recorded observations, and the stand-in answers it with the noise that it
had at that step of the run. A request that differs is not enough: the action must differ.
"""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from stand_in import DRAWS, reply_to

from faults import HEALTHY
from harvest.rollout.harness import observation_message
from harvest.rollout.replay.transcript import read_transcript

Messages = list[dict[str, str]]


def load_agent(harness: Path, complete: Callable[[Messages], str]) -> Any:
    """Return the agent of one of the benchmark's own harnesses, in this process, with that model."""
    with (
        patch.dict(sys.modules),
        patch.object(sys, "path", [str(harness), *sys.path]),
        patch.object(sys, "dont_write_bytecode", True),
    ):
        for file in harness.glob("*.py"):
            sys.modules.pop(file.stem, None)
        sys.modules["chat"] = SimpleNamespace(complete=complete)
        agent = importlib.import_module("agent").Agent()
    agent.reset()
    return agent


def right_step(run: Path, faulty_harness: Path) -> int | None:
    """Return the right step of a stored run, from 1. None if the fault changed none of its actions."""
    transcript = read_transcript(run)
    replies = (call.exchange.text for call in transcript.calls if call.exchange)
    draws = []

    def recorded_reply(messages: Messages) -> str:
        reply = next(replies)
        # The draws without a slip come first.
        draws.append(next(n for n in reversed(range(DRAWS)) if reply_to(messages[-1]["content"], n) == reply))
        return reply

    faulty = load_agent(faulty_harness, recorded_reply)
    healthy = load_agent(HEALTHY, lambda messages: reply_to(messages[-1]["content"], draws[-1]))
    screen = transcript.first
    for step, event in enumerate((each for each in transcript.events if each.output.kind == "action"), 1):
        obs = observation_message(screen.to_result(b""))["obs"]
        if faulty.predict(screen.instruction, obs)[1] != [event.output.text]:
            raise ValueError(f"{faulty_harness} does not repeat step {step} of {run}.")
        if healthy.predict(screen.instruction, obs)[1] != [event.output.text]:
            return step
        screen = event.screen
    return None
