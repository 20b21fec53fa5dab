"""The lineage and the intervals, as Chromium shows them."""

import pytest

from ledger import records
from ledger.trials import Variant

SEED = "a" * 40


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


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
    assert texts(page, ".lineage .title .note")[-1] == "variant 4, from 2 and 3"
    seed, first, second, cross = (each.bounding_box()["x"] for each in page.locator(".tree .node").all())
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
