"""Remedies that wrap `predict`, and so fit any agent class in OSWorld's convention."""

from gaft import SignalKind
from harvest.roles.remedies.remedy import Decorate, OnReset, Remedy

FOR_ANY_AGENT = (
    Remedy(
        "screen_size",
        "Follow the screen's size",
        "Once the screen has changed size, coordinates are converted from its first size to its present one.",
        (SignalKind.resized,),
        "following_screen_size",
        (OnReset("self.first_screen_size = None"), Decorate("predict", "following_screen_size")),
    ),
    Remedy(
        "as_said",
        "Do what the agent says that it does",
        "A click that misses the one control that the agent names is moved onto it, and the text that it "
        "says it types is the text that is typed.",
        (SignalKind.not_as_said,),
        "acting_as_said",
        (Decorate("predict", "acting_as_said"),),
    ),
    Remedy(
        "refusal_notice",
        "Tell the model when an action was refused",
        "The next prompt gives the reason for a refusal, and the model is asked again if it repeats the "
        "action.",
        (SignalKind.refused,),
        "noticing_refusals",
        (OnReset("self.last_sent = []"), Decorate("predict", "noticing_refusals")),
    ),
    Remedy(
        "checked_arguments",
        "Check an action before it is sent",
        "Key combinations written as one key, and text escaped twice, are repaired. The model is asked "
        "again if its action is not valid Python, or has an empty or placeholder argument.",
        (SignalKind.bad_argument, SignalKind.invalid_python, SignalKind.refused),
        "checking_arguments",
        (Decorate("predict", "checking_arguments"),),
    ),
    Remedy(
        "kept_work",
        "Ask again before undoing work",
        "Before an action that would switch a box back, overwrite a value that the task asks for, or undo, "
        "the model is told so and chooses again.",
        (SignalKind.undone,),
        "keeping_work",
        (OnReset("self.work_done = []"), Decorate("predict", "keeping_work")),
    ),
    Remedy(
        "replace_text",
        "Replace a field's text instead of adding to it",
        "Typing after a click on a place already typed into first selects what is there.",
        (SignalKind.retyped,),
        "replacing_text",
        (OnReset("self.typed_at = set()"), Decorate("predict", "replacing_text")),
    ),
    Remedy(
        "settle",
        "Wait for the screen to settle",
        "When an action seems to have had no effect, the agent waits once before it chooses again.",
        (SignalKind.no_effect,),
        "settling",
        (OnReset("self.acted_on = None"), Decorate("predict", "settling")),
    ),
    Remedy(
        "loop_warning",
        "Warn the model of a loop",
        "When an action comes round again on the same screen, the next prompt says so "
        "and asks for another way.",
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall),
        "warning_of_loops",
        (OnReset("self.moves = []"), Decorate("predict", "warning_of_loops")),
    ),
    Remedy(
        "on_screen",
        "Keep the pointer on the screen",
        "Coordinates given as fractions are scaled to pixels, and those past an edge are moved inside it.",
        (SignalKind.off_screen, SignalKind.wrong_scale, SignalKind.resized),
        "keeping_on_screen",
        (Decorate("predict", "keeping_on_screen"),),
    ),
    Remedy(
        "second_look",
        "Take a second look before finishing",
        "The first DONE or FAIL becomes a wait, and the model is asked to check the screen against the task.",
        (SignalKind.done_after_no_effect, SignalKind.gave_up),
        "looking_twice",
        (OnReset("self.wished_to_finish = 0"), Decorate("predict", "looking_twice")),
    ),
)
