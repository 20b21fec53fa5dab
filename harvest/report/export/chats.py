"""A run as a conversation: a screen from the user, then the harness's words and actions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from gaft import Run, Step
from harvest.records import to_valid_utf8
from harvest.report.export.rows import ExportMessage, Part, Provenance, Segment

Keep = Callable[[Path | None], str]
"""Copies a frame into the export, and gives its name there."""
IMAGE = Part(type="image")


def text(words: str) -> Part:
    return Part(type="text", text=to_valid_utf8(words))


def segments(run: Run, provenance: Provenance, screens: int, keep: Keep) -> Iterator[Segment]:
    """Each turn is an assistant's message exactly once. Later segments recall it by its actions alone."""
    turns = [list(steps) for _, steps in groupby(run.steps, lambda step: step.turn)]
    starts = range(0, len(turns), screens)
    for number, start in enumerate(starts, 1):
        own, messages = turns[start : start + screens], []
        for index, turn in enumerate(own):
            asked = (IMAGE,) if index else (IMAGE, text(_opening(run, turns[:start])))
            messages.append(ExportMessage(role="user", content=asked))
            messages.append(ExportMessage(role="assistant", content=(text(_reply(turn)),)))
        yield Segment(
            id=f"{provenance.rollout}-{number}",
            messages=tuple(messages),
            images=tuple(keep(turn[0].before) for turn in own),
            provenance=provenance,
            segment=number,
            segments=len(starts),
            executed=tuple(all(step.code and not step.error for step in turn) for turn in own),
        )


def _opening(run: Run, earlier: Sequence[Sequence[Step]]) -> str:
    done = [step.code for turn in earlier for step in turn if step.code and not step.error]
    return f"Task: {run.instruction}" + (f"\n\nActions so far:\n{_fenced(done)}" if done else "")


def _reply(turn: Sequence[Step]) -> str:
    said, actions = turn[0].text.strip(), [step.code for step in turn if step.code]
    if not actions or said.endswith(_fenced(actions)):
        return said
    return f"{said}\n{_fenced(actions)}".lstrip()


def _fenced(actions: Sequence[str]) -> str:
    return "\n".join(["```python", *actions, "```"])
