"""Remedies for agents that run their own loop. Each uses a hook of the framework, in the agent's own file."""

from gaft import SignalKind
from harvest.adopt.frameworks import BROWSER_USE
from harvest.roles.remedies.remedy import DecorateInAnyFile, Remedy, WrapCalls

_LOOP_SIGNALS = (SignalKind.repeat, SignalKind.cycle, SignalKind.stall)
_BUILDS_AGENT = "builds browser-use's Agent"
_SENDS_TOOLS = "sends tools to Anthropic's Messages API"
_MESSAGES_CALL = r"\bmessages\.(with_\w+\.)?(create|stream|parse)$"

FOR_FRAMEWORKS = (
    Remedy(
        "circling_notice",
        "Tell browser-use when it goes round in circles",
        "When a turn's actions were already tried on the same page, their result in the history says so "
        "and asks for another way.",
        _LOOP_SIGNALS,
        "noticing_circles",
        (WrapCalls("browser_use", BROWSER_USE.core_call, "noticing_circles", _BUILDS_AGENT),),
        risks=(
            (
                "A page is known by its address, so pressing Next twice in an application whose address "
                "stays the same draws the notice too."
            ),
            (
                "It relies on browser-use's `on_step_end` hook and on the fields of its history, which a "
                "later release may change."
            ),
        ),
    ),
    Remedy(
        "finish_rules",
        "Have browser-use check its work before it stops",
        "The system prompt asks for a check of each part of the task before done, and for one more route "
        "before giving up.",
        (SignalKind.unaddressed, SignalKind.done_after_no_effect, SignalKind.gave_up, SignalKind.undone),
        "with_finish_rules",
        (WrapCalls("browser_use", BROWSER_USE.core_call, "with_finish_rules", _BUILDS_AGENT),),
        risks=(
            (
                "Runs take more steps, above all on tasks that cannot be done. While it checks its work, the "
                "model may send a form a second time."
            ),
        ),
    ),
    Remedy(
        "repeat_notice",
        "Tell the model when a tool call repeats",
        "When a tool call and its result come round again, a sentence after the result says so and asks for "
        "another way.",
        (*_LOOP_SIGNALS, SignalKind.no_effect),
        "noticing_repeats",
        (WrapCalls("messages.", _MESSAGES_CALL, "noticing_repeats", _SENDS_TOOLS, "tools"),),
        risks=(
            (
                'A tool that always answers the same, such as a click that returns "OK", draws the notice '
                "whenever a call is rightly repeated, as for Next."
            ),
        ),
    ),
    Remedy(
        "goal_notices",
        "Put loops and errors beside the goal",
        "When the last action failed, or had been tried on the same page, the goal is followed by a sentence "
        "that says so.",
        (*_LOOP_SIGNALS, SignalKind.refused),
        "with_goal_notices",
        (DecorateInAnyFile("get_action", "with_goal_notices", whole_class=True),),
        risks=(
            (
                "The goal now changes between steps, which matters to code that parses or caches it. A "
                "repeat that is right but leaves the page as it was draws the notice too."
            ),
        ),
    ),
    Remedy(
        "step_notice",
        "Report a loop as a step's error",
        "When an action comes round again on the same screen, the observation's `error` says so and asks for "
        "another way.",
        _LOOP_SIGNALS,
        "with_step_notice",
        (DecorateInAnyFile("run", "with_step_notice", parameter="env"),),
        ("error",),
        risks=(
            (
                "An agent that stops or raises on any `error` now does so at its first repeat, even a right "
                "one such as waiting. `env` is wrapped, so a check of its type fails."
            ),
        ),
    ),
)
