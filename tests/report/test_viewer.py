"""The viewer, the lineage and the intervals, as Chromium shows them."""

import pytest

from harvest.report import viewer
from ledger import records
from ledger.trials import Variant

MARKUP = '</script><!--<script>console.error(1)</script><img src="absent.png"> @all =1+1 hidden-validation'
SEED = "a" * 40


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


@pytest.mark.slow
def test_a_citation_opens_its_tasks_runs_side_by_side_at_its_step(story, view):
    story.words = MARKUP
    story.run(SEED, "hidden-validation", 0, "validation")
    story.run(SEED, "search-one", 1, steps=2)
    failed = story.run(SEED, "search-one", 0, steps=4, repeat=1)
    story.round(1, SEED, [story.finding(failed, 1, step=2)])
    path = story.report()
    assert "hidden-validation" not in path.read_text("utf-8")
    page = view(path)
    page.get_by_text("Step through this task's runs").click()
    page.locator("#viewer").wait_for()
    assert texts(page, "#position") == ["Step 2 of 4"]
    assert texts(page, ".run > p:first-child") == ["Run 1 passed", "Run 2 failed cited"]
    left, right = (run.bounding_box() for run in page.locator(".run").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]
    shown = MARKUP.replace("hidden-validation", "[held-out task]")
    assert texts(page, ".run .words") == [f"repeat 0: {shown}", f"repeat 1: {shown}"]
    assert shown in texts(page, "#instruction")[0] and page.locator("img, #viewer script").count() == 0
    assert page.locator('.run circle[cx="20"][cy="20"]').count() == 2 <= page.locator(".run rect").count()

    picture = page.locator(".run image").last
    before = picture.get_attribute("href")
    page.get_by_label("Screen after the step").check()
    assert picture.get_attribute("href") != before
    page.keyboard.press("ArrowRight")
    assert texts(page, "#position") == ["Step 3 of 4"] and "after step 2" in texts(page, ".run.ended")[0]
    page.keyboard.press("Escape")
    page.wait_for_url("**#runs")
    page.get_by_text("Step through this task's runs").click()
    page.locator("#viewer").wait_for()
    page.reload()
    assert texts(page, "#position") == ["Step 2 of 4"]


@pytest.mark.slow
def test_every_citation_leads_to_runs_even_once_the_pictures_run_out(story, view, monkeypatch):
    monkeypatch.setattr(viewer, "BUDGET_BYTES", 1)
    story.search()
    page = view(story.report())
    assert "no pictures for 7 of its 8 sets" in texts(page, "footer")[0]
    assert page.locator(".verdicts .cite").count() == 8 and page.locator(".contrast .cite").count() == 2
    page.locator(".verdicts .cite").last.click()
    page.locator("#viewer").wait_for()
    assert texts(page, "#about") == ["search-four, with the harness of attempt 1"]
    assert "Left out to keep" in texts(page, ".run")[0] and "pyautogui.click" in texts(page, ".run")[0]
    page.go_back()
    page.locator("#viewer").wait_for(state="hidden")


@pytest.mark.slow
def test_a_populations_tree_shows_both_parents_and_calls_no_kept_child_rejected(story, view):
    story.ledger.add(Variant(campaign=1, number=1, harness=SEED, parents=(), attempt=None))
    for attempt, parents in enumerate([(1,), (1,), (2, 3)], 1):
        harness = str(attempt) * 40
        story.plan(attempt, parents[0], SEED if parents[0] == 1 else "1" * 40)
        story.decide(attempt, harness, "L0", attempt == 1, "x")
        story.ledger.add(
            Variant(campaign=1, number=attempt + 1, harness=harness, parents=parents, attempt=attempt)
        )
    story.ledger.add(records.Stop(campaign=1, reason="child_cap", selected="3" * 40))
    story.round(1, SEED, [])
    story.round(3, "2" * 40, [])
    page = view(story.report())
    assert texts(page, ".lineage .badge") == texts(page, ".attempt .badge") == ["kept", "kept", "selected"]
    assert texts(page, ".lineage .note")[-1] == "variant 4, from 2 and 3"
    seed, first, second, cross = (float(c.get_attribute("cx")) for c in page.locator(".lineage circle").all())
    assert seed < first == second < cross and page.locator(".lineage .donor").count() == 1
    assert "3 title 2" in texts(page, "#scores table")[0] and page.locator(".plot g line").count() == 0


@pytest.mark.slow
def test_a_rounds_band_is_students_interval_over_its_tasks(story, view):
    for number in range(10):
        story.run(SEED, f"task-{number}", number % 2, steps=0, draw="confirm-1" if number < 4 else "search")
    story.round(1, SEED, [], search=0.5)
    page = view(story.report())
    assert texts(page, "#scores small") == ["12.3% to 87.7%"]  # 2.262 * sqrt(2.5 / 9 / 10) either side
    band, mark = (page.locator(f".plot .search {name}").bounding_box() for name in (".interval", "circle"))
    assert band["y"] + band["height"] / 2 == pytest.approx(mark["y"] + mark["height"] / 2, abs=1)
