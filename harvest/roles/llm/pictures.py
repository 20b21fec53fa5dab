"""Chooses the pictures that a model sees unasked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from gaft import RunFacts, StepFacts, draw_step
from gaft.evidence import pack_evidence

SMALL_SCREEN = 640 * 480


@dataclass(frozen=True)
class CaptionedImage:
    caption: str
    png: bytes


def choose_pictures(runs: Mapping[str, RunFacts], key: int, small: int) -> list[CaptionedImage]:
    """Every distinct frame if the screens are small and at most `small` differ, else `key` key pictures."""
    if not runs:
        return []
    return _every_frame(runs, small) or [
        CaptionedImage(image.caption, image.png) for image in pack_evidence(runs, max_images=key).images
    ]


def _every_frame(runs: Mapping[str, RunFacts], most: int) -> list[CaptionedImage]:
    places: dict[bytes, list[tuple[str, StepFacts, Literal["before", "after"]]]] = {}
    for name, facts in runs.items():
        for step in facts.steps:
            before, after = step.step.before, step.step.after
            if not (before and after and step.size) or step.size.width * step.size.height > SMALL_SCREEN:
                return []
            try:
                places.setdefault(before.read_bytes(), []).append((name, step, "before"))
                if step is facts.steps[-1]:
                    places.setdefault(after.read_bytes(), []).append((name, step, "after"))
            except OSError:
                return []
            if len(places) > most:
                return []
    pictures = []
    for (name, step, view), *twins in places.values():
        caption = f"Run {name}, step {step.step.number}: the screen {view} it."
        if same := ", ".join(f"{run} {side} step {other.step.number}" for run, other, side in twins):
            caption += f" Marks aside, it is also that of {same}."
        if png := draw_step(step, view):
            pictures.append(CaptionedImage(caption, png))
    return pictures
