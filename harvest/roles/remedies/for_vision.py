"""Remedies for an agent that, like harnesses/vision, builds chat `messages` around a screenshot.

Each changes another part of the messages, which is why they combine in any order.
"""

from gaft import SignalKind
from harvest.roles.remedies.outdated import (
    ASKS_AGAIN,
    CHANGES_ACTIONS,
    CHANGES_MESSAGES,
    GIVES_FEEDBACK,
    SHOWS_FRAMES,
)
from harvest.roles.remedies.remedy import After, OnReset, Remedy

_VISION_NAMES = ("build_messages", "obs")
FOR_VISION = (
    Remedy(
        "frame_window",
        "Show the last frames, with the actions drawn on them",
        "The model also sees the two screens before this one, each marked with what it did there.",
        (SignalKind.no_effect, SignalKind.repeat, SignalKind.stall, SignalKind.done_after_no_effect),
        "FrameWindow",
        (
            OnReset("self.window = FrameWindow()"),
            After("messages", "messages = self.window.shown_in(messages)"),
            After("actions", 'self.window.add(obs["screenshot"], actions)'),
        ),
        _VISION_NAMES,
        risks=(
            (
                "Each request holds up to three images in place of one. That costs more, and a server that "
                "allows only one refuses it. The model may also aim at something on an old frame."
            ),
            "The harness now needs Pillow 10.1 or later.",
        ),
        outdates=(*CHANGES_MESSAGES, *SHOWS_FRAMES, *GIVES_FEEDBACK),
        seed="vision",
    ),
    Remedy(
        "working_notes",
        "Keep working notes",
        "The model lists the task's parts and what it learns as notes, which it is shown at every step.",
        (SignalKind.unaddressed, SignalKind.cycle),
        "Notes",
        (
            OnReset("self.notes = Notes()"),
            After("messages", "messages = self.notes.shown_in(messages)"),
            After("reply", "self.notes.take(reply)"),
        ),
        _VISION_NAMES,
        risks=(
            (
                "Replies and prompts grow. A wrong note, such as a part marked as done, is shown at every "
                "later step, and a model trained on one format of reply may do worse when asked for notes."
            ),
        ),
        outdates=CHANGES_MESSAGES,
        seed="vision",
    ),
    Remedy(
        "helper_library",
        "Offer helpers for common sequences of inputs",
        "The model may call helpers, such as one that replaces a field's text. To add one, write a function "
        "there under @helper that returns pyautogui calls; its docstring is the model's usage note.",
        (SignalKind.retyped, SignalKind.refused),
        "expand_helpers, with_helpers",
        (
            After("messages", "messages = with_helpers(messages)"),
            After("code", "code = expand_helpers(code)"),
        ),
        (*_VISION_NAMES, "read_actions"),
        risks=(
            (
                "`fill` selects with Ctrl+A, which on macOS selects nothing, and after a missed click in an "
                "editor replaces the whole document. `choose` presses Enter, which can submit a form."
            ),
        ),
        outdates=(*CHANGES_MESSAGES, *CHANGES_ACTIONS),
        seed="vision",
    ),
    Remedy(
        "compaction",
        "Fold old steps into a summary",
        "When the history grows long, the model sums up all but its last four steps. "
        "The rules and the task stay word for word.",
        (SignalKind.crashed,),
        "Compaction",
        (
            OnReset("self.compaction = Compaction(lambda messages: complete(messages, self.model))"),
            After("messages", "messages = self.compaction.shortened(messages)"),
        ),
        (*_VISION_NAMES, "complete", "self.model"),
        risks=(
            (
                "A value that the summary leaves out or gets wrong is lost for the rest of the task. Each "
                "summary costs one more call."
            ),
        ),
        outdates=(*CHANGES_MESSAGES, *ASKS_AGAIN),
        seed="vision",
    ),
)
