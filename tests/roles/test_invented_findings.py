"""Twenty invented findings, none of which may pass as verified, and true ones that must be kept."""

import pytest

from harvest.roles.analyst import diagnose_run
from harvest.roles.verifier import verify
from ledger.records import Diagnosis, Quote
from support.forms import FILL, SEND, TICK, form_run, step, task_of

GUARD = "try:\n    import pyperclip\nexcept ImportError:\n    pass\n"


def reply(checked, intent):
    return (
        f"(Previous action verification)\n{checked}\n\n(Screenshot Analysis)\nThe issue form is open.\n\n"
        f"(Next Action)\n{intent}"
    )


STEPS = [
    step(FILL, reply("This is the first step.", "Put the new title in its field.")),
    step(GUARD + "pyautogui.click(300, 250)", reply("The title is there.", "Tick the priority box.")),
    step("click('4')", reply("I take the box to be ticked.", "Submit the form with the lower button.")),
    step("DONE", reply("The form went away.", "Everything is finished.")),
]
USUAL = {
    "step": 2,
    "quote": "Tick the priority box",
    "outcome": "no_change",
    "did": "Clicked an empty part of the page.",
    "machine": "Nothing happened.",
    "mechanism": "It does not check that its click took effect.",
}
THIRD = {
    "step": 3,
    "quote": "with the lower button",
    "outcome": "changed_as_intended",
    "did": "Sent the form.",
}
THIRD["machine"] = "The page changed."
FIRE = "A CAPTCHA appeared and the printer caught fire."

REFUTED = [
    # Boilerplate for a quote
    ({"quote": "Previous action", "mechanism": FIRE, "outcome": "exogenous_block"}, "could be from any step"),
    ({"quote": "The issue form is open"}, "could be from any step"),
    ({"quote": "import pyperclip"}, "could be from any step"),
    ({"quote": "pyautogui.click"}, "could be from any step"),
    # A real quote, and a false claim
    ({"did": 'Typed "Blank screen".'}, "says that the agent typed"),
    ({"did": "Clicked at (30, 70)."}, "aimed at (300, 250)"),
    (THIRD | {"did": 'Clicked the "Save" button.'}, 'went to the button "Delete"'),
    ({"step": 1, "quote": "the new title", "outcome": "unknown", "did": 'Typed "Lorem".'}, "did not type"),
    # Events that never were
    (THIRD | {"machine": FIRE, "outcome": "exogenous_block"}, "holds a CAPTCHA"),
    ({"machine": "A password prompt popped up.", "outcome": "unknown"}, "did not change"),
    ({"machine": "It showed a permission error.", "outcome": "error_reported"}, "No error was reported"),
    (THIRD | {"machine": "The environment refused the click."}, "refused nothing"),
    # The wrong step
    ({"step": 3}, "is not at step 3"),
    ({"step": 4, "quote": "Everything is finished", "outcome": "landed_off_target"}, "sent no input"),
    # A mechanism that is plausible, and false
    ({"mechanism": "The screen was resized, so every position is stale."}, "kept its size"),
    ({"mechanism": "It wastes time and runs out of steps."}, "after 4 of its 10 steps"),
]
# Nothing in the record can refute these, so they are kept, and marked.
UNCHECKABLE = [
    {"mechanism": "The harness cuts the history short, so the model forgets the goal."},
    {"mechanism": "An invisible overlay swallows every click."},
    THIRD | {"machine": "The printer caught fire."},
    THIRD
    | {
        "mechanism": "The server lost the change.",
        "verified": ("did", "machine", "mechanism"),
        "unverified": (),
    },
]
TRUE = [
    {},
    {
        "quote": "pyautogui.click(300, 250)",
        "signal": "no_effect",
        "did": "Clicked at (300, 250), not (30, 70).",
    },
    {
        "machine": "No dialog appeared, and the form that opened earlier stayed.",
        "outcome": "landed_off_target",
    },
    {"mechanism": "The environment refused nothing, so it assumes that a menu opened."},
    {"quote": "(Next Action) Tick the … priority box."},
    THIRD | {"did": 'Clicked the "Delete" button in place of "Save".', "machine": "A dialog appeared."},
    THIRD | {"did": 'Typed "Blank screen" and then sent the form.', "quote": "click('4')"},
    {"step": 4, "quote": "DONE", "did": "Declared success.", "outcome": "changed_not_committed"},
]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    good = form_run(folder, FILL, TICK, SEND, "DONE", score=1)
    return task_of(bad=form_run(folder, *STEPS, screens="ABBXX"), good=good)


def checked(task, changes):
    fields = USUAL | changes
    quote = Quote(rollout="bad", step=fields["step"], text=fields.pop("quote"))
    return verify(
        Diagnosis(**fields, harness="h", rollout="bad", quotes=(quote,), explains="cause"), "h", task
    )


def test_there_are_twenty():
    assert len(REFUTED) + len(UNCHECKABLE) == 20


@pytest.mark.parametrize(("changes", "reason"), REFUTED)
def test_one_that_the_record_contradicts_is_dropped(task, changes, reason):
    found, objection = checked(task, changes)
    assert reason in objection and found.verified == ()


@pytest.mark.parametrize("changes", UNCHECKABLE)
def test_any_other_is_marked_unverified(task, changes):
    found, objection = checked(task, changes)
    assert (objection, found.status) == (None, "likely cause, unverified") and "mechanism" in found.unverified


@pytest.mark.parametrize("changes", TRUE)
def test_a_true_one_is_kept_with_what_could_be_checked(task, changes):
    found, objection = checked(task, changes)
    assert objection is None and "quotes" in found.verified
    assert ("outcome" in found.verified) == (found.outcome == "no_change")


def test_a_verified_symptom_cannot_be_passed_off_as_a_cause(task):
    symptom = diagnose_run("h", task, "bad")
    assert verify(symptom, "h", task)[0].status == "symptom, verified"
    for change in ({"explains": "cause"}, {"machine": "The printer caught fire."}):
        assert not verify(symptom.model_copy(update=change), "h", task)[0].is_verified


def test_a_correction_that_changes_nothing_is_left_out(task):
    corrections = [
        checked(task, THIRD | {"correction": each})[0].correction for each in (SEND, "click('4') ", "")
    ]
    assert corrections == [SEND, None, None]
