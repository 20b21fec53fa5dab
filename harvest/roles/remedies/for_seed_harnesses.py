"""Remedies for agents that are built like one of the seed harnesses. They edit the body of `predict`."""

from gaft import SignalKind
from harvest.roles.remedies.remedy import After, OnReset, Remedy

# These fit an agent that, like harnesses/ranker, chooses among options built from the screen's elements.
_RANKER_NAMES = ("list_options", "instruction", "elements")
FOR_RANKER = (
    Remedy(
        "untried_first",
        "Try untried actions first",
        "An action already taken in this task is offered again only when no other has been taken less often.",
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall, SignalKind.undone),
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
        (SignalKind.no_effect, SignalKind.stall, SignalKind.refused),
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

# These fit an agent that, like harnesses/vision, builds chat `messages` around a screenshot.
# Each changes another part of the messages, which is why they combine in any order.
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

# These fit an agent that, like harnesses/web, has a model score its options on a page.
# Each shifts the scores and removes no option, so a model that is sure of its choice keeps it.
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
        (SignalKind.repeat, SignalKind.cycle, SignalKind.stall, SignalKind.no_effect, SignalKind.refused),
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

# This fits an agent that, like harnesses/desktop, takes a request part by part.
FOR_DESKTOP = (
    Remedy(
        "open_parts",
        "Go on with a part that looks unfinished",
        "If a value that a part quotes went unused, or the screen did not change, the part gets up to two "
        "more tries, with other options.",
        (SignalKind.unaddressed, SignalKind.done_after_no_effect, SignalKind.no_effect),
        "OpenParts",
        (
            OnReset("self.open_parts = OpenParts()"),
            After("screen", 'self.parts = self.open_parts.reopened(self.parts, screen, obs["screenshot"])'),
            After("options", "options = self.open_parts.untried(options)"),
            After("best", 'self.open_parts.note(best, screen, obs["screenshot"])'),
        ),
        ("split_request", "read_screen", "self.parts", "obs"),
    ),
)
