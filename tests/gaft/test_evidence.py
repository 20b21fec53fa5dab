from dataclasses import replace

import cv2
import numpy as np
import pytest

from gaft import Exchange, analyse, draw_step, find_runs
from gaft.evidence import pack_evidence
from gaft.images import crop_step
from gaft.languages.idioms import essential_code
from gaft.pixels import Region
from gaft.replies import read_reply
from support.forms import FILL, SEND, TICK, form_run, step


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
    assert [(i.run, i.step, i.view) for i in only.images] == [("bad", 2, "before")]
    assert "bad step 3 after" in only.left_out[0]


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


def long_turn(run, number):
    """A reply and an action in the shape of Agent S3's, which put the call last and a guard first."""
    chatter = " ".join(
        f"Row {row} of sheet {run}{number} holds a figure that I have checked." for row in range(25)
    )
    intent = f"Type the total of run {run} into cell B{number}, so that the column is complete."
    call = f'agent.type("The cell B{number} in the second column of the sheet", "={run}{number}", enter=True)'
    words = (
        f"(Previous action verification)\nThe previous action was successful.\n\n"
        f"(Screenshot Analysis)\n{chatter}\n\n(Next Action)\n{intent}\n\n"
        f"(Grounded Action)\n```python\n{call}\n```"
    )
    action = f"pyautogui.click({number * 9}, 50); pyautogui.write('={run}{number}'); pyautogui.press('enter')"
    guard = (
        "import pyautogui\ntry:\n    import pyperclip\nexcept ImportError:\n    subprocess.run('install')\n"
    )
    return words, guard + action, (f"said: {intent} {call}\n", f"did: {action}\n")


def test_three_long_runs_keep_every_intent_and_action_and_use_the_budget(make_facts):
    turns = {run: [long_turn(run, number) for number in range(1, 16)] for run in "XYZ"}
    notes = {"reflection": "It is going in circles.", "code_agent_output": {"summary": "Saved the file."}}
    runs = {run: make_facts(*(t[:2] for t in turns[run]), screens="AB" * 8, last=notes) for run in turns}
    text = pack_evidence(runs, max_images=0, max_characters=24_000).text
    assert all(line in text for run in turns.values() for _, _, lines in run for line in lines)
    assert 23_000 < len(text) <= 24_000 and "The screen is 160x210." in text
    assert not any(stock in text for stock in ("pyperclip", "Screenshot Analysis", "```"))
    assert text.count("The previous action was successful") == 3
    assert (
        "reflection: It is going in circles." in text and 'code agent: {"summary": "Saved the file."}' in text
    )


@pytest.mark.slow
def test_no_action_is_cut_from_real_runs_arranged_as_three_of_fifteen_steps(real_data):
    found = find_runs(real_data / "jedi", real_data / "osworld-jp", real_data / "osworld-upstream-2024").runs
    steps = [replace(step, before=None, after=None) for run in found for step in run.steps]
    for chosen in (steps[:45], steps[-45:]):
        numbered = [replace(step, number=n % 15 + 1, turn=n % 15 + 1) for n, step in enumerate(chosen)]
        runs = {f"R{n}": analyse(replace(found[0], steps=tuple(numbered[n : n + 15]))) for n in (0, 15, 30)}
        text = pack_evidence(runs, max_images=0, max_characters=24_000).text
        assert len(chosen) == 45 and "not listed" not in text
        assert all(f"did: {' '.join(essential_code(step).split())}\n" in text for step in chosen)
        assert all(read_reply(step).intent in text for step in chosen)


def test_model_calls_are_shown_where_the_agents_words_leave_them_out(tmp_path):
    failed = Exchange("/v1/messages", "{}", error="The prompt is too long.")
    steps = (
        step(SEND, "Save it.", reply="Save it."),
        step(SEND, reply="Stop here."),
        step(SEND, exchanges=[failed]),
    )
    text = pack_evidence({"a": form_run(tmp_path, *steps)}).text
    assert text.count("model replied") == 1 and "model replied: Stop here." in text
    assert "model call failed: The prompt is too long." in text


def test_the_picture_budget_goes_to_the_fault_first_and_is_then_spent(tmp_path):
    facts = form_run(tmp_path, FILL, TICK, "go_back()", "fill('1', 'None')", "noop()", "go_forward()", SEND)
    assert [(i.step, i.view) for i in pack_evidence({"a": facts}, max_images=1).images] == [(4, "before")]
    assert len(pack_evidence({"a": facts}, max_images=8).images) == 8


def test_a_crop_follows_a_resize_and_a_wide_one_keeps_its_height(tmp_path):
    resized = form_run(tmp_path, SEND, SEND, screens="Aaa")
    assert shape(crop_step(resized.steps[0], Region(200, 100, 100, 60))) == (60, 158)
    assert "The screen is 400x300, then 200x150 from step 2." in pack_evidence({"a": resized}).text
    wide = form_run(tmp_path, SEND).steps[0]
    assert shape(crop_step(wide, Region(0, 0, 400, 20), max_width=200)) == (48, 400)
