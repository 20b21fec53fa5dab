"""Recognises scrolling: a change that is the same content in another place."""

from __future__ import annotations

from functools import reduce
from typing import cast

from gaft.actions import Point
from gaft.pixels import Pixels
from gaft.regions import Region

MIN_PANE_PIXELS = 40
# Of the pixels that changed, the share that a shift may leave unexplained: borders and a scroll bar.
MAX_UNEXPLAINED_SHARE = 0.1
THRESHOLD = 32
CANDIDATES = 8
# Every fourth line along the direction of travel shows as much as all of them.
STRIDE = 4


def find_scroll(old: Pixels, new: Pixels, regions: list[Region]) -> Point | None:
    """Return how far the content within the regions moved, if it moved along one axis as a whole."""
    import cv2

    pane = reduce(Region.joined, regions)
    if min(pane.width, pane.height) < MIN_PANE_PIXELS:
        return None
    ours, theirs = old[pane.window][..., 1], new[pane.window][..., 1]
    if down := _vertical_shift(ours[:, ::STRIDE].copy(), theirs[:, ::STRIDE].copy()):
        return Point(0, down)
    across = _vertical_shift(
        *(cast(Pixels, cv2.transpose(image[::STRIDE].copy())) for image in (ours, theirs))
    )
    return Point(across, 0) if across else None


def _vertical_shift(old: Pixels, new: Pixels) -> int:
    """Return by how many rows the content moved down, or 0 if no shift explains the change."""
    import cv2
    import numpy as np

    height = len(old)
    profiles = (cv2.reduce(image, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32F).ravel() for image in (old, new))
    ours, theirs = map(np.diff, profiles)
    shifts = np.arange(2 - height, height - 1)
    possible = (np.abs(shifts) >= 2) & (np.abs(shifts) <= 0.85 * height)
    # Scaled by what overlaps, or else the rows of a list would always seem to have moved by less than one.
    ones = np.ones_like(ours)
    energy = np.correlate(theirs**2, ones, "full").astype(float) * np.correlate(ones, ours**2, "full")
    fits = np.where(possible, np.correlate(theirs, ours, "full") / np.sqrt(energy + 1), 0)
    changed = cv2.threshold(cv2.absdiff(old, new), THRESHOLD, 255, cv2.THRESH_BINARY)[1]
    best, least = 0, MAX_UNEXPLAINED_SHARE
    for shift in shifts[np.argsort(-fits)[:CANDIDATES]].tolist():
        source = slice(max(-shift, 0), height - max(shift, 0))
        target = slice(max(shift, 0), height - max(-shift, 0))
        wrong = cv2.threshold(cv2.absdiff(old[source], new[target]), THRESHOLD, 255, cv2.THRESH_BINARY)[1]
        # Both ends must agree, or else whatever vanished would seem to have moved off a blank background.
        share = max(
            (cv2.countNonZero(cv2.bitwise_and(wrong, changed[rows])) + 2)
            / (cv2.countNonZero(changed[rows]) + 2)
            for rows in (source, target)
        )
        if share < least and abs(shift) >= 2:
            best, least = shift, share
    return best
