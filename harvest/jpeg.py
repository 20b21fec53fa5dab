"""Compresses screenshots for prompts and reports."""

import base64

from gaft.pixels import decode_image


def to_jpeg(image: bytes, quality: int, max_width: int | None = None) -> bytes | None:
    """Re-encode an image as JPEG, shrunk to `max_width`. Return None if it cannot be decoded."""
    import cv2

    if (pixels := decode_image(image)) is None:
        return None
    height, width = pixels.shape[:2]
    if max_width and width > max_width:
        size = (max_width, max(1, height * max_width // width))
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(pixels.dtype, copy=False)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def compress_png(png: bytes, max_bytes: int, quality: int) -> bytes:
    """Return a PNG of over `max_bytes` as JPEG, if that is smaller."""
    return png if len(png) <= max_bytes else min(png, to_jpeg(png, quality) or png, key=len)


def media_type(image: bytes) -> str:
    """Return the type of a PNG, JPEG or WebP image."""
    return {b"\xff": "image/jpeg", b"R": "image/webp"}.get(image[:1], "image/png")


def data_url(image: bytes) -> str:
    return f"data:{media_type(image)};base64,{base64.b64encode(image).decode()}"
