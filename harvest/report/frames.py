"""The viewer's screenshots. They carry no marks, so that equal screens are stored once."""

import hashlib
from pathlib import Path

from gaft import Run
from gaft.pixels import frame_size, read_frame
from harvest.jpeg import to_jpeg
from harvest.models.chat import Image
from harvest.report.gallery import MAX_PNG_BYTES

BUDGET_BYTES = 12_000_000
BUDGET_PIXELS = 1_000_000_000
"""Bounds the time spent on comparing frames: about 480 desktop screens."""
MIN_PIXELS = 250_000
MAX_WIDTH = 720
JPEG_QUALITY = 55


class ViewerFrames:
    """Collects distinct frames as data URLs, within budgets of bytes and of pixels compared."""

    def __init__(self) -> None:
        self.urls: list[str] = []
        self._indices: dict[bytes, int | None] = {}
        self._bytes = self._pixels = 0

    @property
    def is_full(self) -> bool:
        return self._bytes >= BUDGET_BYTES or self._pixels >= BUDGET_PIXELS

    def count_pixels(self, run: Run) -> None:
        size = frame_size(read_frame(run.steps[0].after)) if run.steps else None
        self._pixels += len(run.steps) * max(MIN_PIXELS, size.width * size.height if size else 0)

    def add(self, path: Path | None) -> int | None:
        """Store a frame if it is new. Return its index in `urls`, or None if it cannot be read."""
        if (data := read_frame(path)) is None:
            return None
        if (key := hashlib.sha256(data).digest()) not in self._indices:
            url = _data_url(data)
            self._indices[key] = len(self.urls) if url else None
            if url:
                self.urls.append(url)
                self._bytes += len(url)
        return self._indices[key]


def _data_url(data: bytes) -> str | None:
    size = frame_size(data)
    small = data.startswith(b"\x89PNG") and len(data) <= MAX_PNG_BYTES and size and size.width <= MAX_WIDTH
    encoded = data if small else to_jpeg(data, JPEG_QUALITY, MAX_WIDTH)
    return Image(encoded).url if encoded else None
