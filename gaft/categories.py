"""The fixed mapping from an action and its outcome to a category of failure."""

from enum import StrEnum

from gaft.actions import ActionKind


class Outcome(StrEnum):
    """What the machine did in answer to the decisive step."""

    no_change = "no_change"
    landed_off_target = "landed_off_target"
    wrong_window = "wrong_window"
    unintended_dialog = "unintended_dialog"
    changed_not_committed = "changed_not_committed"
    changed_wrong_content = "changed_wrong_content"
    error_reported = "error_reported"
    changed_as_intended = "changed_as_intended"
    exogenous_block = "exogenous_block"
    unknown = "unknown"


class Category(StrEnum):
    """The paper's seventeen categories, and `unknown` for failures that the facts cannot place."""

    exogenous = "exogenous"
    infeasibility_missed = "infeasibility_missed"
    infeasibility_misjudged = "infeasibility_misjudged"
    termination_withheld = "termination_withheld"
    premature_termination = "premature_termination"
    code_result_not_reflected = "code_result_not_reflected"
    code_output_wrong = "code_output_wrong"
    code_error_loop = "code_error_loop"
    code_output_unverified = "code_output_unverified"
    action_no_effect = "action_no_effect"
    grounding_miss = "grounding_miss"
    input_to_wrong_window = "input_to_wrong_window"
    unintended_dialog = "unintended_dialog"
    edit_not_committed = "edit_not_committed"
    app_semantics_mismatch = "app_semantics_mismatch"
    error_shown_not_handled = "error_shown_not_handled"
    target_or_route_choice = "target_or_route_choice"
    unknown = "unknown"


_CODE_CATEGORIES = {
    Outcome.changed_not_committed: Category.code_result_not_reflected,
    Outcome.changed_wrong_content: Category.code_output_wrong,
    Outcome.error_reported: Category.code_error_loop,
    Outcome.no_change: Category.code_error_loop,
}

_INPUT_CATEGORIES = {
    Outcome.no_change: Category.action_no_effect,
    Outcome.landed_off_target: Category.grounding_miss,
    Outcome.wrong_window: Category.input_to_wrong_window,
    Outcome.unintended_dialog: Category.unintended_dialog,
    Outcome.changed_not_committed: Category.edit_not_committed,
    Outcome.changed_wrong_content: Category.app_semantics_mismatch,
    Outcome.error_reported: Category.error_shown_not_handled,
    Outcome.changed_as_intended: Category.target_or_route_choice,
    Outcome.unknown: Category.unknown,
}


def categorise(kind: ActionKind, outcome: Outcome, feasible: bool | None) -> Category:
    """Return a failure's category by the first rule that matches. Unknown feasibility counts as feasible."""
    if outcome is Outcome.exogenous_block:
        return Category.exogenous
    if feasible is False and kind is not ActionKind.fail:
        return Category.infeasibility_missed
    if kind in (ActionKind.done, ActionKind.fail):
        if outcome is Outcome.error_reported:
            return Category.termination_withheld
        if kind is ActionKind.fail and feasible is not False:
            return Category.infeasibility_misjudged
        return Category.premature_termination
    if kind is ActionKind.code:
        return _CODE_CATEGORIES.get(outcome, Category.code_output_unverified)
    return _INPUT_CATEGORIES[outcome]
