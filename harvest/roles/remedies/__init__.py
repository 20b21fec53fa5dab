"""The library of built-in remedies, which are ready-made patches, and which of them fit a harness."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from harvest.config import HarnessSettings
from harvest.roles.remedies.for_any_agent import FOR_ANY_AGENT
from harvest.roles.remedies.for_desktop import FOR_DESKTOP
from harvest.roles.remedies.for_frameworks import FOR_FRAMEWORKS
from harvest.roles.remedies.for_ranker import FOR_RANKER
from harvest.roles.remedies.for_vision import FOR_VISION
from harvest.roles.remedies.for_web import FOR_WEB
from harvest.roles.remedies.remedy import Remedy

Library = Mapping[str, Remedy]
LIBRARY: Library = {
    remedy.name: remedy
    for remedy in (*FOR_RANKER, *FOR_VISION, *FOR_WEB, *FOR_DESKTOP, *FOR_ANY_AGENT, *FOR_FRAMEWORKS)
}
"""Of two remedies for the same signal, the earlier is tried first."""
MINIWOB_ONLY = [remedy.name for remedy in FOR_RANKER if remedy.name != "dead_ends"]
"""These rely on how MiniWoB++ words and lays out its tasks."""
MINIWOB_CAVEAT = (
    "It was developed on MiniWoB++'s small pages and short English instructions, and on no others."
)


def library_for(kind: str) -> Library:
    """Return the remedies that suit a kind of environment. A user's own environment gets all of them."""
    withheld: list[str] = []
    if kind in ("web", "browsergym", "desktop", "osworld"):
        withheld += MINIWOB_ONLY
    if kind in ("browser", "desktop", "osworld"):
        withheld += [remedy.name for remedy in FOR_WEB]
        withheld.append("refusal_notice")  # there `predict` is not told of a refusal
    if kind in ("browser", "web", "browsergym"):
        withheld += [remedy.name for remedy in FOR_DESKTOP]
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
