"""Tells the user which remedies fit their harness, and why the others do not."""

from collections.abc import Collection, Iterable
from pathlib import Path

from harvest.config import HarnessSettings
from harvest.roles.remedies import LIBRARY, Library
from harvest.roles.remedies.remedy import Remedy


def applicable_remedies(folder: Path, rules: HarnessSettings, library: Library = LIBRARY) -> list[str]:
    return [name for name, remedy in library.items() if remedy.obstacle(folder, rules) is None]


def describe_fit(folder: Path, rules: HarnessSettings, library: Library = LIBRARY) -> str:
    names = applicable_remedies(folder, rules, library)
    head = f"{len(names)} of {len(library)} fit" + (
        f": {', '.join(names)}" if names else ", so only a model as [roles] engineer can patch this harness"
    )
    return "\n      ".join([head, *_sentences(library.values(), folder, rules)])


def explain_inapplicable(
    signals: Collection[str | None], folder: Path, rules: HarnessSettings, library: Library = LIBRARY
) -> list[str]:
    """Of the remedies for failures that no remedy, applied or not, can answer in this harness."""
    usable = [r for r in library.values() if r.applied(folder, rules) or not r.obstacle(folder, rules)]
    answered = {signal for remedy in usable for signal in remedy.signals}
    lines = []
    for signal in sorted(set(filter(None, signals)) - answered):
        remedies = [remedy for remedy in library.values() if signal in remedy.signals]
        lines += [f"No remedy for {signal}. {line}" for line in _sentences(remedies, folder, rules)]
    return lines


def _sentences(remedies: Iterable[Remedy], folder: Path, rules: HarnessSettings) -> list[str]:
    by_obstacle: dict[str, list[str]] = {}
    for remedy in remedies:
        if obstacle := remedy.obstacle(folder, rules):
            by_obstacle.setdefault(obstacle, []).append(remedy.name)
    return [
        f"{', '.join(names)} {'do' if len(names) > 1 else 'does'} not fit: {obstacle}."
        for obstacle, names in by_obstacle.items()
    ]
