"""Tell an application's response from what a desktop redraws by itself: pointer, caret and clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from gaft.actions import Point
from gaft.differences import ChangedArea
from gaft.pixels import Pixels, Size
from gaft.regions import Region

# Anything smaller is a browser viewport, whose screenshots show the page alone.
MIN_DESKTOP_SIZE = Size(640, 480)

# A pointer or a caret is taller than a ticked box or a character of ordinary text.
POINTER_HEIGHT = 14
CARET_HEIGHT = 12
CARET_WIDTH = 3
SPECK_AREA = 2
# The tallest pointer is this share of the screen's height, and never less than this many pixels.
TALLEST_POINTER = 0.045, 34
# Pointers are black and white, so where one covers the screen, colour cannot grow.
COLOUR_GAIN = 60
COLOURED_PIXELS = 12
BEHIND_TIP_PIXELS = 6

# Clocks sit in a panel along the top or the bottom. Shares of the screen's height, and least pixels.
PANEL_DEPTH = 0.04, 44
CLOCK_HEIGHT = 0.03, 32
CLOCK_WIDTH = 0.12, 120


@dataclass(frozen=True)
class PointerMove:
    """Where the pointer was in each of two frames; None where that is not known."""

    start: Point | None = None
    end: Point | None = None


def drop_distractions(
    patches: Sequence[ChangedArea], size: Size, pointer: PointerMove, thin_marks: bool = False
) -> list[ChangedArea]:
    """Return the patches that neither the pointer, a caret nor a clock explains.

    `thin_marks` says that the step may have typed or erased something shaped like a caret, such as an "l".
    """
    if size.width < MIN_DESKTOP_SIZE.width or size.height < MIN_DESKTOP_SIZE.height:
        return list(patches)
    tallest = _extent(TALLEST_POINTER, size)
    left = [
        patch
        for patch in patches
        if not _is_pointer(patch, pointer, tallest, size)
        and not _is_clock(patch.region, size, pointer.end)
        and (thin_marks or not _is_caret_or_speck(patch))
    ]
    # A pointer that came from an unknown place left a gap of its own shape there.
    if pointer.start is None and pointer.end is not None and len(left) == 1:
        gap = left[0].region
        arrived = any(_is_pointer(patch, pointer, tallest, size) for patch in patches)
        shaped = POINTER_HEIGHT <= gap.height <= tallest and gap.width <= 1.1 * gap.height
        if arrived and shaped and not _gains_colour(left[0].new, left[0].old):
            return []
    return left


def _extent(limit: tuple[float, int], size: Size) -> int:
    return max(round(limit[0] * size.height), limit[1])


def _is_caret_or_speck(patch: ChangedArea) -> bool:
    region = patch.region
    if region.width * region.height <= SPECK_AREA:
        return True
    if not CARET_HEIGHT <= region.height <= 8 * CARET_HEIGHT or region.width > 3 * CARET_WIDTH:
        return False
    return patch.core().region.width <= max(CARET_WIDTH, region.height // 10)


def _is_pointer(patch: ChangedArea, pointer: PointerMove, tallest: int, size: Size) -> bool:
    start, end, region = pointer.start, pointer.end, patch.region
    if end is None or max(region.width, region.height) > 2 * tallest + 8:
        return False
    if all(place is None or region.distance_to(place) > 4 for place in (start, end)):
        return False
    if patch.noisy:
        patch = patch.core()
        region = patch.region
    at_edge = region.bottom == size.height or region.right == size.width or 0 in (region.x, region.y)
    gains, loses = _gains_colour(patch.old, patch.new), _gains_colour(patch.new, patch.old)
    if start == end:
        # It may change its shape where it stands. So may a box under it, but that is no taller than wide.
        upright = region.width < 0.85 * region.height and not (gains or loses)
        return upright and _has_pointer_shape(patch, end, tallest, False)
    # A pointer that barely moved uncovers about as much colour as it covers.
    if start is not None and start.distance_to(end) < POINTER_HEIGHT and gains != loses:
        return False
    if not gains and _has_pointer_shape(patch, end, tallest, at_edge):
        return True
    if start is None:
        return False
    if not loses and _has_pointer_shape(patch, start, tallest, at_edge):
        return True
    # After a short move the two traces touch, and make one patch that is no larger than the move explains.
    width, height = region.width - abs(end.x - start.x), region.height - abs(end.y - start.y)
    touching = all(region.distance_to(point) <= 3 for point in (start, end))
    own_size = POINTER_HEIGHT - 2 <= height <= tallest and 0 < width <= height
    hanging = region.y >= min(start.y, end.y) - (4 if width > 0.6 * height else height // 2 + 2)
    return touching and own_size and hanging and gains == loses


def _has_pointer_shape(patch: ChangedArea, point: Point, tallest: int, at_edge: bool) -> bool:
    """An arrow or a hand hangs below its position; a text cursor or a cross is centred on it."""
    region = patch.region
    if region.distance_to(point) > 4 or max(region.width, region.height) > tallest:
        return False
    if at_edge:
        return True
    above, before = point.y - region.y, point.x - region.x
    if region.height < POINTER_HEIGHT - 2:
        return False
    hanging = above <= 2 + region.height / 12 and before <= 0.55 * region.width
    if hanging and region.width <= 1.25 * region.height:
        return not _reaches_behind(patch.core(), point)
    centred = abs(above - region.height / 2) <= 3 and abs(before - region.width / 2) <= 3
    if not centred or region.height < POINTER_HEIGHT:
        return False
    corner = max(2, region.width // 5)
    open_corners = not (patch.mask[:corner, :corner].any() or patch.mask[-corner:, :corner].any())
    is_cross = open_corners and patch.count < 0.65 * region.width * region.height
    return region.width <= 0.65 * region.height or is_cross


def _reaches_behind(patch: ChangedArea, tip: Point) -> bool:
    """A box that changes under the pointer shows to the left of its tip, where no arrow or finger is."""
    region = patch.region
    behind = patch.mask[: max(0, tip.y + 2 - region.y), : max(0, tip.x - 2 - region.height // 32 - region.x)]
    return int(behind.sum()) >= BEHIND_TIP_PIXELS


def _gains_colour(old: Pixels, new: Pixels) -> bool:
    import numpy as np

    before, after = (np.ptp(image, axis=2).astype(int) for image in (old, new))
    return int((after - before > COLOUR_GAIN).sum()) >= COLOURED_PIXELS


def _is_clock(region: Region, size: Size, pointer: Point | None) -> bool:
    depth = _extent(PANEL_DEPTH, size)
    in_panel = region.bottom <= depth or region.y >= size.height - depth
    small = region.height <= _extent(CLOCK_HEIGHT, size) and region.width <= _extent(CLOCK_WIDTH, size)
    return in_panel and small and (pointer is None or region.distance_to(pointer) > depth)
