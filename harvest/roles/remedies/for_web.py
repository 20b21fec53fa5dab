"""Remedies for an agent that, like harnesses/web, has a model score its options on a page.

Each shifts the scores and removes no option, so a model that is sure of its choice keeps it.
"""

from gaft import SignalKind
from harvest.roles.remedies.edits import After, OnReset
from harvest.roles.remedies.remedy import Remedy

_WEB_NAMES = ("read_page", "list_options", "instruction", "page", "options")

FOR_WEB = (
    Remedy(
        "named_links",
        "Follow links that the instruction names",
        "A link whose whole name is in the instruction is favoured once. After it is followed, that name is "
        "no longer a likely value for a field.",
        (SignalKind.typed_link,),
        "NamedLinks",
        (
            OnReset("self.links = NamedLinks()"),
            After("scores", "scores = self.links.weighed(scores, options, instruction)"),
            After("best", "self.links.note(best)"),
        ),
        _WEB_NAMES,
        # On the page that the link leads to, the other values still have to find their fields.
        companions=("matching_fields",),
    ),
    Remedy(
        "matching_fields",
        "Match values to fields by their labels",
        "An entry is favoured if the words just before its value in the instruction name the field, and "
        "disfavoured if the instruction names neither the field nor its form's button.",
        (SignalKind.stray_entry, SignalKind.off_topic),
        "weighed_by_label",
        (After("scores", "scores = weighed_by_label(scores, options, instruction, page)"),),
        _WEB_NAMES,
    ),
    Remedy(
        "untried_here",
        "Try something else on a page seen before",
        "An action that was already taken on a page with the same content is disfavoured there.",
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall, SignalKind.no_effect),
        "TriedHere",
        (
            OnReset("self.tried_here = TriedHere()"),
            After("scores", "scores = self.tried_here.weighed(scores, options, page)"),
            After("best", "self.tried_here.note(best, page)"),
        ),
        _WEB_NAMES,
    ),
    Remedy(
        "informative_answers",
        "Answer with something that the question lacks",
        "An answer is disfavoured if it only repeats the question, or if the page nowhere shows the names "
        "that the question asks about.",
        (SignalKind.unaddressed,),
        "weighed_as_answers",
        (After("scores", "scores = weighed_as_answers(scores, options, instruction, page)"),),
        _WEB_NAMES,
    ),
)
