"""Finds where two pictures of one size differ beyond compression noise, and whether they merely scrolled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gaft.actions import Point
from gaft.pixels import Pixels, Region, Window

# Levels out of 255. The first is low enough for a pale highlight; the second applies after smoothing.
CLEAN_THRESHOLD = 12
NOISY_THRESHOLD = 28
# Drawing leaves few lone changed pixels; lossy compression scatters them along every edge.
NOISY_SPECKS = 40
# Changed pixels within twice this distance belong to one region, as the letters of a word do.
GROUPING_RADIUS = 3
# A faint difference amid noise is real only if it alters the picture's structure.
FAINT_THRESHOLD = 48
SAME_STRUCTURE = 0.9
SSIM_WINDOW = 7
# Noise never fills a strip this wide, and a pale highlight does.
BLOCK_WIDTH = 16
MAX_NOISE_CHECKS = 200
# Compression rings around a mark at less than this share of the mark's own contrast.
RINGING_SHARE = 0.33

MIN_PANE_PIXELS = 40
# Of the pixels that changed, the share that a shift may leave unexplained: borders and a scroll bar.
MAX_UNEXPLAINED_SHARE = 0.1
SCROLL_THRESHOLD = 32
SCROLL_CANDIDATES = 8
# Every fourth line along the direction of travel shows as much as all of them.
SCROLL_STRIDE = 4


@dataclass(frozen=True)
class ChangedArea:
    """A cluster of changed pixels: its bounds, and the pictures and the mask within them."""

    region: Region
    old: Pixels
    new: Pixels
    mask: Pixels
    noisy: bool = False

    @property
    def pixel_count(self) -> int:
        return cv2.countNonZero(self.mask)

    def strongest_part(self) -> "ChangedArea":
        """Return the area without its faint fringe, such as a shadow or a halo from compression."""
        strength = cv2.absdiff(self.old, self.new).max(axis=2)
        strong = (strength > RINGING_SHARE * strength.max()).view("uint8")
        inner = Region(*cv2.boundingRect(strong))
        region = Region(self.region.x + inner.x, self.region.y + inner.y, inner.width, inner.height)
        return ChangedArea(region, self.old[inner.window], self.new[inner.window], strong[inner.window])


def find_changed_areas(old: Pixels, new: Pixels, lossy: bool) -> list[ChangedArea]:
    """Return the clusters of changed pixels. `lossy` says that the files' format may have added noise."""
    windows = list(_windows_with_changes(old, new))
    masks = [_difference_mask(old[window], new[window], CLEAN_THRESHOLD) for window in windows]
    noisy = sum(map(_count_isolated_pixels, masks)) > (NOISY_SPECKS // 4 if lossy else NOISY_SPECKS)
    if noisy:
        masks = [_denoise_mask(old[w], new[w], mask) for w, mask in zip(windows, masks, strict=True)]
    areas = [area for pair in zip(windows, masks, strict=True) for area in _cluster_changes(old, new, *pair)]
    if noisy and len(areas) <= MAX_NOISE_CHECKS:
        areas = [area for area in areas if not _is_noise(old, new, area.region)]
    return [replace(area, noisy=True) for area in areas] if lossy or noisy else areas


def _windows_with_changes(old: Pixels, new: Pixels) -> Iterator[Window]:
    """Yield windows that hold every unequal pixel. Most steps touch little, and the rest is then free."""
    height, width = old.shape[:2]
    word = np.dtype(np.uint64 if width % 8 == 0 else np.uint8)
    unequal = old.reshape(height, -1).view(word) != new.reshape(height, -1).view(word)
    rows = np.flatnonzero(unequal.any(axis=1))
    margin = GROUPING_RADIUS + 1
    for band in np.split(rows, np.flatnonzero(np.diff(rows) > 2 * margin) + 1) if rows.size else ():
        top, bottom = int(band[0]), int(band[-1]) + 1
        columns = np.flatnonzero(unequal[top:bottom].any(axis=0))
        left, right = int(columns[0]) * word.itemsize // 3, (int(columns[-1]) + 1) * word.itemsize // 3 + 1
        yield slice(max(top - margin, 0), bottom + margin), slice(max(left - margin, 0), right + margin)


def _difference_mask(old: Pixels, new: Pixels, threshold: int) -> Pixels:
    """Return 255 where any channel differs, since two colours can share a grey level."""
    over = cv2.threshold(cv2.absdiff(old, new), threshold, 255, cv2.THRESH_BINARY)[1]
    return cv2.threshold(cv2.cvtColor(over, cv2.COLOR_BGR2GRAY), 0, 255, cv2.THRESH_BINARY)[1]


def _count_isolated_pixels(mask: Pixels) -> int:
    around = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
    specks = cv2.countNonZero(cv2.subtract(mask, cv2.dilate(mask, around)))
    # Redrawn text has a few lone pixels too, among very many that are not.
    return specks if 100 * specks > cv2.countNonZero(mask) else 0


def _denoise_mask(old: Pixels, new: Pixels, mask: Pixels) -> Pixels:
    """Return the part of the mask that compression noise does not explain."""
    # Compression errors alternate in sign, so averaging cancels them and spares real strokes.
    smooth_old, smooth_new = cv2.blur(old, (3, 3)), cv2.blur(new, (3, 3))
    strokes = cv2.bitwise_and(_difference_mask(smooth_old, smooth_new, NOISY_THRESHOLD), mask)
    blocks = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((5, BLOCK_WIDTH), np.uint8))
    return cv2.bitwise_or(strokes, blocks)


