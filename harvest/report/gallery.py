"""The screenshots of one page: each distinct one is held once, and together they have a budget."""

import base64
from dataclasses import dataclass
from typing import Literal

from gaft import StepFacts, draw_step
from gaft.images import crop_step

BUDGET_BYTES = 6_000_000
MAX_WIDTH = 960
# Small, flat frames are both sharper and lighter as PNG.
MAX_PNG_BYTES = 24_000
JPEG_QUALITY = 70


@dataclass(frozen=True)
class EmbeddedImage:
    id: str
    width: int
    height: int
    format: Literal["png", "jpeg"]
    base64: str


@dataclass(frozen=True)
class Shot:
    """A place for a screenshot. `absence` says why there is no picture."""

    picture: EmbeddedImage | None
    absence: str = ""


class Gallery:
    def __init__(self, room: int | None = None) -> None:
        self._pictures: dict[bytes, EmbeddedImage] = {}
        self._room = room or BUDGET_BYTES
        self.left_out = 0

    @property
    def pictures(self) -> tuple[EmbeddedImage, ...]:
        return tuple(self._pictures.values())

    def shot(self, step: StepFacts, side: Literal["before", "after"]) -> Shot:
        return self._hang(draw_step(step, side, max_width=MAX_WIDTH))

    def close_up(self, step: StepFacts) -> Shot:
        return self._hang(crop_step(step, max_width=MAX_WIDTH + 8))

    def _hang(self, png: bytes | None) -> Shot:
        if png is None:
            return Shot(None, "Frame missing")
        if png not in self._pictures:
            picture = _compress(png, f"picture-{len(self._pictures) + 1}")
            if len(picture.base64) > self._room:
                self.left_out += 1
                return Shot(None, "Left out to keep this file small")
            self._room -= len(picture.base64)
            self._pictures[png] = picture
        return Shot(self._pictures[png])


def _compress(png: bytes, name: str) -> EmbeddedImage:
    import cv2
    import numpy as np

    pixels = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR))
    height, width = pixels.shape[:2]
    if len(png) > MAX_PNG_BYTES:
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
        if len(jpeg) < len(png):
            return EmbeddedImage(name, width, height, "jpeg", base64.b64encode(jpeg).decode())
    return EmbeddedImage(name, width, height, "png", base64.b64encode(png).decode())
