"""The viewer's screenshots. They are bare, so that equal screens are held once; the page draws the marks."""

import base64
import hashlib
from pathlib import Path

from gaft import Run
from gaft.pixels import decode, frame_size, read_frame
from harvest.report.gallery import MAX_PNG_BYTES

BUDGET_BYTES = 12_000_000
BUDGET_PIXELS = 1_000_000_000
"""Bounds the time spent on comparing frames: about 480 desktop screens."""
MIN_PIXELS = 250_000
MAX_WIDTH = 720
JPEG_QUALITY = 55


class ViewerFrames:
    def __init__(self) -> None:
        self.sources: list[str] = []
        self._numbers: dict[bytes, int | None] = {}
        self._bytes = self._pixels = 0

    @property
    def full(self) -> bool:
        return self._bytes >= BUDGET_BYTES or self._pixels >= BUDGET_PIXELS

    def charge(self, run: Run) -> None:
        size = frame_size(read_frame(run.steps[0].after)) if run.steps else None
        self._pixels += len(run.steps) * max(MIN_PIXELS, size.width * size.height if size else 0)

    def number_of(self, path: Path | None) -> int | None:
        """The frame's place in `sources`, or None if it cannot be read."""
        if (data := read_frame(path)) is None:
            return None
        if (key := hashlib.sha256(data).digest()) not in self._numbers:
            source = _source(data)
            self._numbers[key] = len(self.sources) if source else None
            if source:
                self.sources.append(source)
                self._bytes += len(source)
        return self._numbers[key]


def _source(data: bytes) -> str | None:
    import cv2

    kind, size = "png", frame_size(data)
    if not (data.startswith(b"\x89PNG") and len(data) <= MAX_PNG_BYTES and size and size.width <= MAX_WIDTH):
        if (pixels := decode(data)) is None:
            return None
        height, width = pixels.shape[:2]
        across = min(width, MAX_WIDTH)
        shrunk = cv2.resize(pixels, (across, max(1, height * across // width)), interpolation=cv2.INTER_AREA)
        kind, data = (
            "jpeg",
            cv2.imencode(".jpg", shrunk, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes(),
        )
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
