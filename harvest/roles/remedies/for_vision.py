"""Remedies for an agent that, like harnesses/vision, builds chat `messages` around a screenshot.

Each changes another part of the messages, which is why they combine in any order.
"""

from gaft import SignalKind
from harvest.roles.remedies.edits import After, OnReset
from harvest.roles.remedies.remedy import Remedy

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
    ),
)
