"""Chooses the screenshots that a model is shown before it asks for any."""

from collections.abc import Mapping
from typing import Literal

from gaft import RunFacts, StepFacts, draw_step
from gaft.evidence import pack_evidence

SMALL_SCREEN = 640 * 480
CaptionedPng = tuple[str, bytes]


def choose_pictures(runs: Mapping[str, RunFacts], max_key_images: int, max_frames: int) -> list[CaptionedPng]:
    """Return every distinct frame if the screens are small and few enough, or else GAFT's key pictures."""
    if not runs:
        return []
    return _draw_distinct_frames(runs, max_frames) or [
        (image.caption, image.png) for image in pack_evidence(runs, max_images=max_key_images).images
    ]


def _draw_distinct_frames(runs: Mapping[str, RunFacts], max_frames: int) -> list[CaptionedPng]:
    uses: dict[bytes, list[tuple[str, StepFacts, Literal["before", "after"]]]] = {}
    for name, facts in runs.items():
        for step in facts.steps:
            before, after = step.step.before, step.step.after
            if not (before and after and step.size) or step.size.width * step.size.height > SMALL_SCREEN:
                return []
            try:
                uses.setdefault(before.read_bytes(), []).append((name, step, "before"))
                if step is facts.steps[-1]:
                    uses.setdefault(after.read_bytes(), []).append((name, step, "after"))
            except OSError:
                return []
            if len(uses) > max_frames:
                return []
    pictures = []
    for (name, step, view), *other_uses in uses.values():
        caption = f"Run {name}, step {step.step.number}: the screen {view} it."
        if same := ", ".join(f"{run} {side} step {other.step.number}" for run, other, side in other_uses):
            caption += f" Marks aside, it is also that of {same}."
        if png := draw_step(step, view):
            pictures.append((caption, png))
    return pictures
