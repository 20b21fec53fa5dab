"""What an agent sees and can do on real pages."""

import math
import socket
import struct

import pytest

from harvest.envs.web import tabs
from harvest.envs.web.taskfile import WebTaskFile
from harvest.errors import InfrastructureError
from harvest.records import Task
from support.web import PASSWORD, shop, write_shop

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_PASSWORD", PASSWORD)
        yield (environment := shop(write_shop(tmp_path_factory.mktemp("shop"))))
        environment.close()


class Visit:
    def __init__(self, web, start, check=None, **keys):
        check = [check or {"read": "page", "contains": "Log out"}]
        file = WebTaskFile.model_validate({"instruction": "Look.", "start": start, "check": check, **keys})
        self.web, self.seen = web, web.reset(Task("t", "d", "", spec={"file": file.model_dump(), "row": {}}))

    def __getitem__(self, name):
        (found,) = [each for each in self.seen.elements if each.name == name and each.id]
        return found

    def do(self, action):
        self.seen = (result := self.web.step(action)).observation
        return result

    def on(self, call, name, *arguments):
        return self.do(f"{call}({', '.join(map(repr, [self[name].id, *arguments]))})")

    def point_at(self, name):
        return self.do(f"pyautogui.click{self[name].centre}")

    @property
    def texts(self):
        return [each.name for each in self.seen.elements if each.role == "text"]


def test_a_form_has_labels_from_table_cells_and_the_options_of_its_lists(web):
    page = Visit(web, "new", {"sql": "SELECT * FROM products WHERE name != 'Lamp'", "equals": "Zoë|2|1"})
    assert struct.unpack(">II", page.seen.screenshot[16:24]) == (640, 400)
    assert [(e.name, e.checked) for e in page.seen.elements if e.role == "option"] == [
        ("red", True),
        ("blue", False),
    ]
    page.on("fill", "Product", "Old")
    page.on("fill", "Product", "Zoë")
    page.on("select_option", "Colour", "blue")
    page.on("click", "Gift")
    assert f"[{page['Colour'].id}] combobox 'Colour', value='blue'" in page.seen.accessibility_tree
    assert not page.on("click", "Save").refusal
    assert "Zoë" in page.texts and web.evaluate() == 1


def test_a_list_that_is_opened_by_position_shows_on_the_screen(web):
    page = Visit(web, "new")
    page.point_at("Colour")
    box = page["Colour"]
    page.do(f"pyautogui.click({box.centre.x}, {box.y + box.height + 38})")
    assert page["Colour"].value == "blue"


def test_several_actions_in_one_step_and_every_language(web):
    page = Visit(web, "new")
    page.do(f"fill({page['Product'].id!r}, 'A')\npress({page['Product'].id!r}, 'End')\nkeyboard_type('b')")
    page.do('{"name": "computer", "input": {"action": "type", "text": "c"}}')
    page.do(f'{{"input": {{"index": {page["Product"].id}, "text": "d", "clear": false}}}}')
    page.do("pyautogui.write('e')")
    assert page["Product"].value == "Abcde"


def test_scrolling_by_wheel_and_to_an_element(web):
    page = Visit(web, "long")
    top = page["Far"].y
    assert not page["Far"].showing
    page.do("scroll(0, 250)")
    assert page["Far"].y == top - 250
    page.on("click", "Far")
    assert page["Reached"].showing


@pytest.mark.parametrize("by_position", [False, True])
def test_frames(web, by_position):
    page = Visit(web, "frame")
    assert page["Product"].id.startswith("f1-") and page["Product"].x > 69
    page.on("fill", "Product", "Framed")
    page.point_at("Save") if by_position else page.on("click", "Save")
    assert {"Outside", "Framed"} <= set(page.texts)


def test_shadow_dom(web):
    page = Visit(web, "shadow", {"selector": "my-box input", "equals": "Hi!"})
    page.on("fill", "Deep", "Hi")
    assert page["Slotted"].showing and not page.on("click", "Slotted").refusal
    assert web.evaluate() == 1


def test_tabs_and_windows(web):
    page = Visit(web, "popup")
    page.on("click", "Elsewhere")
    assert page.seen.url.endswith("/long") and (len(page.seen.extra["tabs"]), page.seen.extra["tab"]) == (
        2,
        1,
    )
    page.do("tab_focus(0)")
    page.on("click", "Window")
    assert not page.on("click", "Shut").refusal
    assert page.seen.url.endswith("/popup")
    assert "0 to 1" in page.do("tab_focus(7)").refusal
    page.do("tab_close()")
    assert page.seen.url.endswith("/long")


