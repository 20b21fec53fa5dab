"""The sentences of the seed harnesses that remedies make untrue, and what replaces each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rewrite:
    """Replaces a sentence, in a harness that still has it. With no file, it is in the Harness Card."""

    old: str
    new: str
    file: str | None = None


# Several remedies can outdate one sentence, so its replacement names none of them.
REMEMBERS = (
    Rewrite(" This agent remembers nothing between steps.", "", "agent.py"),
    Rewrite(
        "The agent remembers nothing between steps and never answers `DONE`: the page",
        "What the agent remembers between steps is described under the additions below.\n"
        "It never answers `DONE`: the page",
    ),
    Rewrite(
        "It remembers nothing else between steps.",
        "The additions below say what else it remembers between steps.",
    ),
)
ADJUSTS_SCORES = (
    Rewrite("does what its model ranks first.", "does what scores highest.", "agent.py"),
    Rewrite(
        "description against the instruction.",
        "description against the instruction.\n   The additions below then adjust those scores.",
    ),
)
ADDS_OPTIONS = (
    Rewrite("into every text field.", "into every text field. The additions below list further options."),
)
READS_SCREENSHOT = (
    Rewrite(" It does not look at the screenshot.", "\n   Only the additions below use the screenshot."),
    Rewrite(" The screenshot is not used.", "\n   Only the additions below use the screenshot."),
)
READS_MORE = (Rewrite(", and nothing else.", ". The additions below read more."),)
ASKS_AGAIN = (Rewrite("asks the model once.", "asks the model. The additions below may ask it again."),)
GIVES_FEEDBACK = (
    Rewrite(
        " It is not told whether an action was refused or had any effect.",
        "\nIt learns what became of an action only from the screen, and through the additions below.",
    ),
)
CHANGES_MESSAGES = (
    Rewrite("the present screenshot.", "the present screenshot, which the additions below then change."),
    Rewrite("What the model is shown: the rules,", "The basis of each request: the rules,", "prompt.py"),
    Rewrite("its own earlier replies and", "the earlier replies and", "prompt.py"),
)
SHOWS_FRAMES = (
    Rewrite(" Earlier screenshots are not shown.", ""),
    Rewrite("only the standard library of Python 3.9.", "Python 3.9, and Pillow 10.1 or later."),
)
CHANGES_ACTIONS = (
    Rewrite(
        "## What is logged", "The additions below may change an action, or wait instead.\n\n## What is logged"
    ),
)
LOOKS_TWICE = (
    Rewrite("the agent answers `FAIL`.", "the agent answers `FAIL`, after a second look."),
    Rewrite("it answers `FAIL`.", "it answers `FAIL`, after a second look."),
    Rewrite("says `DONE`. An answer", "takes a second look before it says `DONE`.\nAn answer"),
    Rewrite("if it has done nothing.", "if it has done nothing.\nIt takes a second look first."),
    Rewrite("The model alone decides when to stop.", "The model stops by saying so twice."),
)
CHECKS_PARTS = (
    Rewrite("as done, and does not check that it is.", "as done, unless it looks unfinished."),
    Rewrite("that are not yet begun.", "that are not yet begun, or are to be tried again.", "agent.py"),
)
