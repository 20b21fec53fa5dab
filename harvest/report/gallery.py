"""The screenshots of one page."""

from dataclasses import dataclass
from typing import Literal

from gaft import StepFacts, draw_step
from gaft.images import crop_step
from gaft.pixels import frame_size
from harvest.jpeg import compress_png
from harvest.models.chat import Image

BUDGET_BYTES = 6_000_000
MAX_WIDTH = 960
# Small, flat frames are both sharper and lighter as PNG.
MAX_PNG_BYTES = 24_000
JPEG_QUALITY = 70


@dataclass(frozen=True)
class EmbeddedImage:
    """A picture that a page stores once, and draws by its `id`."""

    id: str
    width: int
    height: int
    image: Image


Screenshot = EmbeddedImage | str
"""A screenshot on a page, or the reason why it is absent."""


class Gallery:
    """Collects a page's screenshots, each distinct one once, until their budget of bytes is spent."""

    def __init__(self, max_bytes: int | None = None) -> None:
        self.pictures: dict[bytes, EmbeddedImage] = {}
        self._bytes_left = max_bytes or BUDGET_BYTES
        self.left_out = 0

    def screenshot(self, step: StepFacts, side: Literal["before", "after"]) -> Screenshot:
        return self._embed(draw_step(step, side, max_width=MAX_WIDTH))

    def close_up(self, step: StepFacts) -> Screenshot:
        return self._embed(crop_step(step, max_width=MAX_WIDTH + 8))

    def _embed(self, png: bytes | None) -> Screenshot:
        if png is None or (size := frame_size(png)) is None:
            return "Frame missing"
        if png not in self.pictures:
            image = Image(compress_png(png, MAX_PNG_BYTES, JPEG_QUALITY))
            if (needed := len(image.encoded)) > self._bytes_left:
                self.left_out += 1
                return "Left out to keep this file small"
            self._bytes_left -= needed
            self.pictures[png] = EmbeddedImage(f"picture-{len(self.pictures) + 1}", *size, image)
        return self.pictures[png]
