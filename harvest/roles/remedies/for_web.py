"""Remedies for an agent that, like harnesses/web, has a model score its options on a page.

Each shifts the scores and removes no option, so a model that is sure of its choice keeps it.
"""

from gaft import SignalKind
from harvest.roles.remedies.outdated import ADJUSTS_SCORES, REMEMBERS
from harvest.roles.remedies.remedy import After, OnReset, Remedy

_WEB_NAMES = ("read_page", "list_options", "instruction", "page", "options")
FOR_WEB = (
    Remedy(
        "named_links",
        "Follow links that the instruction names",
        "The agent favours a link whose whole name is in the instruction, unless an edit gives that "
        "name right after a field's label, or it has a word such as Delete or Reset in it. It remembers the "
        "links that it followed: each is favoured only once, and typing its name into a field then scores "
        "lower.",
        (SignalKind.typed_link,),
        "NamedLinks",
        (
            OnReset("self.links = NamedLinks()"),
            After("scores", "scores = self.links.adjust(scores, options, instruction)"),
            After("best", "self.links.record(best)"),
        ),
        _WEB_NAMES,
        # On the page that the link leads to, the other values still have to find their fields.
        companions=("matching_fields",),
        risks=(
            (
                "A value that is also the name of a link can be followed instead of entered. 'Rename it to "
                '"Help"\' clicks a Help link, and the agent then avoids typing Help. This is avoided '
                "only in an edit whose value directly follows its field's label: 'Set the title to \"Help\"'."
            ),
            (
                "Questions can get worse. Asked about something that is also a link, the agent follows the "
                "link even if the answer is already on the page, and must then find it on the next."
            ),
            (
                'A link is favoured wherever the instruction names it, even in "do not open Billing". '
                "Destructive controls are known only by English words such as Delete, Remove and Log out. A "
                'link such as "Close account" is favoured like any other.'
            ),
        ),
        outdates=(*REMEMBERS, *ADJUSTS_SCORES),
        seed="web",
    ),
    Remedy(
        "matching_fields",
        "Match values to fields by their labels",
        "If the instruction begins with a verb such as Set or Create, the agent favours entering a value in "
        "the field whose label comes with that value. It scores a field lower if the instruction names "
        "neither that field nor its form's button, and does share a word with some other field or link.",
        (SignalKind.stray_entry, SignalKind.off_topic),
        "adjust_for_labels",
        (After("scores", "scores = adjust_for_labels(scores, options, instruction, page)"),),
        _WEB_NAMES,
        risks=(
            (
                'A field that the instruction calls by another word, such as "Town" for "the city", '
                "scores lower if another field or a link shares any word with the instruction. The agent "
                "then takes the model's next choice. That can be Save with the form empty or only partly "
                "filled, after which it reports success, or even Delete."
            ),
            (
                "It can cause writes that nobody asked for. Values are paired with labels by word order, "
                "and that overrides a model that chose rightly. A value that only picks a record, as in 'Add "
                'a note to the user "bob"\', can overwrite a User field, and the agent then presses Save. '
                "Other wording can put the wrong value in the right field, or the right one in a wrong field."
            ),
            (
                "Labels are matched by the first five letters of each word, anywhere in the words around "
                'the value, and only in English. So "Contact" matches "container", and \'Change the name '
                'of the city to "Rome"\' favours Name as much as City.'
            ),
        ),
        outdates=ADJUSTS_SCORES,
        seed="web",
    ),
    Remedy(
        "untried_here",
        "Try something else on a page seen before",
        "The agent remembers what it did on each page, and scores that lower on a page with the same "
        "content. Controls such as Delete fall as far, unless the instruction asks for one.",
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall, SignalKind.no_effect, SignalKind.refused),
        "TriedHere",
        (
            OnReset("self.tried_here = TriedHere()"),
            After("scores", "scores = self.tried_here.adjust(scores, options, instruction, page)"),
            After("best", "self.tried_here.record(best, page)"),
        ),
        _WEB_NAMES,
        risks=(
            (
                "An action that is right twice on a page whose text does not change, such as Next in a "
                "gallery of pictures, loses to another the second time."
            ),
            (
                "Destructive controls are known only by English words such as Delete, Remove and Log "
                "out. One with another name can come out on top once the rest were tried."
            ),
        ),
        outdates=(*REMEMBERS, *ADJUSTS_SCORES),
        seed="web",
    ),
    Remedy(
        "informative_answers",
        "Answer with something that the question lacks",
        "The agent scores an answer lower if it only repeats the question, or if the page nowhere "
        "shows the names that the question asks about. On a question, controls such as Delete score "
        "lower too.",
        (SignalKind.unaddressed,),
        "adjust_answers",
        (After("scores", "scores = adjust_answers(scores, options, instruction, page)"),),
        _WEB_NAMES,
        risks=(
            (
                'If the page spells a name otherwise, as "R. Moss" for "Robin Moss", every answer on it '
                "scores lower, and the agent clicks on instead."
            ),
            (
                'The right answer to a question such as "Is it open or closed?" can consist of the '
                "question's own words."
            ),
        ),
        outdates=ADJUSTS_SCORES,
        seed="web",
    ),
)
