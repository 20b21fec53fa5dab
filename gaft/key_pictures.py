"""Chooses a task's pictures within a budget: where its runs go wrong or part, and then other screens."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, TypeVar

from gaft.facts import RunFacts
from gaft.images import CROP, crop_step, draw_step
from gaft.steps import StepFacts

View = Literal["before", "after", "crop"]
Divergences = Mapping[str, tuple[str, int]]
"""For each failing run, the better run that it parts from, and the step."""
Item = TypeVar("Item")

_CAPTIONS = {
    "before": "the screen before it, with any point of the action ringed",
    "after": "the screen after it, with changes boxed",
    "crop": "one place at full size, before it (left) and after it (right)",
}


@dataclass(frozen=True)
class EvidenceImage:
    """A PNG of one step of the named run."""

    run: str
    step: int
    view: View
    png: bytes

    @property
    def caption(self) -> str:
        return f"Run {self.run}, step {self.step}: {_CAPTIONS[self.view]}."


def choose_key_steps(name: str, facts: RunFacts, divergences: Divergences) -> list[int]:
    """Return a run's key steps, most telling first.

    They are its first mechanical cause, where it parts from another run, the first step of each signal, the
    change that led to the first of those, its largest change and its last step.
    """
    diverging = [step for ours, (theirs, step) in divergences.items() if name in (ours, theirs)]
    if facts.run.score == 1:
        return list(filter(None, dict.fromkeys([*diverging, len(facts.steps)])))
    causes = [signal.step for signal in facts.signals if signal.kind.is_cause][:1]
    firsts = sorted({signal.kind: signal.step for signal in reversed(facts.signals)}.values())
    changes = {step.step.number: step.change.fraction for step in facts.steps if step.change and step.changed}
    leading = [number for number in changes if firsts and number < firsts[0]][-1:]
    largest = [max(changes, key=changes.__getitem__)] if changes else []
    ordered = [*causes, *diverging, *firsts[:1], *leading, *firsts[1:], *largest, len(facts.steps)]
    return list(filter(None, dict.fromkeys(ordered)))


def round_robin(by_run: Mapping[str, Sequence[Item]]) -> Iterator[tuple[str, Item]]:
    """Yield each run's first item, then each run's second, and so on."""
    for items in zip_longest(*by_run.values()):
        yield from ((name, item) for name, item in zip(by_run, items, strict=True) if item is not None)


def choose_images(
    runs: Mapping[str, RunFacts], key_steps: Mapping[str, Sequence[int]], max_images: int, max_width: int
) -> tuple[tuple[EvidenceImage, ...], list[str]]:
    """Return the pictures that fit, and a description of each key picture that was left out."""
    key = _key_views(runs, key_steps)
    images: dict[bytes, EvidenceImage] = {}
    screens: set[str | None] = {None}
    unseen = []
    for wanted in dict.fromkeys([*key, *_other_views(runs)]):
        name, number, view = wanted
        step = runs[name].steps[number - 1]
        screen = {"before": step.screen_before, "after": step.screen_after, "crop": None}[view]
        if len(images) >= max_images or (wanted not in key and screen in screens):
            unseen += [f"{name} step {number} {view}"] if wanted in key else []
            continue
        png = crop_step(step, None, max_width) if view == "crop" else draw_step(step, view, max_width)
        if png is not None and png in images:
            unseen.append(f"{name} step {number} {view} (same as {images[png].run} step {images[png].step})")
        elif png is not None:
            images[png] = EvidenceImage(name, number, view, png)
            screens.add(screen)
    names = list(runs)
    ordered = sorted(images.values(), key=lambda i: (names.index(i.run), i.step, i.view != "before"))
    return tuple(ordered), unseen


def _key_views(
    runs: Mapping[str, RunFacts], key_steps: Mapping[str, Sequence[int]]
) -> list[tuple[str, int, View]]:
    """Return each run's first key step, each run's last screen, and then the other key steps."""
    failed_first = dict(sorted(key_steps.items(), key=lambda item: runs[item[0]].run.score or 0))
    steps = [(name, runs[name].steps[number - 1]) for name, number in round_robin(failed_first)]
    firsts = [(name, step) for name, step in steps if step.step.number == key_steps[name][0]]
    views: list[tuple[str, int, View]] = [(name, step.step.number, "before") for name, step in firsts]
    views += [(name, len(runs[name].steps), "after") for name, _ in firsts]
    for name, step in steps:
        views += [(name, step.step.number, view) for view in _views_of(step, (name, step) in firsts)]
    return list(dict.fromkeys(views))


def _views_of(step: StepFacts, comes_first: bool) -> list[View]:
    """Return what shows a step. A screen that did not change needs no second picture."""
    if not step.step.inputs:
        return []
    is_large = step.size is not None and step.size.width > CROP.width
    close_up: list[View] = ["crop"] if is_large and comes_first and not step.off_screen else []
    return ["before", *close_up] if step.changed is False else ["before", "after", *close_up]


def _other_views(runs: Mapping[str, RunFacts]) -> Iterator[tuple[str, int, View]]:
    """Yield the screen before each step, early ones first and those of passing runs last."""
    for passed in (False, True):
        steps = {name: facts.run.steps for name, facts in runs.items() if (facts.run.score == 1) is passed}
        yield from ((name, step.number, "before") for name, step in round_robin(steps))
