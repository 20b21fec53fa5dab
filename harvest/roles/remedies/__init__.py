"""The library of built-in remedies, which are ready-made patches, and which of them fit a harness."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from gaft import SignalKind
from harvest.config import HarnessSettings
from harvest.roles.remedies.for_frameworks import FOR_FRAMEWORKS
from harvest.roles.remedies.for_seed_harnesses import FOR_RANKER, FOR_VISION, FOR_WEB
from harvest.roles.remedies.remedy import Decorate, OnReset, Remedy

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
    remedy.name: remedy for remedy in (*FOR_RANKER, *FOR_VISION, *FOR_WEB, *_FOR_ANY_AGENT, *FOR_FRAMEWORKS)
}
"""Of two remedies for the same signal, the earlier is tried first."""
MINIWOB_ONLY = [remedy.name for remedy in FOR_RANKER if remedy.name != "dead_ends"]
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


def applicable_remedies(folder: Path, rules: HarnessSettings, library: Library = LIBRARY) -> list[str]:
    return [name for name, remedy in library.items() if remedy.why_not_applicable(folder, rules) is None]


def describe_fit(folder: Path, rules: HarnessSettings, library: Library = LIBRARY) -> str:
    """Return text that lists the remedies that fit the harness, and says why each other does not."""
    names = applicable_remedies(folder, rules, library)
    head = f"{len(names)} of {len(library)} fit" + (
        f": {', '.join(names)}" if names else ", so only a model as [roles] engineer can patch this harness"
    )
    return "\n      ".join([head, *_explain_by_reason(library.values(), folder, rules)])


def explain_inapplicable(
    signals: Collection[str | None], folder: Path, rules: HarnessSettings, library: Library = LIBRARY
) -> list[str]:
    """For each signal that no remedy can address in this harness, say why its remedies do not fit."""
    usable = [
        r for r in library.values() if r.is_applied(folder, rules) or not r.why_not_applicable(folder, rules)
    ]
    covered = {signal for remedy in usable for signal in remedy.signals}
    lines = []
    for signal in sorted(set(filter(None, signals)) - covered):
        remedies = [remedy for remedy in library.values() if signal in remedy.signals]
        lines += [f"No remedy for {signal}. {line}" for line in _explain_by_reason(remedies, folder, rules)]
    return lines


def _explain_by_reason(remedies: Iterable[Remedy], folder: Path, rules: HarnessSettings) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for remedy in remedies:
        if reason := remedy.why_not_applicable(folder, rules):
            by_reason.setdefault(reason, []).append(remedy.name)
    return [
        f"{', '.join(names)} {'do' if len(names) > 1 else 'does'} not fit: {reason}."
        for reason, names in by_reason.items()
    ]