def _cluster_changes(old: Pixels, new: Pixels, window: Window, mask: Pixels) -> Iterator[ChangedArea]:
    side = 2 * GROUPING_RADIUS + 1
    grown = cv2.dilate(mask, np.ones((side, side), np.uint8))
    for outline in cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, across, down = cv2.boundingRect(outline)
        dx, dy, width, height = cv2.boundingRect(mask[top : top + down, left : left + across])
        own = mask[top + dy : top + dy + height, left + dx : left + dx + width]
        region = Region(window[1].start + left + dx, window[0].start + top + dy, width, height)
        yield ChangedArea(region, old[region.window], new[region.window], own)


def _is_noise(old: Pixels, new: Pixels, region: Region) -> bool:
    around = region.grown(SSIM_WINDOW // 2).window
    ours, theirs = old[around], new[around]
    if region.width >= BLOCK_WIDTH or min(ours.shape[:2]) < SSIM_WINDOW:
        return False
    if cv2.absdiff(cv2.blur(ours, (3, 3)), cv2.blur(theirs, (3, 3))).max() > FAINT_THRESHOLD:
        return False
    from skimage.metrics import structural_similarity

    return bool(structural_similarity(ours, theirs, win_size=SSIM_WINDOW, channel_axis=2) > SAME_STRUCTURE)


def find_scroll(old: Pixels, new: Pixels, regions: list[Region]) -> Point | None:
    """Return how far the content within the regions moved, if it moved along one axis as a whole."""
    rows = slice(min(region.y for region in regions), max(region.bottom for region in regions))
    columns = slice(min(region.x for region in regions), max(region.right for region in regions))
    ours, theirs = old[rows, columns, 1], new[rows, columns, 1]
    if min(ours.shape) < MIN_PANE_PIXELS:
        return None
    if down := _vertical_shift(ours[:, ::SCROLL_STRIDE].copy(), theirs[:, ::SCROLL_STRIDE].copy()):
        return Point(0, down)
    across = _vertical_shift(*(cv2.transpose(image[::SCROLL_STRIDE].copy()) for image in (ours, theirs)))
    return Point(across, 0) if across else None


def _vertical_shift(old: Pixels, new: Pixels) -> int:
    """Return by how many rows the content moved down, or 0 if no shift explains the change."""
    height = len(old)
    profiles = (cv2.reduce(image, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32F).ravel() for image in (old, new))
    ours, theirs = map(np.diff, profiles)
    shifts = np.arange(2 - height, height - 1)
    possible = (np.abs(shifts) >= 2) & (np.abs(shifts) <= 0.85 * height)
    # Scaled by what overlaps, or else the rows of a list would always seem to have moved by less than one.
    ones = np.ones_like(ours)
    energy = np.correlate(theirs**2, ones, "full").astype(float) * np.correlate(ones, ours**2, "full")
    fits = np.where(possible, np.correlate(theirs, ours, "full") / np.sqrt(energy + 1), 0)
    changed = cv2.threshold(cv2.absdiff(old, new), SCROLL_THRESHOLD, 255, cv2.THRESH_BINARY)[1]
    best, least = 0, MAX_UNEXPLAINED_SHARE
    for shift in shifts[np.argsort(-fits)[:SCROLL_CANDIDATES]].tolist():
        source = slice(max(-shift, 0), height - max(shift, 0))
        target = slice(max(shift, 0), height - max(-shift, 0))
        difference = cv2.absdiff(old[source], new[target])
        wrong = cv2.threshold(difference, SCROLL_THRESHOLD, 255, cv2.THRESH_BINARY)[1]
        # Both ends must agree, or else whatever vanished would seem to have moved off a blank background.
        share = max(
            (cv2.countNonZero(cv2.bitwise_and(wrong, changed[rows])) + 2)
            / (cv2.countNonZero(changed[rows]) + 2)
            for rows in (source, target)
        )
        if share < least and abs(shift) >= 2:
            best, least = shift, share
    return best
