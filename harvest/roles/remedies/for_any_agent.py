"""Remedies that wrap `predict`, and so fit any agent class in OSWorld's convention."""

from gaft import SignalKind
from harvest.roles.remedies.outdated import (
    ASKS_AGAIN,
    CHANGES_ACTIONS,
    GIVES_FEEDBACK,
    LOOKS_TWICE,
    READS_MORE,
    READS_SCREENSHOT,
    REMEMBERS,
)
from harvest.roles.remedies.remedy import Decorate, OnReset, Remedy

FOR_ANY_AGENT = (
    Remedy(
        "screen_size",
        "Follow the screen's size",
        "Once the screen has changed size, coordinates are converted from its first size to its present one.",
        (SignalKind.resized,),
        "following_screen_size",
        (
            OnReset("self.first_screen_size: tuple[int, int] | None = None"),
            Decorate("predict", "following_screen_size"),
        ),
        risks=(
            (
                "An agent that already follows the screen's size is converted twice, and misses every target "
                "after a resize. So is one whose window kept its place while the screen grew."
            ),
        ),
        outdates=(*REMEMBERS, *READS_SCREENSHOT, *CHANGES_ACTIONS),
    ),
    Remedy(
        "as_said",
        "Do what the agent says that it does",
        "A click that misses the one control that the agent names is moved onto it, and the text that it "
        "says it types is the text that is typed.",
        (SignalKind.not_as_said,),
        "acting_as_said",
        (Decorate("predict", "acting_as_said"),),
        risks=(
            (
                "The words win even where the action was right. 'I will click \"Save\" after this box' moves "
                "the click from the box to Save."
            ),
        ),
        outdates=(*READS_MORE, *CHANGES_ACTIONS),
    ),
    Remedy(
        "refusal_notice",
        "Tell the model when an action was refused",
        "The next prompt gives the reason for a refusal, and the model is asked again if it repeats the "
        "action.",
        (SignalKind.refused,),
        "noticing_refusals",
        (OnReset("self.last_sent: list[str] = []"), Decorate("predict", "noticing_refusals")),
        risks=(
            (
                "To ask again it calls `predict` twice in one step. That costs a call, and an agent that "
                "keeps a history records an action that was never sent."
            ),
            (
                "The environment's error is added to the instruction, so an agent that parses the "
                "instruction may take words of the error for values."
            ),
        ),
        outdates=(*REMEMBERS, *READS_MORE, *ASKS_AGAIN, *GIVES_FEEDBACK),
    ),
    Remedy(
        "checked_arguments",
        "Check an action before it is sent",
        "Key combinations written as one key, and text escaped twice, are repaired. The model is asked "
        "again if its action is not valid Python, or has an empty or placeholder argument.",
        (SignalKind.bad_argument, SignalKind.invalid_python, SignalKind.refused),
        "checking_arguments",
        (Decorate("predict", "checking_arguments"),),
        risks=(
            (
                "To ask again it calls `predict` twice in one step. That costs a call, and an agent that "
                "keeps a history records an action that was never sent."
            ),
            (
                "Text that should hold an escape such as `&amp;` is unescaped, unless the instruction gives "
                "it word for word."
            ),
        ),
        outdates=(*ASKS_AGAIN, *CHANGES_ACTIONS),
    ),
    Remedy(
        "kept_work",
        "Ask again before undoing work",
        "Before an action that would switch a box back, overwrite a value that the task asks for, or undo, "
        "the model is told so and chooses again.",
        (SignalKind.undone,),
        "Step, keeping_work",
        (OnReset("self.work_done: list[Step] = []"), Decorate("predict", "keeping_work")),
        risks=(
            (
                "To ask again it calls `predict` twice in one step. That costs a call, and an agent that "
                "keeps a history records an action that was never sent."
            ),
            (
                "The model may be talked out of a real correction, or of a second click on Next where the "
                "environment lists no elements."
            ),
        ),
        outdates=(*REMEMBERS, *READS_SCREENSHOT, *READS_MORE, *ASKS_AGAIN, *GIVES_FEEDBACK),
    ),
    Remedy(
        "replace_text",
        "Replace a field's text instead of adding to it",
        "Typing after a click on a place already typed into first selects what is there.",
        (SignalKind.retyped,),
        "replacing_text",
        (OnReset("self.typed_at: set[str] = set()"), Decorate("predict", "replacing_text")),
        risks=(
            (
                "Typing that was meant to add to a field replaces it. In an editor, Ctrl+A selects the whole "
                "document, which the typing then overwrites."
            ),
        ),
        outdates=(*REMEMBERS, *CHANGES_ACTIONS),
    ),
    Remedy(
        "settle",
        "Wait for the screen to settle",
        "When an action seems to have had no effect, the agent waits once before it chooses again.",
        (SignalKind.no_effect,),
        "settling",
        (OnReset("self.acted_on: bytes | None = None"), Decorate("predict", "settling")),
        risks=(
            (
                "Each action with no visible effect, such as copying, now takes a second step, so a long "
                "task can run out of steps."
            ),
        ),
        outdates=(*REMEMBERS, *READS_SCREENSHOT, *CHANGES_ACTIONS),
    ),
    Remedy(
        "loop_warning",
        "Warn the model of a loop",
        "When an action comes round again on the same screen, the next prompt says so "
        "and asks for another way.",
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall),
        "warning_of_loops",
        (
            OnReset("self.moves: list[tuple[int, tuple[str, ...]]] = []"),
            Decorate("predict", "warning_of_loops"),
        ),
        risks=(
            (
                "A repeat that is right but leaves the screen as it was, such as waiting for a download, "
                "draws the warning too. The other way that the model then finds can be a harmful one."
            ),
        ),
        outdates=(*REMEMBERS, *READS_SCREENSHOT, *GIVES_FEEDBACK),
    ),
    Remedy(
        "on_screen",
        "Keep the pointer on the screen",
        "Coordinates given as fractions are scaled to pixels, and those past an edge are moved inside it.",
        (SignalKind.off_screen, SignalKind.wrong_scale, SignalKind.resized),
        "keeping_on_screen",
        (Decorate("predict", "keeping_on_screen"),),
        risks=(
            (
                "A click past the edge used to do nothing. It now lands on whatever is at that edge, such as "
                "a window's close button. Coordinates on a second monitor are moved onto the first."
            ),
        ),
        outdates=(*READS_SCREENSHOT, *CHANGES_ACTIONS),
    ),
    Remedy(
        "second_look",
        "Take a second look before finishing",
        "The first DONE or FAIL becomes a wait, and the model is asked to check the screen against the task.",
        (SignalKind.done_after_no_effect, SignalKind.gave_up),
        "looking_twice",
        (OnReset("self.wished_to_finish = 0"), Decorate("predict", "looking_twice")),
        risks=(
            (
                "Every task takes at least one more step and call. The model may redo finished work, such as "
                "sending a form twice, or go on with a task that it was right to give up."
            ),
        ),
        outdates=(*REMEMBERS, *LOOKS_TWICE, *CHANGES_ACTIONS),
    ),
)
