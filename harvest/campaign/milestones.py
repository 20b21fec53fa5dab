"""Milestones: further attempts at a search task that no run solves, from the best stage that one reached."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gaft import Action, ActionKind, Run, Step, read_run
from gaft.actions import control_at
from harvest.campaign.branches import NotPlayed, Series, play_series
from harvest.campaign.evidence import Evidence
from harvest.progress import note
from harvest.records import Task, digest
from harvest.roles.view import SearchView
from harvest.rollout.jobs import Branch
from harvest.rollout.replay.transcript import NotReplayableError, read_transcript
from harvest.rollout.runner import RolloutRequest, Runner
from ledger.branches import MILESTONE_DRAW, PROCEDURE_DRAW, MilestoneSearch
from ledger.records import BranchRollout, Rollout

TRIES_FOR_A_STAGE = 4
"""So many attempts that get no further cost a stage its lead over the one before, as it may be a dead end."""
PROCEDURE_OPENING = "These steps have solved this task before:"


@dataclass(frozen=True)
class _Start:
    """A place from which an attempt can go on. Stage 0 is the task's beginning."""

    stage: int = 0
    run: Rollout | None = None
    step: int = 0


def search_milestones(evidence: Evidence, view: SearchView, round: int) -> None:
    """Make further attempts at each task with stages that the harness fails and no milestone run solved."""
    runner, campaign = evidence.baselines.runner, evidence.baselines.campaign.id
    attempts, ledger = evidence.config.search.milestone_attempts, runner.ledger
    earlier = ledger.read(MilestoneSearch, campaign=campaign)
    settled = {each.task_id for each in earlier if each.solved_by or each.round == round}
    series = [
        _solve_and_validate(runner, task, ledger.read(Rollout, id=seen.rollouts), attempts, round)
        for seen in view.tasks
        if (task := runner.tasks[seen.card.id]).stages and attempts
        if task.id not in settled and len(seen.failures) == len(seen.rollouts)
    ]
    if results := play_series(runner, series, "milestones"):
        solved = sum(bool(each.solved_by) for each in results)
        note(f"  Milestones solved {solved} of the {len(results)} tasks with stages that no run had.")


def with_milestone_runs(evidence: Evidence, view: SearchView) -> SearchView:
    """Return the view for the Analyst, in which a task that no run solves has what milestones found."""
    ledger, epoch = evidence.ledger, evidence.baselines.epoch
    searches = ledger.read(MilestoneSearch, campaign=evidence.baselines.campaign.id)
    found = {each.task_id: each for each in searches if each.attempts}
    tasks = []
    for task in view.tasks:
        result = found.get(task.card.id) if len(task.failures) == len(task.rollouts) else None
        solved = result and ledger.last(BranchRollout, id=result.solved_by or "", epoch=epoch.number)
        shown = evidence.with_run(task, solved) if solved else task
        tasks.append(
            replace(shown, milestones=result) if result and (solved or not result.solved_by) else task
        )
    return replace(view, tasks=tuple(tasks))


