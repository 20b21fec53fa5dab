"""Builds the data of the page's viewer, which steps through a task's runs side by side."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from gaft import Run, RunFacts, analyse, analyse_task
from gaft.images import MAX_REGIONS
from gaft.steps import find_ending
from harvest.report.failures import ENDINGS
from harvest.report.frames import ViewerFrames
from harvest.report.runs import SearchRuns
from ledger.records import Rollout

MAX_RESPONSE_CHARS = 400


@dataclass(frozen=True)
class ScreenEffect:
    """What a step did to the screen, in its pixels. `before` and `after` index the viewer's frames."""

    before: int | None
    after: int | None
    size: tuple[int, int] | None
    points: Sequence[tuple[float, float]]
    boxes: Sequence[tuple[int, int, int, int]]
    effect: str
    signals: Sequence[str]


@dataclass(frozen=True)
class StepView:
    """One step in the viewer: what the agent said and did, and its effect if there are pictures."""

    words: str
    action: str
    scene: ScreenEffect | None


@dataclass(frozen=True)
class RunView:
    """One run in the viewer."""

    score: float
    judged: bool
    ending: str
    steps: Sequence[StepView]
    diverges_at: int | None
    """The step at which it diverges from a better run."""


@dataclass(frozen=True)
class TaskView:
    """The runs of one task by one harness, which the viewer shows side by side."""

    task: str
    harness: str
    instruction: str | None
    runs: Sequence[RunView]
    pictured: bool


@dataclass(frozen=True)
class ViewerData:
    """All that the viewer shows. `positions` gives each rollout's indices of task and run."""

    tasks: Sequence[TaskView]
    frames: Sequence[str]
    positions: Mapping[str, tuple[int, int]]

    def link(self, rollout: str | None, step: int = 1) -> str | None:
        """Return the URL fragment that opens the viewer at that step, or None if the run is not in it."""
        position = self.positions.get(rollout or "")
        return f"#runs-{position[0] + 1}-{position[1] + 1}-{max(step, 1)}" if position else None


def build_viewer(
    rollout_ids: Iterable[str], runs: SearchRuns, harness_names: Mapping[str, str]
) -> ViewerData:
    """Collect the cited rollouts with their repeats. The first get pictures, until the budget is spent."""
    frames, tasks = ViewerFrames(), list[TaskView]()
    positions: dict[str, tuple[int, int]] = {}
    for name in dict.fromkeys(rollout_ids):
        if name in positions or (rollout := runs.get(name)) is None:
            continue
        found = [(each, run) for each in runs.repeats_of(rollout) if (run := runs.read(each))]
        if not found:
            continue
        pictured = not frames.is_full
        views = list(_run_views(found, runs, frames))
        positions |= {each.id: (len(tasks), column) for column, (each, _) in enumerate(found)}
        harness = harness_names.get(rollout.harness, f"harness {rollout.harness[:8]}")
        tasks.append(TaskView(rollout.task_id, harness, found[0][1].instruction, views, pictured))
    return ViewerData(tasks, frames.urls, positions)


def _run_views(
    found: Sequence[tuple[Rollout, Run]], runs: SearchRuns, frames: ViewerFrames
) -> Iterator[RunView]:
    facts = [] if frames.is_full else [runs.facts(rollout) or analyse(run) for rollout, run in found]
    divergences = {each.run: each.step for each in analyse_task(facts).divergences} if facts else {}
    for column, (rollout, run) in enumerate(found):
        steps = [
            StepView(_shorten(step.text.strip()), _shorten(step.code), scene)
            for step, scene in zip_longest(run.steps, _screen_effects(facts[column], frames) if facts else ())
        ]
        ending = ENDINGS[find_ending(run)]
        yield RunView(rollout.score, bool(rollout.judge), ending, steps, divergences.get(column))


def _shorten(text: str) -> str:
    """Cut long text at a space, since half of a held-out task's id would escape redaction."""
    return text if len(text) <= MAX_RESPONSE_CHARS else text[:MAX_RESPONSE_CHARS].rpartition(" ")[0] + " …"


def _screen_effects(facts: RunFacts, frames: ViewerFrames) -> Iterator[ScreenEffect]:
    frames.count_pixels(facts.run)
    for step in facts.steps:
        regions = step.change.regions[:MAX_REGIONS] if step.change else ()
        yield ScreenEffect(
            before=frames.add(step.step.before),
            after=frames.add(step.step.after),
            size=(step.size.width, step.size.height) if step.size else None,
            points=[(point.x, point.y) for point in step.step.points],
            boxes=[(region.x, region.y, region.width, region.height) for region in regions],
            effect=step.effect.partition(";")[0],
            signals=sorted({each.kind.value for each in facts.signals if each.step == step.step.number}),
        )
