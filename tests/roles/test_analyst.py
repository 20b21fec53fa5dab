"""What the built-in Analyst calls a cause, a symptom or unknown, and what it would do instead."""

import random

import pytest

from harvest.roles.analyst import diagnose_run
from harvest.roles.verifier import verify
from support.forms import FILL, SEND, TICK, TICKED, form_run, step, task_of

PASSES = (FILL, TICK, SEND, "DONE")
REFUSED = step("click('9')", error="The page has no element 9.")
DEAD = [f"pyautogui.click({x}, 250)" for x in (50, 150, 250)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("frames")


def account(**runs):
    task = task_of(**runs)
    found, objection = verify(diagnose_run("h", task, "bad"), "h", task)
    assert objection is None and found.is_verified == (found.explains != "unknown")
    return found.explains, found.signal, found.step, found.correction


@pytest.mark.parametrize(
    ("steps", "screens", "expected"),
    [
        ([FILL, step("click('4')", reply=SEND), SEND, SEND], "ABCCC", ("cause", "not_as_said", 2, SEND)),
        (["fill('1', 'None')", TICK, SEND, "DONE"], None, ("cause", "bad_argument", 1, None)),
        ([FILL, REFUSED, "DONE"], None, ("cause", "refused", 2, None)),
        ([step(FILL, error="It is covered."), TICK, SEND, "DONE"], None, ("cause", "refused", 1, None)),
        ([TICK, step(TICK, elements=TICKED), SEND, "DONE"], None, ("cause", "undone", 2, None)),
        (
            [FILL, "pyautogui.click(100, 80)", "pyautogui.click(380, 280)", "FAIL"],
            "Aabbb",
            ("cause", "resized", 2, "pyautogui.click(50, 40)"),
        ),
        # Faults that were made good did not fail the run.
        ([REFUSED, SEND, "DONE"], None, ("symptom", "refused", 1, None)),
        (["fill('1', '')", FILL, SEND, "DONE"], None, ("symptom", "bad_argument", 1, None)),
        (
            [step(SEND, "Tick.", reply=TICK), step(TICK, reply=TICK), "DONE"],
            None,
            ("symptom", "unaddressed", 3, None),
        ),
        (["pyautogui.click(900, 10)", "DONE"], None, ("symptom", "off_screen", 1, None)),
        ([FILL, *DEAD, "FAIL"], "ABBBBB", ("symptom", "gave_up", 2, None)),
        ([TICK, step(TICK, elements=TICKED)] * 2, "ABABA", ("symptom", "cycle", 3, None)),
        ([FILL, SEND, "DONE"], None, ("unknown", None, 3, None)),
    ],
)
def test_one_run_by_itself(folder, steps, screens, expected):
    assert account(bad=form_run(folder, *steps, screens=screens)) == expected


@pytest.mark.parametrize(
    ("steps", "screens", "expected"),
    [
        ([FILL, TICK, SEND, "click('4')", "DONE"], None, ("cause", None, 4, "DONE")),
        ([FILL, "click('4')", *[DEAD[0]] * 2], "ABXXX", ("symptom", "repeat", 2, TICK)),
        ([FILL, REFUSED, "DONE"], None, ("cause", "refused", 2, TICK)),
        ([FILL, TICK, "DONE"], None, ("unknown", None, 3, SEND)),
        # It came back from its first detour, so the second is the mistake.
        (["click('4')", "go_back()", FILL, SEND, "DONE"], "AXABYY", ("unknown", None, 4, TICK)),
    ],
)
def test_beside_a_passing_run(folder, steps, screens, expected):
    good = form_run(folder, *PASSES, score=1)
    assert account(bad=form_run(folder, *steps, screens=screens), good=good) == expected


def test_whatever_a_run_does_and_says_the_verifier_keeps_the_built_in_account(folder):
    rng = random.Random(0)
    sources = [
        *PASSES,
        *DEAD,
        "FAIL",
        "WAIT",
        "",
        "fill('1', '')",
        "click(3)",
        "scroll(0, 0)",
        "pyautogui.click(",
    ]
    pieces = [
        *sources,
        "```",
        "\n",
        "(Next Action)",
        "Action:",
        "{",
        'click "Save"',
        'type "x"',
        "\u2026",
        "A b. " * 70,
    ]

    def words():
        return "\n".join(rng.choices(pieces, k=rng.randrange(4)))

    def run(score):
        steps = [step(rng.choice(sources), words(), words()) for _ in range(rng.randrange(5))]
        steps = [each | {"error": "No."} if rng.random() < 0.1 else each for each in steps]
        return form_run(folder, *steps, screens="".join(rng.choices("AABa", k=5)), score=score)

    seen = {account(bad=run(0), other=run(rng.randrange(2)))[0] for _ in range(40)}
    assert seen == {"cause", "symptom", "unknown"}
