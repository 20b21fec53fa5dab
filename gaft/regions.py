"""Rectangles on a screen."""

import math
from dataclasses import dataclass

from gaft.actions import Point


@dataclass(frozen=True)
class Region:
    """A rectangle in screen pixels, from the top left."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        """The first column past the rectangle."""
        return self.x + self.width

    @property
    def bottom(self) -> int:
        """The first row past the rectangle."""
        return self.y + self.height

    def distance_to(self, point: Point) -> float:
        """Return the distance from the rectangle's nearest pixel, which is 0 inside it."""
        across = max(self.x - point.x, 0, point.x - self.right + 1)
        down = max(self.y - point.y, 0, point.y - self.bottom + 1)
        return math.hypot(across, down)

    def joined(self, other: "Region") -> "Region":
        """Return the smallest rectangle that holds both."""
        x, y = min(self.x, other.x), min(self.y, other.y)
        return Region(x, y, max(self.right, other.right) - x, max(self.bottom, other.bottom) - y)

    def overlap(self, other: "Region") -> "Region | None":
        """Return the rectangle that both hold, if any."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        width, height = min(self.right, other.right) - x, min(self.bottom, other.bottom) - y
        return Region(x, y, width, height) if width > 0 and height > 0 else None

    def __str__(self) -> str:
        return f"{self.width}x{self.height} at ({self.x}, {self.y})"

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns that cut it out of a picture."""
        return slice(max(self.y, 0), self.bottom), slice(max(self.x, 0), self.right)

    def grown(self, margin: int) -> "Region":
        return Region(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)
