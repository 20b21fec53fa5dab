"""Carries out an agent's actions in the browser."""

import mimetypes
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

from playwright.sync_api import ElementHandle, Error, FilePayload, Page

from gaft import Action, ActionKind, Point
from gaft.actions import PIXELS_PER_CLICK
from harvest.envs.browser.input import WEB_KINDS, InputDevices, refusal_reason, turn_mouse_wheel
from harvest.envs.web.observation import PageObserver, frame_origin
from harvest.envs.web.tabs import PAGE_SCRIPT, Tabs, call_page_script
from harvest.envs.web.taskfile import RefusedActionError

ACTION_MILLISECONDS = 2000
MAX_TABS = 20
_NO_INPUT = (ActionKind.done, ActionKind.fail, ActionKind.look)
# The index of each option that the texts name, by label or else by value. Null for one that is not there.
_CHOICES = """(select, wanted) => wanted.map((text) => {
    const options = Array.from(select.options), plain = (words) => words.replace(/\\s+/g, " ").trim();
    const labelled = options.find((option) => plain(option.label) === plain(text));
    return (labelled || options.find((option) => option.value === text))?.index;
})"""
# A native drop-down opens outside the page, where no screenshot shows it.
_OPEN_IN_PAGE = """([x, y]) => {
    const select = document.elementFromPoint(x, y);
    if (select?.tagName !== "SELECT" || select.multiple || select.size > 1) return;
    const {width, height} = select.getBoundingClientRect(), sheet = new CSSStyleSheet();
    sheet.replaceSync("select::picker(select) { appearance: base-select; }");
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
    Object.assign(select.style, {appearance: "base-select", boxSizing: "border-box", width: `${width}px`,
        height: `${height}px`, minHeight: 0, padding: 0, whiteSpace: "nowrap", overflow: "hidden"});
}"""


