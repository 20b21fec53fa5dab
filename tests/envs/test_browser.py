import contextlib
import re

import pytest

from harvest.envs.browser.environment import BrowserEnvironment
from harvest.examples import families

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    with contextlib.closing(BrowserEnvironment({})) as environment:
        yield environment


def begin(browser, family, seed=1):
    return browser.reset(browser.load_task(family, f"{family}-{seed}"))


def click(observation, role):
    box = next(element for element in observation.elements if element.role == role)
    return f"pyautogui.click({box.x + box.width // 2}, {box.y + box.height // 2})"


def test_typing_and_hotkeys_are_real_events(browser):
    first = begin(browser, "enter-text")
    (wanted,) = re.findall('"(.*)"', first.instruction)
    browser.step(f"{click(first, 'textbox')}; pyautogui.write('wrong')")
    typed = browser.step(f"pyautogui.hotkey('ctrl', 'a'); pyautogui.write({wanted!r})").observation
    assert [(e.value, e.focused) for e in typed.elements if e.role == "textbox"] == [(wanted, True)]
    assert (browser.step(click(first, "button")).done, browser.evaluate()) == (True, 1)


def test_a_click_on_nothing_changes_nothing(browser):
    first = begin(browser, "click-test")
    assert browser.step("pyautogui.click(3, 3)").observation.screenshot == first.screenshot


def test_a_place_beyond_any_screen_is_a_miss_and_not_a_hang(browser):
    first = begin(browser, "click-test")
    result = browser.step("pyautogui.click(1e99, -1e99); pyautogui.scroll(1e99)")
    assert (result.refusal, result.observation.screenshot) == (None, first.screenshot)
    assert "at most 10 keys" in browser.step(f"pyautogui.hotkey({['a'] * 5000})").refusal


def test_a_partly_right_answer_scores_zero(browser):
    assert browser.step(click(begin(browser, "click-checkboxes-transfer"), "button")).done
    assert (browser._page.evaluate("WOB_RAW_REWARD_GLOBAL") > 0, browser.evaluate()) == (True, 0)


def test_the_clipboard_does_not_outlive_an_episode(browser):
    field = click(begin(browser, "enter-text"), "textbox")
    browser.step(
        f"{field}; pyautogui.write('kept'); pyautogui.hotkey('ctrl', 'a'); pyautogui.hotkey('ctrl', 'c')"
    )
    begin(browser, "enter-text")
    pasted = browser.step(f"{field}; pyautogui.hotkey('ctrl', 'v')").observation
    assert [element.value for element in pasted.elements if element.role == "textbox"] == [""]


def test_an_instruction_never_carries_answer_fields(browser):
    assert re.fullmatch(r"[^{}]+", begin(browser, "email-inbox-nl-turk").instruction)


def test_the_seed_decides_the_instance(browser):
    assert begin(browser, "enter-text", 1).instruction != begin(browser, "enter-text", 2).instruction


def test_every_family_of_the_example_shows_a_control(browser):
    main, held_out = families("main"), families("held_out")
    assert (len(main), len(held_out), len({*main, *held_out})) == (40, 20, 60)
    empty = [
        f for f in main + held_out if not any(e.interactive and e.showing for e in begin(browser, f).elements)
    ]
    assert empty == []
