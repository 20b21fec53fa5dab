"""Tells an application's response from what a desktop redraws by itself: pointer, caret and clock."""

from collections.abc import Sequence

import numpy as np

from gaft.actions import Point, PointerMove
from gaft.differences import ChangedArea
from gaft.pixels import Pixels, Region, Size

# Anything smaller is a browser viewport, whose screenshots show the page alone.
MIN_DESKTOP_SIZE = Size(640, 480)

# A pointer or a caret is taller than a ticked box or a character of ordinary text.
POINTER_HEIGHT = 14
CARET_HEIGHT = 12
CARET_WIDTH = 3
SPECK_AREA = 2
# The tallest pointer is this share of the screen's height, and never less than this many pixels.
MAX_POINTER_HEIGHT = 0.045, 34
# Pointers are black and white, so where one covers the screen, colour cannot grow.
COLOUR_GAIN = 60
COLOURED_PIXELS = 12
BEHIND_TIP_PIXELS = 6

# Clocks sit in a panel along the top or the bottom. Shares of the screen's height, and minimum pixels.
PANEL_DEPTH = 0.04, 44
CLOCK_HEIGHT = 0.03, 32
CLOCK_WIDTH = 0.12, 120


def drop_pointer_caret_and_clock(
    areas: Sequence[ChangedArea], size: Size, pointer: PointerMove, typed_thin_marks: bool = False
) -> list[ChangedArea]:
    """Return the changed areas that neither the pointer, a caret nor a clock explains.

    `typed_thin_marks` says that the step may have typed or erased a mark like a caret, such as an "l".
    """
    if size.width < MIN_DESKTOP_SIZE.width or size.height < MIN_DESKTOP_SIZE.height:
        return list(areas)
    max_height = _scaled_limit(MAX_POINTER_HEIGHT, size)
    remaining = [
        area
        for area in areas
        if not _is_pointer(area, pointer, max_height, size)
        and not _is_clock(area.region, size, pointer.end)
        and (typed_thin_marks or not _is_caret_or_speck(area))
    ]
    # A pointer that came from an unknown place left a gap of its own shape there.
    if pointer.start is None and pointer.end is not None and len(remaining) == 1:
        gap = remaining[0].region
        arrived = any(_is_pointer(area, pointer, max_height, size) for area in areas)
        shaped = POINTER_HEIGHT <= gap.height <= max_height and gap.width <= 1.1 * gap.height
        if arrived and shaped and not _gains_colour(remaining[0].new, remaining[0].old):
            return []
    return remaining


def _scaled_limit(limit: tuple[float, int], size: Size) -> int:
    """Return a share of the screen's height, but at least a number of pixels."""
    return max(round(limit[0] * size.height), limit[1])


def _is_caret_or_speck(area: ChangedArea) -> bool:
    region = area.region
    if region.width * region.height <= SPECK_AREA:
        return True
    if not CARET_HEIGHT <= region.height <= 8 * CARET_HEIGHT or region.width > 3 * CARET_WIDTH:
        return False
    return area.strongest_part().region.width <= max(CARET_WIDTH, region.height // 10)


def _is_pointer(area: ChangedArea, pointer: PointerMove, max_height: int, size: Size) -> bool:
    start, end, region = pointer.start, pointer.end, area.region
    if end is None or max(region.width, region.height) > 2 * max_height + 8:
        return False
    if all(place is None or region.distance_to(place) > 4 for place in (start, end)):
        return False
    if area.noisy:
        area = area.strongest_part()
        region = area.region
    at_edge = region.bottom == size.height or region.right == size.width or 0 in (region.x, region.y)
    gains, loses = _gains_colour(area.old, area.new), _gains_colour(area.new, area.old)
    if start == end:
        # It may change its shape where it stands. So may a box under it, but that is no taller than wide.
        upright = region.width < 0.85 * region.height and not (gains or loses)
        return upright and _has_pointer_shape(area, end, max_height, False)
    # A pointer that barely moved uncovers about as much colour as it covers.
    if start is not None and start.distance_to(end) < POINTER_HEIGHT and gains != loses:
        return False
    if not gains and _has_pointer_shape(area, end, max_height, at_edge):
        return True
    if start is None:
        return False
    if not loses and _has_pointer_shape(area, start, max_height, at_edge):
        return True
    # After a short move the two traces touch, and make one area that is no larger than the move explains.
    width, height = region.width - abs(end.x - start.x), region.height - abs(end.y - start.y)
    touching = all(region.distance_to(point) <= 3 for point in (start, end))
    own_size = POINTER_HEIGHT - 2 <= height <= max_height and 0 < width <= height
    hanging = region.y >= min(start.y, end.y) - (4 if width > 0.6 * height else height // 2 + 2)
    return touching and own_size and hanging and gains == loses


def _has_pointer_shape(area: ChangedArea, point: Point, max_height: int, at_edge: bool) -> bool:
    """Whether the area is an arrow or hand below `point`, or a text cursor or cross centred on it."""
    region = area.region
    if region.distance_to(point) > 4 or max(region.width, region.height) > max_height:
        return False
    if at_edge:
        return True
    above, before = point.y - region.y, point.x - region.x
    if region.height < POINTER_HEIGHT - 2:
        return False
    hanging = above <= 2 + region.height / 12 and before <= 0.55 * region.width
    if hanging and region.width <= 1.25 * region.height:
        return not _extends_left_of_tip(area.strongest_part(), point)
    centred = abs(above - region.height / 2) <= 3 and abs(before - region.width / 2) <= 3
    if not centred or region.height < POINTER_HEIGHT:
        return False
    corner = max(2, region.width // 5)
    open_corners = not (area.mask[:corner, :corner].any() or area.mask[-corner:, :corner].any())
    is_cross = open_corners and area.pixel_count < 0.65 * region.width * region.height
    return region.width <= 0.65 * region.height or is_cross


def _extends_left_of_tip(area: ChangedArea, tip: Point) -> bool:
    """Whether pixels changed left of the pointer's tip, where only a control under it can be."""
    region = area.region
    behind = area.mask[: max(0, tip.y + 2 - region.y), : max(0, tip.x - 2 - region.height // 32 - region.x)]
    return int(behind.sum()) >= BEHIND_TIP_PIXELS


def _gains_colour(old: Pixels, new: Pixels) -> bool:
    before, after = (np.ptp(image, axis=2).astype(int) for image in (old, new))
    return int((after - before > COLOUR_GAIN).sum()) >= COLOURED_PIXELS


def _is_clock(region: Region, size: Size, pointer: Point | None) -> bool:
    depth, height, width = (_scaled_limit(limit, size) for limit in (PANEL_DEPTH, CLOCK_HEIGHT, CLOCK_WIDTH))
    in_panel = region.bottom <= depth or region.y >= size.height - depth
    small = region.height <= height and region.width <= width
    return in_panel and small and (pointer is None or region.distance_to(pointer) > depth)
