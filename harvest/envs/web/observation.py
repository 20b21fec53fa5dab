"""Makes the agent's observation of a web page."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from playwright.sync_api import Error, Frame, Page

from gaft.actions import ElementRef, Point
from harvest.envs.browser.chromium import capture_screenshot
from harvest.envs.web.tabs import Tabs, call_page_script
from harvest.envs.web.taskfile import RefusedActionError
from harvest.masking import Masker
from harvest.records import Element, Observation

MAX_NAME_CHARACTERS = 500


class PageObserver:
    """Reads the active tab's screenshot and the elements of all its frames, with secrets masked."""

    def __init__(self, tabs: Tabs, secrets: Mapping[str, str]) -> None:
        self._tabs, self._secrets, self._mask = tabs, secrets, Masker(secrets)
        self._frames: list[Frame] = []

    def locate(self, element: ElementRef | None) -> tuple[Frame, int]:
        """Return an element's frame, and its number there. `f2-12` is element 12 of the second frame."""
        prefix, _, number = (element.id if element else "").removeprefix("ref_").rpartition("-")
        frames = {"": self._tabs.page.main_frame} | {f"f{n}": f for n, f in enumerate(self._frames, 1)}
        if prefix not in frames or not number.isdecimal():
            raise RefusedActionError(f"The page has no {element or 'such element'}.")
        return frames[prefix], int(number)

    def observe(self, instruction: str, page: Page) -> Observation:
        title, elements = self._read_title_and_elements(page.main_frame, "")
        for frame in page.frames[1:]:
            with contextlib.suppress(Error):  # a frame may come and go at any time
                elements += self._child_frame_elements(frame, page)
        image, pages = capture_screenshot(self._tabs.devtools(page)), self._tabs.context.pages
        extra = {
            "title": title,
            "tabs": [self._mask(each.url) for each in pages],
            "tab": pages.index(page) if page in pages else 0,
            "viewport": [int.from_bytes(image[start : start + 4]) for start in (16, 20)],
        }
        tree = "\n".join(_tree_lines(elements))
        return Observation(instruction, image, tuple(elements), tree, self._mask(page.url), extra)

    def _read_title_and_elements(self, frame: Frame, prefix: str) -> tuple[str, list[Element]]:
        report = call_page_script(frame, "observe")
        if (masked := self._mask(report)) != report:
            call_page_script(frame, "hide", list(map(list, self._secrets.items())))
            masked = self._mask(call_page_script(frame, "observe"))
        document = json.loads(masked)
        for row in document["rows"]:
            row[1], row[-1] = row[1][:MAX_NAME_CHARACTERS], row[-1] and prefix + row[-1]
        return document["title"], [Element(*row) for row in document["rows"]]

    def _child_frame_elements(self, frame: Frame, page: Page) -> Iterator[Element]:
        if frame not in self._frames:
            self._frames.append(frame)
        if not frame.url or (origin := frame_origin(frame)) is None:
            return
        width, height = page.evaluate("[innerWidth, innerHeight]")
        _, elements = self._read_title_and_elements(frame, f"f{self._frames.index(frame) + 1}-")
        for moved in (replace(each, x=each.x + origin.x, y=each.y + origin.y) for each in elements):
            on_screen = 0 <= moved.centre.x < width and 0 <= moved.centre.y < height
            yield replace(moved, showing=moved.showing and on_screen)


def frame_origin(frame: Frame) -> Point | None:
    """Return where a frame's content begins on the screen, or None if it is not drawn."""
    if frame.parent_frame is None:
        return Point(0, 0)
    owner = frame.frame_element()
    if not (box := owner.bounding_box()):
        return None
    left, top = owner.evaluate(
        "e => [e.clientLeft + parseFloat(getComputedStyle(e).paddingLeft),"
        " e.clientTop + parseFloat(getComputedStyle(e).paddingTop)]"
    )
    return Point(round(box["x"] + left), round(box["y"] + top))


def _tree_lines(elements: Sequence[Element]) -> Iterator[str]:
    """Yield a line for each element, such as `[12] textbox 'City', value='Paris'`."""
    for each in elements:
        if not each.id:
            yield f"    option {each.name!r}" if each.role == "option" else each.name
            continue
        states = {f"value={each.value!r}": each.value, "checked": each.checked, "focused": each.focused}
        states |= {"disabled": not each.interactive, "not in view": not each.showing}
        yield ", ".join([f"[{each.id}] {each.role} {each.name!r}", *filter(states.get, states)])
