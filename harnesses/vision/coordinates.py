"""Models are trained to name a place on a screenshot in different ways."""

from __future__ import annotations

import math
import re
import struct
from dataclasses import dataclass

CONVENTION = None
"""Set this to "pixels", "grid", "fractions" or "resized" if the model's name does not tell."""

# The first pattern that is found in the name decides. Any other model is asked for pixels.
BY_NAME = (
    (r"opencua.(a3b|qwen2.7b)", "fractions"),
    (r"opencua|ui.?tars.1[._]5|qwen.?2[._]5.?vl", "resized"),
    (r"ui.?tars|qwen.?2.?vl|qwen.?3", "grid"),
)
GRID = 1000

# How the server resizes an image for the "resized" models, unless it was started with other limits.
PATCH = 28
MIN_PIXELS = 3136
MAX_PIXELS = 12_845_056


@dataclass(frozen=True)
class Space:
    """The screen's size in pixels, and in the model's own units."""

    screen: tuple[int, int]
    extent: tuple[int, int]

    def to_pixels(self, value: float, axis: int) -> int:
        pixels = round(value * self.screen[axis] / self.extent[axis])
        return pixels - 1 if value == self.extent[axis] else pixels  # the far edge is the last pixel


def space_for(model: str, screenshot: bytes) -> Space:
    screen = struct.unpack(">II", screenshot[16:24])  # from the PNG header
    named = next((kind for pattern, kind in BY_NAME if re.search(pattern, model.lower())), "pixels")
    extents = {"pixels": screen, "grid": (GRID, GRID), "fractions": (1, 1), "resized": resized(*screen)}
    return Space(screen, extents[CONVENTION or named])


def resized(width: int, height: int) -> tuple[int, int]:
    """The nearest size in whole patches, scaled if its area is out of bounds."""
    columns, rows = round(width / PATCH), round(height / PATCH)
    area = columns * rows * PATCH**2
    if not MIN_PIXELS <= area <= MAX_PIXELS:
        bound, whole = (MAX_PIXELS, math.floor) if area > MAX_PIXELS else (MIN_PIXELS, math.ceil)
        excess = math.sqrt(width * height / bound)
        columns, rows = (max(1, whole(side / excess / PATCH)) for side in (width, height))
    return columns * PATCH, rows * PATCH
