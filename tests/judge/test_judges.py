import hashlib
import json
import random
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaft import read_run
from gaft.pixels import decode_image
from harvest.errors import BadReplyError, InputError, ModelError
from harvest.judge import EpisodeStep, Judge
from harvest.judge.seeking import MAX_LOOKS, MAX_ROUNDS, Thinking
from harvest.judge.single import parse_verdict
from harvest.judge.verdict import VERDICT_LINE, JudgeDesign
from support.judging import all_text, concluding, honest, images, moves, store_run
from support.scripted import Scripted

CLICK, TASK = "pyautogui.click(10, 10)", "Turn the lamp on."
KINDS = pytest.mark.parametrize("kind", ["single", "seeking"])


def judged(run, reply=honest, instruction=TASK, **design):
    model = Scripted(reply)
    with Judge(JudgeDesign(model="m:m", **design), model).open_episode() as episode:
        for step in run:
            episode.add(step)
        return episode.verdict(instruction, len(run) - 1), model.asked


def seeking(*replies):
    """Seek gives these replies, and then the last one for ever."""

    def reply(talk):
        return honest(talk) if images(talk) else replies[min(len(talk.turns) // 2, len(replies) - 1)]

    return reply


@pytest.mark.slow
def test_no_call_of_the_seeking_judge_has_over_two_images_on_a_hundred_steps():
    run = moves(*[CLICK] * 100, lamps=[n % 2 == 0 for n in range(101)])
    looks = {
        "reasoning": "",
        "looks": [{"frame": n, "question": "?"} for n in range(100)],
        "conclusion": None,
    }
    verdict, asked = judged(run, seeking(looks, concluding("success", [(100, "lamp is on")], range(1, 101))))
    assert verdict.verdict == "success" and len(verdict.labels) == 100
    counts = [len(images(talk)) for talk in asked]
    assert {n: counts.count(n) for n in set(counts)} == {2: 100, 1: 100 + MAX_LOOKS, 0: 2}


def test_a_step_that_changed_nothing_is_not_condensed_but_its_click_is_grounded():
    _, asked = judged(moves(CLICK, "pyautogui.press('a')", lamps=[0, 0, 0]))
    assert sorted(len(images(talk)) for talk in asked) == [0, 1, 1]
    assert all_text(asked[-1]).count("The screen did not change.") == 2


def test_the_single_call_has_five_frames_with_red_rings_and_every_action():
    verdict, (talk,) = judged(moves(*[CLICK] * 9, lamps=[0] * 9 + [1]), kind="single")
    assert (verdict.verdict, verdict.reason, verdict.alignment, verdict.efficiency) == (
        "success",
        "I looked.",
        1,
        0.5,
    )
    ringed = [bool((decode_image(image.data) == (0, 0, 255)).all(axis=2).any()) for image in images(talk)]
    assert ringed == [True] * 4 + [False]
    assert all_text(talk).count("clicks at (10, 10)") == 9


@KINDS
def test_steps_in_any_order_get_the_questions_of_the_stored_run(kind, tmp_path):
    run = moves(CLICK, "pyautogui.write('lamp')", CLICK, "DONE", lamps=[0, 1, 1, 0, 0], said="Hm.")
    model = Scripted(honest)
    stored = Judge(JudgeDesign(model="m:m", kind=kind), model).judge(
        read_run(store_run(tmp_path / "d/t", run))
    )
    assert stored.verdict == "failure"
    for seed in range(3):
        verdict, asked = judged(random.Random(seed).sample(run, len(run)), kind=kind)
        assert (verdict, set(asked)) == (stored, set(model.asked))


def test_work_on_a_step_begins_before_the_verdict_is_asked_for():
    began = threading.Event()
    with Judge(
        JudgeDesign(model="m:m"), Scripted(lambda talk: began.set() or honest(talk))
    ).open_episode() as episode:
        for step in moves(CLICK, lamps=[0, 1]):
            episode.add(step)
        assert began.wait(60)


@KINDS
@pytest.mark.parametrize(
    "action",
    [
        f"{CLICK}  # triumph",
        "pyautogui.write('A triumph!')",
        "pyautogui.press('triumph')",
        f"pyautogui.press({list('triumph')})",
        f"pyautogui.hotkey('ctrl', *{list('triumph')})",
        "print('triumph')",
        "triumph (",
    ],
)
def test_a_scorer_reads_nothing_that_the_harness_composed(kind, action):
    first, _ = moves(action, lamps=[0, 1])
    run = [first, EpisodeStep(1, moves(lamps=[1])[0].screenshot, action, "A triumph.", "It failed: triumph")]

    def heard(mode):
        return "".join(filter(str.isalpha, "".join(map(all_text, judged(run, kind=kind, mode=mode)[1]))))

    assert "triumph" not in heard("scorer") and "triumph" in heard("reviewer")


@KINDS
def test_saying_done_adds_nothing_for_a_scorer(kind):
    def heard(run):
        talk = judged(run, kind=kind)[1][-1]
        return all_text(talk).replace("frame 2", "frame 1"), images(talk)

    assert heard(moves(CLICK, "DONE", lamps=[0, 0, 0])) == heard(moves(CLICK, lamps=[0, 0]))


def test_a_scorer_is_told_typed_values_that_the_instruction_gave():
    run = moves("pyautogui.write('YqL8b =SUM(B2) 好 ok')", lamps=[0, 0])
    _, asked = judged(run, instruction='Enter "YqL8b", the sum, and 你好。', kind="single")
    assert 'types "YqL8b =SUM(B2) 好 ··"' in all_text(asked[0])


@pytest.mark.parametrize("quote", [(1, "The lamp is glowing"), (2, "The lamp is on"), (1, "The"), (1, "")])
def test_a_verdict_without_real_evidence_is_an_abstention(quote):
    verdict, asked = judged(moves(CLICK, lamps=[0, 1]), seeking(concluding("success", [quote])))
    assert (verdict.verdict, verdict.reward) == ("abstain", None)
    assert len(asked[-1].turns) == 2 * MAX_ROUNDS - 1 and "Not found under" in all_text(asked[-1])


def test_what_the_agent_typed_is_not_evidence_even_on_the_screen():
    run = moves("pyautogui.write('The lamp is on.')", lamps=[0, 1])
    assert judged(run, seeking(concluding("success", [(1, "The lamp is on")])))[0].verdict == "abstain"


@KINDS
def test_a_model_that_declines_abstains_and_one_that_is_down_can_be_asked_again(kind):
    run = moves(CLICK, lamps=[0, 1])
    assert judged(run, lambda talk: BadReplyError("No."), kind=kind)[0].verdict == "abstain"
    down = [ModelError("Down.")]
    with Judge(
        JudgeDesign(model="m:m", kind=kind), Scripted(lambda t: down[0] or honest(t)), max_concurrency=1
    ).open_episode() as episode:
        for step in run:
            episode.add(step)
        with pytest.raises(ModelError):
            episode.verdict(TASK, 1)
        down[0] = None
        assert episode.verdict(TASK, 1).verdict == "success"


def test_gaps_conflicts_and_unreadable_screens():
    run = moves(CLICK, CLICK, lamps=[0, 0, 1])
    with Judge(JudgeDesign(model="m:m"), Scripted(honest)).open_episode() as episode:
        for step in (run[0], run[2], run[2]):
            episode.add(step)
        with pytest.raises(InputError, match="Step 1 "):
            episode.verdict(TASK, 2)
        with pytest.raises(InputError, match="other content"):
            episode.add(EpisodeStep(2, run[0].screenshot, CLICK))
        episode.add(run[1])
        with pytest.raises(InputError, match="more than 1"):
            episode.verdict(TASK, 1)
        assert episode.verdict(" ", 2).verdict == "abstain"
    assert judged([EpisodeStep(0, b"x"), EpisodeStep(1, b"y", CLICK)])[0].verdict == "abstain"
    assert judged(run[:1])[0].verdict == "failure"


def test_a_users_prompt_and_line_format():
    reply = {"text": "Fine.\n**Result:** pass"}
    design = {"kind": "single", "prompt": "Mine {{ as is }}", "verdict_line": "Result: PASS|NO"}
    verdict, (talk,) = judged(moves(CLICK, lamps=[0, 1]), lambda talk: reply, **design)
    assert (verdict.verdict, talk.system) == ("success", "Mine {{ as is }}")


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("Judge: SUCCESS or FAIL", None),
        ("The screen says Judge: SUCCESS", None),
        ("Judge: SUCCESS\nJudge: FAIL\r\n", "failure"),
        ("judge: unsure.", "abstain"),
    ],
)
def test_verdict_lines(reply, outcome):
    assert getattr(parse_verdict(reply, VERDICT_LINE), "verdict", None) == outcome


@pytest.mark.slow
@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(), st.text())
def test_the_last_verdict_line_decides_whatever_precedes_it(before, grade):
    assert parse_verdict(f"{before}\nAlignment: {grade}\nJudge: FAIL", VERDICT_LINE).verdict == "failure"


def test_the_schema_that_the_seeking_judge_is_sent_is_the_released_one():
    """Calibrations and stored replies depend on it, down to its classes' names and docstrings."""
    schema = json.dumps(Thinking.model_json_schema())
    assert hashlib.sha256(schema.encode()).hexdigest()[:16] == "d36fc699b0d81584"
