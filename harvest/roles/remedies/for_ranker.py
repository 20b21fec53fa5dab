"""Remedies for an agent that, like harnesses/ranker, chooses among options for the screen's elements.

They shift the scores and remove no option, so a model that is sure of its choice keeps it.
"""

from gaft import SignalKind
from harvest.roles.remedies.outdated import ADDS_OPTIONS, ADJUSTS_SCORES, READS_SCREENSHOT, REMEMBERS
from harvest.roles.remedies.remedy import After, OnReset, Remedy

_RANKER_NAMES = ("list_options", "instruction", "elements")
FOR_RANKER = (
    Remedy(
        "untried_first",
        "Try untried actions first",
        "The agent remembers its actions, and scores one lower for each time that it has taken it. A "
        "button or link that led to a new screen, as Next does, is not counted. Controls such as "
        "Delete fall as far as any other, unless the instruction asks for one.",
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall, SignalKind.undone),
        "Tried",
        (
            OnReset("self.tried = Tried()"),
            After("elements", 'self.tried.observe(obs["screenshot"], elements)'),
            After("scores", "scores = self.tried.adjust(scores, options, instruction)"),
            After("best", "self.tried.record(best)"),
        ),
        (*_RANKER_NAMES, "obs"),
        risks=(
            (
                "A task that needs the same action twice with no new screen to show for it, such as going "
                "back to an earlier tab or pressing a slow button again, gets another control first."
            ),
            (
                "Destructive controls are known only by English words such as Delete, Remove and Log "
                'out. One with another name, such as "Close account", can come out on top once the rest '
                "were tried."
            ),
        ),
        outdates=(*REMEMBERS, *ADJUSTS_SCORES, *READS_SCREENSHOT),
        seed="ranker",
    ),
    Remedy(
        "dead_ends",
        "Avoid actions that had no effect",
        "The agent remembers the actions that left the screen as it was, and scores them lower until "
        "it changes. Controls such as Delete fall with them, unless the instruction asks for one.",
        (SignalKind.no_effect, SignalKind.stall, SignalKind.refused),
        "DeadEnds",
        (
            OnReset("self.dead_ends = DeadEnds()"),
            After(
                "scores", 'scores = self.dead_ends.adjust(scores, options, instruction, obs["screenshot"])'
            ),
            After("best", 'self.dead_ends.record(best, obs["screenshot"])'),
        ),
        (*_RANKER_NAMES, "obs"),
        risks=(
            (
                "An action whose effect is slow or does not show, such as Save on a page that gives no sign, "
                "is taken to have failed, and the agent presses something else."
            ),
            (
                "Destructive controls are known only by English words such as Delete, Remove and Log "
                "out. One with another name can be that something else."
            ),
        ),
        outdates=(*REMEMBERS, *ADJUSTS_SCORES, *READS_SCREENSHOT),
        seed="ranker",
    ),
    Remedy(
        "filled_fields",
        "Fill in each field once",
        "The agent remembers the fields that it typed into, and scores them lower from then on. A "
        "prefilled field stays open. With as many quoted texts as fields, it pairs them in the order "
        "in which the instruction names the fields, or in the order of the form if they have no "
        "labels.",
        (SignalKind.retyped,),
        "FilledFields",
        (
            OnReset("self.filled = FilledFields()"),
            After("scores", "scores = self.filled.adjust(scores, options, instruction)"),
            After("best", "self.filled.record(best)"),
        ),
        _RANKER_NAMES,
        risks=(
            (
                "The agent is unlikely to go back to a field that it filled in wrongly. Fields are known by "
                "their place, so a prefilled one at the same place on the next page counts as done."
            ),
            (
                "If the fields have no labels, and the instruction gives the values in another order "
                "than the form has, each goes into the wrong field."
            ),
        ),
        outdates=(*REMEMBERS, *ADJUSTS_SCORES),
        seed="ranker",
    ),
    Remedy(
        "finish_last",
        "Finish a form before confirming it",
        "On a screen with a button such as Submit or Save, the agent favours what is still open: "
        "typing a text that no field holds yet, and a box or section that the instruction names. It "
        "does not when the model prefers some other button or link, or the instruction asks to "
        "untick.",
        (SignalKind.unaddressed,),
        "favour_open_items",
        (After("scores", "scores = favour_open_items(scores, options, instruction, elements)"),),
        _RANKER_NAMES,
        narrows=True,
        risks=(
            (
                'A box that the instruction names only to exclude it, as in "every topping but Olives", gets '
                "ticked."
            ),
            (
                "A quoted text that is not meant to be typed, as in 'Approve the order \"A-17\" and save', "
                "goes into an empty field before the agent saves."
            ),
        ),
        outdates=ADJUSTS_SCORES,
        seed="ranker",
    ),
    Remedy(
        "named_first",
        "Prefer the control that the instruction says to click",
        "When the instruction quotes one name, and says to click or open it, the agent favours the "
        "control of that name. If none shows, it favours the tabs and menus that may hide it.",
        (SignalKind.off_topic, SignalKind.unaddressed),
        "favour_named",
        (After("scores", "scores = favour_named(scores, options, instruction)"),),
        _RANKER_NAMES,
        narrows=True,
        risks=(
            (
                'If the control is spelt differently, as "Sign in" is from "Sign In", the agent goes through '
                "the tabs and menu items instead of pressing it."
            ),
            (
                'A step that must come first, such as ticking a box before pressing "Continue", is passed '
                "over."
            ),
        ),
        outdates=ADJUSTS_SCORES,
        seed="ranker",
    ),
    Remedy(
        "unquoted_values",
        "Enter unquoted values",
        "When the instruction quotes nothing, and has a verb such as enter, search or select, its "
        "numbers and capitalised names become entries for the fields and drop-down lists. The agent "
        "favours those entries until each field has one.",
        (SignalKind.unaddressed,),
        "favour_unquoted, unquoted_entries",
        (
            After("options", "options += unquoted_entries(options, instruction)"),
            After("scores", "scores = favour_unquoted(scores, options, instruction)"),
        ),
        _RANKER_NAMES,
        risks=(
            (
                'Any number or capitalised word counts as a value, and every field gets one. "Change to the '
                'Billing tab" types Billing into a search box.'
            ),
            (
                "A field that rewrites what is typed, as a date field does, never seems to hold its "
                "value, so the agent types there again."
            ),
        ),
        outdates=(*ADDS_OPTIONS, *ADJUSTS_SCORES),
        seed="ranker",
    ),
    Remedy(
        "control_names",
        "Name unnamed controls",
        "A control with no name takes the text beside it, or else its place among its kind, such as 2nd.",
        (SignalKind.lookalike, SignalKind.off_topic),
        "with_names",
        (After("elements", "elements = with_names(elements)"),),
        _RANKER_NAMES,
        risks=(
            (
                "The text is taken from the left or from above. A box whose label stands to its right, or an "
                "icon under a heading, gets a name that belongs to something else."
            ),
        ),
        seed="ranker",
    ),
)
