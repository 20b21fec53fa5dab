"""Draws a step's frames, marked with its action and with what changed."""

from collections.abc import Sequence
from typing import Literal

from gaft.actions import Point
from gaft.errors import InvalidArgumentError
from gaft.pixels import Pixels, Region, Size, decode_image, read_frame
from gaft.steps import StepFacts

Side = Literal["before", "after"]

# Blue, green, red. Magenta and orange are rare in interfaces, and easy to tell apart.
ACTION_COLOUR = (200, 0, 255)
CHANGE_COLOUR = (0, 140, 255)
# More boxes than this hide the picture.
MAX_REGIONS = 12
# A crop holds at least this much, so that a control is seen with its neighbours.
CROP = Size(480, 300)
CROP_GAP = 8


def draw_step(
    facts: StepFacts, side: Side, max_width: int = 1280, *, region: Region | None = None
) -> bytes | None:
    """Return a PNG of one of the step's frames, or None if that frame is missing or unreadable.

    The before frame has a ring at each point of the action, and the after frame a box around each changed
    region. `region` crops it. A picture wider than `max_width` is shrunk; none is enlarged.
    A `region` outside the frame, or another argument out of range, raises ValueError.
    """
    canvas = _annotated_frame(facts, side, max_width, region)
    return None if canvas is None else _encode_png(canvas)


def crop_step(facts: StepFacts, region: Region | None = None, max_width: int = 1280) -> bytes | None:
    """Return a PNG of one place before the step (left) and after it (right); None without both frames.

    The place is `region`, or else the surroundings of the action or of the largest change. A `region` too
    wide for that has before above after. If the screen changed size, the place moves with it.
    """
    import numpy as np

    place = region or _default_crop_region(facts)
    if facts.change is None or facts.size is None or place is None:
        return None
    half = max(1, (max_width - CROP_GAP) // 2)
    stacked = region is not None and min(region.width, facts.size.width) > max(half, region.height)
    width = readable_width(place, max_width) if stacked else half
    later = _scaled_region(place, facts.size, facts.change.regions[0]) if facts.change.resized else place
    before = _annotated_frame(facts, "before", width, place)
    after = _annotated_frame(facts, "after", width, later)
    if before is None or after is None:
        return None
    top, left = (before.shape[0] + CROP_GAP, 0) if stacked else (0, before.shape[1] + CROP_GAP)
    shape = max(before.shape[0], top + after.shape[0]), max(before.shape[1], left + after.shape[1]), 3
    canvas = np.full(shape, 128, np.uint8)
    canvas[: before.shape[0], : before.shape[1]] = before
    canvas[top : top + after.shape[0], left : left + after.shape[1]] = after
    return _encode_png(canvas)


def readable_width(region: Region | None, max_width: int = 1280) -> int:
    """Return the width to allow a region. A low strip keeps its own, as shrinking would blur its text."""
    return max(max_width, region.width) if region and region.height <= CROP.height else max_width


def _scaled_region(region: Region, old: Size, new: Region) -> Region:
    across, down = new.width / old.width, new.height / old.height
    width, height = max(1, round(region.width * across)), max(1, round(region.height * down))
    return Region(int(region.x * across), int(region.y * down), width, height)


def _default_crop_region(facts: StepFacts) -> Region | None:
    """Return the surroundings of the action or, if it has no place on the screen, of the largest change."""
    size, point = facts.size, facts.step.point
    if size is None:
        return None
    if point is None or facts.off_screen:
        if facts.change is None or not facts.change.regions:
            return None
        largest = facts.change.regions[0]
        point = Point(largest.x + largest.width // 2, largest.y + largest.height // 2)
    width, height = min(CROP.width, size.width), min(CROP.height, size.height)
    x = min(max(point.x - width // 2, 0), size.width - width)
    return Region(x, min(max(point.y - height // 2, 0), size.height - height), width, height)


def _annotated_frame(facts: StepFacts, side: Side, max_width: int, region: Region | None) -> "Pixels | None":
    import cv2

    if side not in ("before", "after"):
        raise InvalidArgumentError(f'side must be "before" or "after", not {side!r}')
    if max_width < 1:
        raise InvalidArgumentError(f"max_width must be positive, not {max_width}")
    data = read_frame(facts.step.before if side == "before" else facts.step.after)
    if data is None or (frame := decode_image(data)) is None:
        return None

    height, width = frame.shape[:2]
    view = Region(0, 0, width, height).overlap(region or Region(0, 0, width, height))
    if view is None:
        raise InvalidArgumentError(f"{region} lies outside the {width}x{height} frame")
    scale = min(1.0, max_width / view.width)
    canvas = cv2.resize(frame, _scaled_size(width, height, scale), interpolation=cv2.INTER_AREA)
    if side == "before":
        _draw_marks(canvas, facts.step.points, (), scale)
    elif facts.change is not None:
        _draw_marks(canvas, (), facts.change.regions[:MAX_REGIONS], scale)
    across, down = _scaled_size(view.width, view.height, scale)
    return canvas[int(view.y * scale) :, int(view.x * scale) :][:down, :across]


def _scaled_size(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(1, round(width * scale)), max(1, round(height * scale))


def _encode_png(canvas: Pixels) -> bytes:
    import cv2

    return cv2.imencode(".png", canvas, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes()


def _draw_marks(canvas: Pixels, points: Sequence[Point], regions: Sequence[Region], scale: float) -> None:
    """Ring the points and box the regions. What lies outside the screen shows on its edge."""
    import cv2

    size = Size(canvas.shape[1], canvas.shape[0])
    stroke = max(1, round(size.width / 500))
    centres = [size.nearest_pixel(point.x * scale, point.y * scale) for point in points]
    for index, centre in enumerate(centres):
        if index:
            cv2.line(canvas, centres[index - 1], centre, ACTION_COLOUR, stroke, cv2.LINE_AA)
        cv2.circle(canvas, centre, 4 + 4 * stroke, ACTION_COLOUR, stroke + 1, cv2.LINE_AA)
        cv2.circle(canvas, centre, stroke, ACTION_COLOUR, cv2.FILLED)
    # The box stands clear of the region, which may be a single character.
    gap = stroke + 2
    for region in regions:
        first = size.nearest_pixel(region.x * scale - gap, region.y * scale - gap)
        last = size.nearest_pixel(region.right * scale + gap, region.bottom * scale + gap)
        cv2.rectangle(canvas, first, last, CHANGE_COLOUR, stroke)
