"""The K runs behind every citation, as data that the page's script steps through."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from gaft import RunFacts, Step, analyse_task
from gaft.images import MAX_REGIONS
from gaft.steps import find_ending
from harvest.report.failures import ENDINGS
from harvest.report.frames import ViewerFrames
from harvest.report.runs import SearchRuns
from ledger.records import Rollout

MAX_RESPONSE_CHARS = 400


@dataclass(frozen=True)
class Scene:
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
    words: str
    action: str
    scene: Scene | None = None


@dataclass(frozen=True)
class RunView:
    score: float
    judged: bool
    ending: str
    steps: Sequence[StepView]
    parts_at: int | None = None
    """The step at which it leaves a better run."""


@dataclass(frozen=True)
class TaskView:
    task: str
    harness: str
    instruction: str | None
    runs: Sequence[RunView]
    pictured: bool


@dataclass(frozen=True)
class Viewer:
    tasks: Sequence[TaskView]
    frames: Sequence[str]
    places: Mapping[str, tuple[int, int]]

    def link(self, rollout: str | None, step: int = 1) -> str | None:
        place = self.places.get(rollout or "")
        return f"#runs-{place[0] + 1}-{place[1] + 1}-{max(step, 1)}" if place else None


def build_viewer(cited: Iterable[str], runs: SearchRuns, names: Mapping[str, str]) -> Viewer:
    """Those cited first get pictures, until the frames' budget is spent. `names` are the harnesses'."""
    frames, tasks = ViewerFrames(), list[TaskView]()
    places: dict[str, tuple[int, int]] = {}
    for name in dict.fromkeys(cited):
        if name in places or (rollout := runs.get(name)) is None:
            continue
        found = [(each, run) for each in runs.beside(rollout) if (run := runs.read(each))]
        if not found:
            continue
        views = [
            RunView(
                each.score, bool(each.judge), ENDINGS[find_ending(run)], [_told(step) for step in run.steps]
            )
            for each, run in found
        ]
        if pictured := not frames.full:
            views = _picture(views, [each for each, _ in found], runs, frames)
        places |= {each.id: (len(tasks), column) for column, (each, _) in enumerate(found)}
        harness = names.get(rollout.harness, f"harness {rollout.harness[:8]}")
        tasks.append(TaskView(rollout.task_id, harness, found[0][1].instruction, views, pictured))
    return Viewer(tasks, frames.sources, places)


def _told(step: Step) -> StepView:
    return StepView(_cut(step.text.strip()), _cut(step.code))


def _cut(text: str) -> str:
    """At a space, since half of a held-out task's name would pass the censor."""
    return text if len(text) <= MAX_RESPONSE_CHARS else text[:MAX_RESPONSE_CHARS].rpartition(" ")[0] + " …"


def _picture(
    views: Sequence[RunView], rollouts: Sequence[Rollout], runs: SearchRuns, frames: ViewerFrames
) -> list[RunView]:
    facts = [found for rollout in rollouts if (found := runs.facts(rollout))]
    if len(facts) < len(views):
        return list(views)
    partings = {divergence.run: divergence.step for divergence in analyse_task(facts).divergences}
    pictured = []
    for column, (view, known) in enumerate(zip(views, facts, strict=True)):
        frames.charge(known.run)
        steps = [replace(step, scene=_scene(known, index, frames)) for index, step in enumerate(view.steps)]
        pictured.append(replace(view, steps=steps, parts_at=partings.get(column)))
    return pictured


def _scene(facts: RunFacts, index: int, frames: ViewerFrames) -> Scene:
    step = facts.steps[index]
    regions = step.change.regions[:MAX_REGIONS] if step.change else ()
    return Scene(
        before=frames.number_of(step.step.before),
        after=frames.number_of(step.step.after),
        size=(step.size.width, step.size.height) if step.size else None,
        points=[(point.x, point.y) for point in step.step.points],
        boxes=[(region.x, region.y, region.width, region.height) for region in regions],
        effect=step.effect.partition(";")[0],
        signals=sorted({signal.kind.value for signal in facts.signals if signal.step == step.step.number}),
    )