def test_the_observation_waits_for_a_slow_page_and_a_slow_request(web):
    page = Visit(web, "popup")
    page.point_at("Slow")
    assert "Late" in page.texts
    page.do("go_back()")
    page.do("goto('/fetch')")
    page.on("click", "Load")
    assert "Arrived" in page.texts


def test_names_take_labels_and_the_pages_text_is_what_is_visible(web):
    page = Visit(web, "nested", {"read": "page", "equals": "Log out Go Saved"})
    assert page["Go on"].role == "link" and web.evaluate() == 1


def test_pages_without_scripts_or_that_never_rest(web, monkeypatch):
    page = Visit(web, "")
    page.do("goto('/raw')")
    page.on("click", "Home")
    assert "Lamp" in page.texts
    monkeypatch.setattr(tabs, "REQUEST_SECONDS", 0.5)
    monkeypatch.setattr(tabs, "LOADING_SECONDS", math.inf)
    assert "Live" in Visit(web, "polling").texts
    Visit(web, "reloading", {"read": "page", "contains": "Fresh"})
    assert [web.evaluate() for _ in range(40)] == [1] * 40


def test_a_first_page_that_is_blank_for_want_of_a_host_is_a_fault(web):
    with socket.create_server(("127.0.0.1", 0)) as other:
        place = f"127.0.0.1:{other.getsockname()[1]}"
        with pytest.raises(InfrastructureError, match=f"is blank, and cannot reach {place}"):
            Visit(web, f"spa?from=http://{place}/app.js")


def test_dialogs(web):
    page = Visit(web, "dialog")
    assert page.on("click", "Ask").feedback == 'A dialog said "Sure?", and was accepted.'
    page.do(f"answer_dialog(False)\nclick({page['Ask'].id!r})")
    page.do(f"answer_dialog(True, 'Ann')\nclick({page['Name'].id!r})")
    assert page.texts == ["No", "Yes", "Ann"]


@pytest.mark.parametrize("control", ["Attachment", "Choose"])
def test_uploads_are_of_the_tasks_files_alone(web, control):
    page = Visit(web, "files", files={"note.txt": "Enclosed"})
    assert page.seen.extra["files"] == ["note.txt"]
    assert "The task has: note.txt" in page.on("upload_file", control, __file__).refusal
    page.on("upload_file", control, "note.txt")
    assert "Enclosed" in page.texts


def test_downloads(web):
    page = Visit(web, "files", {"read": "downloads", "contains": ["report.csv", "Lamp,12"]})
    assert web.evaluate() == 0
    assert page.on("click", "Report").feedback == 'Downloaded "report.csv".'
    assert web.evaluate() == 1


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("click('999')", "no longer on the page"),
        ("fill('zz', 'a')", "no element zz"),
        ("click('3')", "is disabled"),
        ("select_option('2', 'x')", "no list of options"),
        ("import os; os.getcwd()", "no action that the browser knows"),
        (f"goto('file://{__file__}')", "only addresses that begin with http"),
        ("goto('javascript:document.write(1)')", "only addresses that begin with http"),
        ("keyboard_press('Hyper')", "Unknown key"),
    ],
)
def test_a_bad_action_is_refused_with_the_reason(web, action, reason):
    page = Visit(web, "fetch")
    first = page.seen
    assert reason in page.do(action).refusal
    assert page.seen == first


def test_another_port_of_this_machine_is_out_of_reach(web):
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.setblocking(False)
        place = f"127.0.0.1:{other.getsockname()[1]}"
        page = Visit(web, f"link?to=http://{place}/")
        assert page.on("click", "Away").feedback == f"The browser cannot reach {place}."
        assert page.do(f"goto('http://{place}/')").refusal
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.mark.parametrize(
    "typing", ["fill({id!r}, '{{SHOP_PASSWORD}}')", "click({id!r}); keyboard_type('{{SHOP_PASSWORD}}')"]
)
def test_a_secret_is_typed_and_never_shown(web, typing):
    page = Visit(web, "account", {"read": "page", "contains": "typed {SHOP_PASSWORD}", "lacks": "same"})
    page.do(typing.format(id=page["Confirm"].id))
    page.on("fill", "Note", "{SHOP_PASSWORD}")
    assert (page["Confirm"].value, page["Note"].value) == ("••••••••", "{SHOP_PASSWORD}")
    page.on("click", "Send")
    assert page.texts == ["Right: True", "You typed {SHOP_PASSWORD}"]
    assert "same" not in repr((page.seen.url, page.seen.extra, page.seen.accessibility_tree))
    assert web.evaluate() == 1, "The page itself, and so the screenshot, has the placeholder."


def test_each_episode_starts_from_the_same_logged_in_state(web):
    page = Visit(web, "")
    first = page.seen
    page.on("click", "Add a product")
    page.on("click", "Save")
    page.on("click", "Log out")
    assert Visit(web, "").seen == first