class ActionExecutor:
    """Carries out parsed actions in the active tab. `files` are those that the agent may upload."""

    def __init__(self, tabs: Tabs, observer: PageObserver, files: Mapping[str, bytes]) -> None:
        self._tabs, self._observer, self._files = tabs, observer, files
        self._devices: dict[Page, InputDevices] = {}

    def perform(self, actions: Sequence[Action]) -> str | None:
        """Carry the actions out in order. If one is refused, skip the rest and return the reason."""
        if code := next((action for action in actions if action.kind is ActionKind.code), None):
            return f"This is no action that the browser knows: {code.text[:200]}"
        inputs = (a for a in actions if a.kind not in (*WEB_KINDS, *_NO_INPUT))
        device_inputs = tuple(replace(a, element=None, text="" if a.replaces else a.text) for a in inputs)
        if reason := refusal_reason(device_inputs):
            return reason
        try:
            for number, action in enumerate(actions):
                if number and (action.element or actions[number - 1].kind is ActionKind.click):
                    self._tabs.wait_until_idle()
                self._perform_one(action, self._tabs.page)
        except RefusedActionError as error:
            return str(error)
        except Error as error:
            return error.message.splitlines()[0]
        return None

    def _perform_one(self, action: Action, page: Page) -> None:
        match action.kind:
            case ActionKind.navigate:
                _navigate(page, action.text)
            case ActionKind.tab:
                self._change_tab(action.text)
            case ActionKind.dialog:
                self._tabs.next_dialog = (action.button == "accept", action.text)
            case ActionKind.upload:
                self._upload(action, page)
            case ActionKind.select:
                _select_option(self._element_handle(action), action.text)
            case ActionKind.type if action.replaces:
                handle = self._element_handle(action)
                if handle.evaluate("e => e.tagName === 'SELECT'"):
                    _select_option(handle, action.text)
                else:
                    handle.fill(action.text, timeout=ACTION_MILLISECONDS)
            case ActionKind.scroll if action.text:
                page.get_by_text(action.text).first.scroll_into_view_if_needed(timeout=ACTION_MILLISECONDS)
            case ActionKind.scroll:
                if point := self._point_on_element(action) if action.element else action.point:
                    self._send_input(Action(ActionKind.move, point), page)
                turn_mouse_wheel(page, action.pixels or action.amount * PIXELS_PER_CLICK, action.horizontal)
            case kind if kind not in _NO_INPUT:
                self._send_input(action, page)

    def _send_input(self, action: Action, page: Page) -> None:
        if action.element and action.kind in (ActionKind.type, ActionKind.hotkey):
            self._element_handle(action).focus()
        elif action.element:
            action = replace(action, point=self._point_on_element(action))
        if action.kind is ActionKind.click and action.point and not action.relative:
            page.evaluate(_OPEN_IN_PAGE, [action.point.x, action.point.y])
        try:
            self._devices.setdefault(page, InputDevices(page)).perform(action)
        except Error:
            if not page.is_closed():  # a click may close its own tab
                raise

    def _upload(self, action: Action, page: Page) -> None:
        """Upload the task's own files, by name. A path is never opened, as it would reach this machine's."""
        files: list[FilePayload] = []
        for name in (line.rpartition("/")[2] for line in action.text.splitlines()):
            if name not in self._files:
                available = ", ".join(self._files) or "none"
                raise RefusedActionError(f"There is no file {name!r}. The task has: {available}.")
            kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
            files.append({"name": name, "mimeType": kind, "buffer": self._files[name]})
        if action.element and (handle := self._element_handle(action)).evaluate("e => e.type === 'file'"):
            handle.set_input_files(files)
            return
        with page.expect_file_chooser(timeout=ACTION_MILLISECONDS) as chooser:
            self._send_input(Action(ActionKind.click, action.point, element=action.element), page)
        chooser.value.set_files(files)

    def _change_tab(self, which: str) -> None:
        pages = self._tabs.context.pages
        if which == "close":
            self._tabs.page.close()
        elif which == "new" and len(pages) < MAX_TABS:
            self._tabs.context.new_page()
        elif which.isdecimal() and int(which) < len(pages):
            self._tabs.activate(pages[int(which)])
            self._tabs.page.bring_to_front()
        else:
            raise RefusedActionError(f"There is no tab {which!r}. The open ones are 0 to {len(pages) - 1}.")

    def _element_handle(self, action: Action) -> ElementHandle:
        frame, number = self._observer.locate(action.element)
        if (handle := frame.evaluate_handle(PAGE_SCRIPT, ["find", number]).as_element()) is None:
            raise RefusedActionError(f"The page has no {action.element}.")
        return handle

    def _point_on_element(self, action: Action) -> Point:
        frame, number = self._observer.locate(action.element)
        if isinstance(found := call_page_script(frame, "aim", number), str):
            raise RefusedActionError(f"{str(action.element).capitalize()} {found}.")
        origin = frame_origin(frame) or Point(0, 0)
        return Point(origin.x + int(found[0]), origin.y + int(found[1]))


def _navigate(page: Page, where: str) -> None:
    history = {"back": page.go_back, "forward": page.go_forward, "reload": page.reload}
    if where in history:
        history[where](wait_until="commit")
        return
    try:
        address = urljoin(page.url, where)
    except ValueError:
        address = ""
    if urlsplit(address).scheme not in ("http", "https"):
        raise RefusedActionError("The browser opens only addresses that begin with http:// or https://.")
    try:
        page.goto(address, wait_until="commit")
    except Error as error:
        if "Download is starting" not in error.message:
            raise


def _select_option(handle: ElementHandle, text: str) -> None:
    if not handle.evaluate("e => e.tagName === 'SELECT'"):
        if text not in ("true", "false"):
            raise RefusedActionError("That element is no list of options. Click it, and then the option.")
        handle.set_checked(text == "true", timeout=ACTION_MILLISECONDS)
        return
    wanted = text.split("\n")
    if None in (found := handle.evaluate(_CHOICES, wanted)):
        raise RefusedActionError(f"The list has no option {wanted[found.index(None)]!r}.")
    handle.select_option(index=found, timeout=ACTION_MILLISECONDS)
