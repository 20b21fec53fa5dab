"""The viewer's forms, from the keyboard on a phone, while a campaign holds the ledger."""

import pytest

from harvest.campaign.corrections.forms import take_form
from ledger.records import Correction

pytestmark = [pytest.mark.slow, pytest.mark.heavy]
NOTE = "<img src=x onerror=alert(1)>\n{{ 7 * 7 }}"


def test_forms_record_corrections_and_the_page_shows_them(story, serve):
    from playwright.sync_api import expect

    story.search()
    story.ledger.publish()
    page = serve(story.state, forms={"correct": take_form})
    page.set_viewport_size({"width": 390, "height": 844})
    listed, patient = page.locator("#corrections li"), {"timeout": 120_000}

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    page.get_by_label("A note for the Engineer").fill("Mind hidden-validation.")
    press("Tab", "Enter")
    expect(page.locator("#notice.bad")).to_contain_text("a validation task", **patient)
    page.get_by_label("A note for the Engineer").fill(NOTE)
    press("Tab", "Enter")
    expect(listed.locator(".said")).to_have_text(NOTE, **patient)

    page.locator("#mode-loop > summary").press("Enter")
    page.locator("#correct-mode-loop > summary").press("Enter")
    press("Tab", "L", "Enter")
    expect(page.locator("#mode-loop h3")).to_have_text("L", **patient)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.locator("#mode-loop .cites a").first.press("Enter")
    page.locator("#viewer").get_by_text("Correct this finding").first.press("Enter")
    reason = page.locator("#viewer").get_by_label("Why the finding is wrong").first
    reason.press_sequentially("a map")  # each letter is also one of the viewer's keys
    press("Enter")
    expect(listed).to_have_count(3, **patient)
    expect(page.locator("#viewer .run-finding")).to_have_count(0, **patient)
    press("Escape")
    listed.last.get_by_role("button", name="Undo").press("Enter")
    expect(listed).to_have_count(2, **patient)

    made = [(each.kind, each.text) for each in story.ledger.read(Correction)]
    assert made == [("note", NOTE), ("rename", ""), ("reject", "a map"), ("undo", "")]
    offline = story.report().read_text()
    assert "Renamed mode loop" in offline and "<form" not in offline
