"""The marked screenshots on a page: embedded in an offline file, or else drawn when a browser asks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import quote

from gaft import StepFacts, draw_step
from gaft.images import CROP, CROP_GAP, crop_step
from gaft.pixels import frame_size
from harvest.jpeg import compress_png, data_url
from harvest.report.library import RunLibrary

BUDGET_BYTES = 6_000_000
DIAGNOSIS_BUDGET_BYTES = 20_000_000
MAX_WIDTH = 960
# Small, flat frames are both sharper and lighter as PNG.
MAX_PNG_BYTES = 24_000
JPEG_QUALITY = 70
MISSING, LEFT_OUT = "Frame missing", "Left out to keep this file small"
View = Literal["before", "after", "close-up"]


@dataclass(frozen=True)
class Picture:
    """A screenshot, and the `link` that opens it in the viewer.

    An offline file stores it once, and draws it by its `id`. A served one has none, and its size is a guess.
    """

    id: str | None
    url: str
    width: int
    height: int
    link: str | None = None


Screenshot = Picture | str
"""A screenshot on a page, or the reason why it is absent."""


class Gallery:
    """Gives a page its screenshots. An offline file gets each once, until their budget of bytes is spent."""

    def __init__(self, runs: RunLibrary, link: Callable[[str, int], str | None], served: bool) -> None:
        self._runs, self._link, self._served = runs, link, served
        self.pictures: dict[bytes, Picture] = {}
        self._bytes = self.left_out = 0

    def screenshot(
        self, run_id: str, step: int, side: Literal["before", "after"], through: int | None = None
    ) -> Screenshot:
        """Return the screen before or after a step. Step -1 is the last.

        With `through`, the actions of the steps up to that one are marked too.
        """
        return self._picture(run_id, step, side, through or 0)

    def close_up(self, run_id: str, step: int) -> Screenshot:
        """Return the surroundings of a step's action, before it and after."""
        return self._picture(run_id, step, "close-up", 0)

    def _picture(self, run_id: str, step: int, view: View, through: int) -> Screenshot:
        steps = self._runs.listed[run_id].steps if run_id in self._runs.listed else 0
        if not 1 <= (step := steps if step == -1 else step) <= steps:
            return MISSING
        link = f"{self._link(run_id, step)}{'&side=after' if view == 'after' else ''}"
        if self._served:
            url = f"pictures/{quote(run_id, safe='')}/{step}/{through}/{view}?v={self._runs.stamp}"
            size = (2 * CROP.width + CROP_GAP, CROP.height) if view == "close-up" else self._runs.usual_size
            return Picture(None, url, *size, link)
        if self.left_out:  # it is full, and drawing a picture only to leave it out takes time
            self.left_out += 1
            return LEFT_OUT
        picture = self._embed(draw(self._runs, run_id, step, view, through))
        return picture if isinstance(picture, str) else replace(picture, link=link)

    def _embed(self, png: bytes | None) -> Screenshot:
        if png is None or (size := frame_size(png)) is None:
            return MISSING
        if png not in self.pictures:
            url = data_url(compress(png))
            if self._bytes + len(url) > (DIAGNOSIS_BUDGET_BYTES if self._runs.is_imported else BUDGET_BYTES):
                self.left_out += 1
                return LEFT_OUT
            self._bytes += len(url)
            self.pictures[png] = Picture(f"picture-{len(self.pictures) + 1}", url, *size)
        return self.pictures[png]


def draw(runs: RunLibrary, run_id: str, step: int, view: View, through: int) -> bytes | None:
    """Return a PNG of a step with its marks, or None if there is no such frame."""
    if (run := runs.run(run_id)) is None or not 1 <= step <= len(run.steps):
        return None
    if view == "before":  # it shows only the actions, so no frames need comparing
        actions = tuple(
            action for each in run.steps[step - 1 : max(step, through)] for action in each.actions
        )
        return draw_step(
            StepFacts(replace(run.steps[step - 1], actions=actions), None, False), view, MAX_WIDTH
        )
    if (facts := runs.facts(run_id)) is None:
        return None
    if view == "after":
        return draw_step(facts.steps[step - 1], view, MAX_WIDTH)
    return crop_step(facts.steps[step - 1], max_width=MAX_WIDTH + CROP_GAP)


def compress(png: bytes) -> bytes:
    return compress_png(png, MAX_PNG_BYTES, JPEG_QUALITY)
