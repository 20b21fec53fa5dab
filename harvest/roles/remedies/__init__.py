"""The built-in remedies: ready-made patches. Of two for the same signal, the earlier is tried first."""

from collections.abc import Mapping

from gaft import SignalKind
from harvest.roles.remedies.edits import After, Decorate, OnReset
from harvest.roles.remedies.for_frameworks import FOR_FRAMEWORKS
from harvest.roles.remedies.for_vision import FOR_VISION
from harvest.roles.remedies.for_web import FOR_WEB
from harvest.roles.remedies.remedy import Remedy

# These fit an agent that, like harnesses/ranker, chooses among options built from the screen's elements.
_RANKER_NAMES = ("list_options", "instruction", "elements")
_FOR_RANKER = (
    Remedy(
        "untried_first",
        "Try untried actions first",
        "An action already taken in this task is offered again only when no other has been taken less often.",
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall),
        "Tried",
        (
            OnReset("self.tried = Tried()"),
            After("options", "options = self.tried.least_used(options)"),
            After("best", "self.tried.add(best)"),
        ),
        _RANKER_NAMES,
    ),
    Remedy(
        "dead_ends",
        "Avoid actions that had no effect",
        "An action that left the screen as it was is not offered again on that screen.",
        (SignalKind.no_effect, SignalKind.stall),
        "DeadEnds",
        (
            OnReset("self.dead_ends = DeadEnds()"),
            After("options", 'options = self.dead_ends.without(options, obs["screenshot"])'),
            After("best", "self.dead_ends.watch(best)"),
        ),
        (*_RANKER_NAMES, "obs"),
    ),
    Remedy(
        "filled_fields",
        "Leave filled fields alone",
        "A field that holds text is not offered again, and as many texts as fields are paired in order.",
        (SignalKind.retyped,),
        "without_filled",
        (After("options", "options = without_filled(options, instruction, elements)"),),
        _RANKER_NAMES,
    ),
    Remedy(
        "finish_last",
        "Check for open items before pressing a button",
        "While a form has an empty field with text waiting, or a named choice or section untouched, "
        "only those are offered.",
        (SignalKind.unaddressed,),
        "open_items_first",
        (After("options", "options = open_items_first(options, instruction, elements)"),),
        _RANKER_NAMES,
        narrows=True,
    ),
    Remedy(
        "named_first",
        "Prefer controls that the instruction names",
        "When the instruction quotes one name, only controls of that name are offered, "
        "or else the tabs and menus that may hide it.",
        (SignalKind.off_topic, SignalKind.unaddressed),
        "without_guesses",
        (After("options", "options = without_guesses(options, instruction)", last=False),),
        _RANKER_NAMES,
        narrows=True,
    ),
    Remedy(
        "unquoted_values",
        "Enter unquoted values",
        "When the instruction quotes nothing, its numbers and names are first put in fields and drop-downs.",
        (SignalKind.unaddressed,),
        "with_unquoted_values",
        (After("options", "options = with_unquoted_values(options, instruction)", last=False),),
        _RANKER_NAMES,
    ),
    Remedy(
        "control_names",
        "Name unnamed controls",
        "A control with no name takes the text beside it, or else its place among its kind, such as 2nd.",
        (SignalKind.lookalike, SignalKind.off_topic),
        "with_names",
        (After("elements", "elements = with_names(elements)"),),
        _RANKER_NAMES,
    ),
)

# These wrap `predict`, and fit any agent class in OSWorld's convention.
_FOR_ANY_AGENT = (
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
        (SignalKind.off_screen,),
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

Library = Mapping[str, Remedy]
LIBRARY: Library = {
    remedy.name: remedy for remedy in (*_FOR_RANKER, *FOR_VISION, *FOR_WEB, *_FOR_ANY_AGENT, *FOR_FRAMEWORKS)
}
MINIWOB_ONLY = (
    "untried_first",
    "filled_fields",
    "finish_last",
    "named_first",
    "unquoted_values",
    "control_names",
)
"""These rely on how MiniWoB++ words and lays out its tasks, and do harm on ordinary pages."""
MINIWOB_CAVEAT = "This is fitted to MiniWoB++, and can do harm on ordinary pages."


def library_for(kind: str) -> Library:
    """Return the remedies that suit a kind of environment. A user's own environment gets all of them."""
    withheld: list[str] = []
    if kind in ("web", "browsergym", "desktop", "osworld"):
        withheld += MINIWOB_ONLY
    if kind in ("browser", "desktop", "osworld"):
        withheld += [remedy.name for remedy in FOR_WEB]
    return {name: remedy for name, remedy in LIBRARY.items() if name not in withheld}
