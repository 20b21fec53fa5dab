"""Checks screenshots. A broken one is the environment's fault, so no harness may be scored on it."""

import struct
import zlib

from harvest.errors import InfrastructureError
from harvest.records import Observation

_PNG, _JPEG, _JPEG_END = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"\xff\xd9"


def require_valid_screenshot(observation: Observation) -> None:
    image = observation.screenshot
    if not (_is_whole_png(image) or (image.startswith(_JPEG) and _JPEG_END in image[-64:])):
        raise InfrastructureError(
            f"The environment gave a screenshot that is not a whole PNG or JPEG: {len(image):,} bytes, "
            f"which begin {image[:16]!r}."
        )


def _is_whole_png(image: bytes) -> bool:
    """Check a PNG by the checksums of its chunks, which is far quicker than decoding it."""
    view, start = memoryview(image), len(_PNG)
    kinds: set[bytes] = set()
    while image.startswith(_PNG) and start + 12 <= len(image):
        length, kind = struct.unpack_from(">I4s", image, start)
        end = start + 8 + length
        if image[end : end + 4] != struct.pack(">I", zlib.crc32(view[start + 4 : end])):
            return False
        if kind == b"IEND":
            return {b"IHDR", b"IDAT"} <= kinds
        kinds.add(kind)
        start = end + 4
    return False
