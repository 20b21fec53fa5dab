"""Turns a run into chat rows: a screen from the user, then the harness's words and actions."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean, pstdev

from gaft import Run, Step
from harvest.records import digest, to_valid_utf8
from harvest.report.export.rows import AdvantageRow, ChatRow, ExportMessage, MessagePart, Provenance

FrameNamer = Callable[[Path | None], str]
"""Returns the path that a frame will have in the export."""
IMAGE = MessagePart(type="image")


def text_part(content: str) -> MessagePart:
    return MessagePart(type="text", text=to_valid_utf8(content))


def chat_rows(
    run: Run, provenance: Provenance, max_screens: int, name_frame: FrameNamer
) -> Iterator[ChatRow]:
    """Split a run into rows of up to `max_screens` turns. A later row opens with the actions so far."""
    turns = [list(steps) for _, steps in groupby(run.steps, lambda step: step.turn)]
    starts = range(0, len(turns), max_screens)
    for number, start in enumerate(starts, 1):
        shown, messages = turns[start : start + max_screens], []
        for index, turn in enumerate(shown):
            asked = (IMAGE,) if index else (IMAGE, text_part(_first_prompt(run, turns[:start])))
            messages.append(ExportMessage(role="user", content=asked))
            messages.append(ExportMessage(role="assistant", content=(text_part(_assistant_reply(turn)),)))
        yield ChatRow(
            id=f"{provenance.rollout}-{number}",
            messages=tuple(messages),
            images=tuple(name_frame(turn[0].before) for turn in shown),
            provenance=provenance,
            segment=number,
            segments=len(starts),
            executed=tuple(all(step.code and not step.error for step in turn) for turn in shown),
        )


def _first_prompt(run: Run, earlier: Sequence[Sequence[Step]]) -> str:
    done = [step.code for turn in earlier for step in turn if step.code and not step.error]
    return f"Task: {run.instruction}" + (f"\n\nActions so far:\n{_code_block(done)}" if done else "")


def _assistant_reply(turn: Sequence[Step]) -> str:
    said, actions = turn[0].text.strip(), [step.code for step in turn if step.code]
    if not actions or said.endswith(_code_block(actions)):
        return said
    return f"{said}\n{_code_block(actions)}".lstrip()


def _code_block(actions: Sequence[str]) -> str:
    return "\n".join(["```python", *actions, "```"])


def advantage_rows(runs: Sequence[Sequence[ChatRow]]) -> Iterator[AdvantageRow]:
    """Add its advantage to the rows of each run of a group whose scores are not all equal."""
    scores = [run[0].provenance.score for run in runs]
    mean, spread = fmean(scores), pstdev(scores)
    name = digest(sorted(run[0].provenance.rollout for run in runs))
    for run, score in zip(runs, scores, strict=True):
        for segment in run:
            yield AdvantageRow(
                **dict(segment),
                group=name,
                group_size=len(runs),
                reward=score,
                advantage=score - mean,
                normalised_advantage=(score - mean) / spread,
            )