def reach_stages(
    runner: Runner, task: Task, failed: Sequence[Rollout], attempts: int, round: int
) -> Series[MilestoneSearch]:
    """Go on from the best stage so far until a run passes, or the attempts are used."""
    state, harness = runner.store.state, failed[0].harness
    starts: dict[tuple[int, tuple[str, ...]], _Start] = {}
    tries, stuck, given_up = Counter[_Start](), Counter[int](), set[_Start]()

    def learn_from(run: Rollout) -> int | None:
        """Add the run's stages as starts, and return their number. None if it cannot be replayed."""
        try:
            transcript = read_transcript(state / run.path)
        except NotReplayableError:
            return None
        steps = [event for event in transcript.events if event.screen]
        for stage, number in enumerate(transcript.stage_steps, 1):
            event = steps[number - 1]
            if event.screen and not event.screen.done and event.turn < runner.max_steps:
                actions = tuple(each.output.text for each in steps[:number])
                starts.setdefault((stage, actions), _Start(stage, run, number))
        return len(transcript.stage_steps)

    usable = [stages for run in failed if (stages := learn_from(run)) is not None]
    if not usable:
        note(f"  {task.id} gets no milestones, as none of its runs can be replayed.")
    reached, made, new_steps, restored_steps, solved = max(usable, default=0), 0, 0, 0, None
    while usable and made < attempts and solved is None:
        start = min(
            (each for each in (_Start(), *starts.values()) if each not in given_up),
            key=lambda s: (stuck[s.stage] / TRIES_FOR_A_STAGE - s.stage, -s.stage, tries[s], s.step),
        )
        draw = MILESTONE_DRAW + digest(start.run and start.run.id, start.step)[:10]
        branch = Branch(step=start.step, by_stages=True) if start.run else None
        run = yield RolloutRequest(harness, task, "search", tries[start], draw, start.run, branch)
        made += 1
        tries[start] += 1
        if isinstance(run, NotPlayed):
            given_up |= {start} - {_Start()}
            continue
        stages = learn_from(run) or 0
        stuck[start.stage] += stages <= reached
        reached, solved = max(reached, stages), run if run.score == 1 else None
        new_steps, restored_steps = new_steps + run.steps - start.step, restored_steps + start.step
    return MilestoneSearch(
        campaign=runner.budget.campaign,
        round=round,
        task_id=task.id,
        harness=harness,
        stages=task.stages,
        reached=reached,
        attempts=made,
        new_steps=new_steps,
        restored_steps=restored_steps,
        solved_by=solved.id if solved else None,
    )


def _solve_and_validate(
    runner: Runner, task: Task, failed: Sequence[Rollout], attempts: int, round: int
) -> Series[MilestoneSearch]:
    """Reach the task's stages. If a run passes, give its procedure to a new run from the beginning."""
    search = yield from reach_stages(runner, task, failed, attempts, round)
    if (solved := runner.ledger.last(BranchRollout, id=search.solved_by or "")) is None:
        return search
    folder = runner.store.state / solved.path
    procedure = write_procedure(read_run(folder), _stage_steps(folder))
    draw, hint = PROCEDURE_DRAW + solved.id[:10], f"{PROCEDURE_OPENING}\n{procedure}"
    run = yield RolloutRequest(solved.harness, task, "search", 0, draw, hint=hint)
    validated = None if isinstance(run, NotPlayed) else run.score == 1
    return search.model_copy(update={"procedure": procedure, "validated": validated})


def write_procedure(run: Run, stage_steps: Sequence[int]) -> str:
    """Return a run's actions as a numbered list, without those that were refused or led nowhere."""
    steps = [step for step in _without_detours(run.steps, stage_steps) if step.actions and not step.error]
    lines = (", then ".join(_describe(action, step) for action in step.actions) for step in steps)
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))


def _stage_steps(folder: Path) -> tuple[int, ...]:
    try:
        return read_transcript(folder).stage_steps
    except NotReplayableError:
        return ()


def _without_detours(steps: Sequence[Step], stage_steps: Sequence[int]) -> Iterator[Step]:
    """Skip each stretch that ends on the screen where it began, unless it may have had an unseen effect."""
    screens = [step.before.read_bytes() if step.before else step.number for step in steps]
    position = 0
    while position < len(steps):
        screen = screens[position]
        for later in range(position + 1, len(steps)):
            step = steps[later - 1]
            if step.number in stage_steps or any(action.kind is ActionKind.hotkey for action in step.actions):
                break
            position = later if screens[later] == screen else position
        yield steps[position]
        position += 1


def _describe(action: Action, step: Step) -> str:
    if action.kind is ActionKind.code:
        return " ".join(step.code.split())
    verb = {ActionKind.done: "answer" if action.text else "finish", ActionKind.hotkey: "press"}
    text = f'"{" ".join(action.text.split())}"' if action.text else "+".join(action.keys)
    control = control_at(action.point, step.elements) if action.point and not action.relative else None
    named = next((each for each in (action.element, control) if each and each.name), None)
    target = f'the {named.role} "{named.name}"' if named else action.point or action.element
    way = ("up" if action.amount > 0 else "down") if action.amount and not action.horizontal else ""
    place = f"{'in ' * bool(text)}{target}" if target else ""
    return " ".join(filter(None, (verb.get(action.kind, action.kind.value), way, text, place)))
