import cv2
import numpy as np
import pytest

from gaft import draw_step
from gaft.evidence import pack_evidence
from gaft.images import crop_step
from gaft.pixels import Region


def click(x):
    return f"pyautogui.click({x}, 50)"


def shape(png):
    return cv2.imdecode(np.frombuffer(png, np.uint8), 1).shape[:2]


def test_runs_stand_side_by_side_with_the_parting_step_pictured(make_facts):
    good = make_facts(("Open it", click(10)), ("Save it", click(40)), "DONE", score=1)
    bad = make_facts(("Open it", click(10)), ("Close it", click(90)), "DONE", screens="ABXX")
    pack = pack_evidence({"good": good, "bad": bad})
    assert "parts from run good at step 2" in pack.text
    assert "Step 1\n  good:\n    said: Open it" in pack.text and "  bad: as good" in pack.text
    assert {("bad", 2, "before"), ("good", 2, "before")} <= {(i.run, i.step, i.view) for i in pack.images}
    only = pack_evidence({"good": good, "bad": bad}, max_images=1)
    assert [(i.run, i.step, i.view) for i in only.images] == [("bad", 3, "after")]
    assert "bad step 2 before" in only.left_out[0]


@pytest.mark.parametrize("budget", [1000, 1700, 5000, 20_000])
def test_the_budget_holds_and_what_is_cut_is_said(make_facts, budget):
    steps = [(f"Thought {n} " + "and so on " * 90, click(n * 3)) for n in range(40)]
    pack = pack_evidence({"a": make_facts(*steps, screens="AB" * 21)}, max_characters=budget, max_images=2)
    assert len(pack.text) <= budget and len(pack.images) == 2
    assert pack.text.endswith(pack.left_out[-1])
    listed = pack.text.count("\nStep ")
    assert listed == 40 or f"{40 - listed} steps not listed" in pack.text


def test_one_further_crop(make_facts):
    step = make_facts(click(10)).steps[0]
    assert shape(draw_step(step, "after", region=Region(100, 200, 500, 500))) == (10, 60)
    assert shape(crop_step(step, Region(0, 0, 50, 40))) == (40, 108)
    with pytest.raises(ValueError, match="outside the 160x210 frame"):
        crop_step(step, Region(500, 0, 5, 5))


def test_one_place_does_not_stand_for_clicks_at_several(make_facts):
    facts = make_facts(*map(click, (10, 30, 10, 50, 70)), screens="AAAAAA")
    (line,) = (line for line in pack_evidence({"run": facts}).text.splitlines() if "signal no_effect" in line)
    assert "Step 1, 3: The input at (10, 50)" in line and "Step 2: The input at (30, 50)" in line
    assert line.endswith("And 1 more.")
