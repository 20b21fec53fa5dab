"""Shows the model its last few screens, each with the action that it took there. Needs Pillow 10.1."""

import base64
import io
import re
from collections import deque
from typing import Any

from PIL import Image, ImageDraw, ImageFont

FRAMES = 3
"""The present one included, which is never drawn on."""
FONT = ImageFont.load_default(14)
MAX_LABEL_CHARS = 32
CALL = re.compile(r"^pyautogui\.(\w+)\((.*)\)$", re.MULTILINE)
PLACE = re.compile(r"\(?(?:x=)?(\d+), (?:y=)?(\d+)")


class FrameWindow:
    """Holds the last marked frames of one task."""

    def __init__(self) -> None:
        self.frames: deque[str] = deque(maxlen=FRAMES - 1)

    def add(self, screenshot: bytes, actions: list[str]) -> None:
        self.frames.append("data:image/png;base64," + base64.b64encode(marked(screenshot, actions)).decode())

    def shown_in(self, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        parts: list[dict[str, Any]] = []
        for index, url in enumerate(self.frames):
            caption = f"The screen {len(self.frames) - index} step(s) ago, with your action drawn in red:"
            parts += [{"type": "text", "text": caption}, {"type": "image_url", "image_url": {"url": url}}]
        return [*messages[:-1], {**messages[-1], "content": [*parts, *messages[-1]["content"]]}]


def marked(screenshot: bytes, actions: list[str]) -> bytes:
    """A ring wherever the pointer went, a line for a drag, and a label for each other input."""
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    pen, radius, labels = ImageDraw.Draw(picture), max(8, min(picture.size) // 50), []
    pointer = None
    for name, arguments in CALL.findall("\n".join(actions)):
        place = PLACE.match(arguments.partition(", ")[2] if "scroll" in name else arguments)
        if place and name not in ("move", "moveRel", "drag", "dragRel"):
            x, y = min(int(place[1]), picture.width), min(int(place[2]), picture.height)
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), outline="red", width=radius // 4)
            if name == "dragTo" and pointer:
                pen.line((pointer, (x, y)), fill="red", width=radius // 4)
            pointer = (x, y)
        if "scroll" in name:
            labels.append(f"{name} {arguments.partition(',')[0]}")
        elif not place:
            labels.append(f"{name} {arguments}"[:MAX_LABEL_CHARS])
    if words := "\n".join(labels[:4]):
        _, _, width, height = pen.textbbox((0, 0), words, FONT)
        x, y = pointer or (0, picture.height)
        top = y + radius if y + radius + height < picture.height else y - radius - height - 2
        corner = (max(0, min(x, picture.width - width)), top)
        pen.rectangle(pen.textbbox(corner, words, FONT), fill="white")
        pen.text(corner, words, "red", FONT)
    picture.save(png := io.BytesIO(), "PNG", compress_level=3)
    return png.getvalue()
