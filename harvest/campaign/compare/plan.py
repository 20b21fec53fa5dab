"""Works out a comparison's arms and tasks, and for `--dry-run` what it would cost. Nothing is recorded."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from harvest.campaign.compare.arms import SEEN_TASKS, Arm, HarnessFinder, require_allowed_differences
from harvest.campaign.frozen_config import frozen_config, read_config_with_gate, require_same_config
from harvest.campaign.sealed import without_seen_tasks, without_trained_tasks
from harvest.campaign.seed import freeze_seed
from harvest.campaign.tasks import OpenTasks, load_open_tasks, load_tasks
from harvest.config import STATE_FOLDER, Config
from harvest.config.impact import config_hash
from harvest.errors import InputError
from harvest.models.trained import trained_tasks
from harvest.process.scratch import temporary_folder
from harvest.records import Task
from harvest.workspace import Workspace
from harvest_core.records import FrozenModel
from ledger.comparisons import TaskSource
from ledger.reader import SNAPSHOT, LedgerReader, open_snapshot
from ledger.records import CampaignRecord, Epoch, Rollout, Stop
from ledger.writer import Ledger
from splits import open_seal, read_split, read_suite


@dataclass(frozen=True)
class CompareOptions:
    """The arms and tasks to compare. What is left empty is taken from the campaign."""

    backbones: Sequence[str] = ()
    harnesses: Sequence[str] = ()
    max_steps: Sequence[int] = ()
    repeats: int | None = None
    suite: Path | None = None
    allowed: Sequence[str] = ()


@dataclass(frozen=True)
class ComparisonPlan:
    arms: Sequence[Arm]
    source: TaskSource
    tasks: Sequence[Task]
    seen_tasks: int
    repeats: int
    allowed: tuple[str, ...]


class ArmEstimate(FrozenModel):
    arm: int
    backbone: str
    harness: str
    max_steps: int
    stored: int
    to_run: int
    dollars: float | None
    """For those to run, at the mean of the ledger's rollouts under the same settings. None without any."""


class ComparisonEstimate(FrozenModel):
    """What `compare --dry-run` prints."""

    source: TaskSource
    tasks: int
    repeats: int
    rollouts: int
    """Those still to run."""
    rows: tuple[ArmEstimate, ...]


def plan_comparison(
    folder: Path,
    config: Config,
    campaign: CampaignRecord,
    ledger: LedgerReader,
    workspace: Workspace,
    options: CompareOptions,
) -> ComparisonPlan:
    """Choose the tasks and list the arms. The sealed tasks are chosen only once the search has stopped."""
    split_folder, seen = folder / config.tasks.split, 0
    open_tasks = load_open_tasks(config, read_split(split_folder))
    source: TaskSource
    if options.suite:
        source, tasks = "suite", _suite_tasks(config, options.suite, open_tasks)
    elif not ledger.count(Stop, campaign=campaign.id):
        source, tasks = "validation", open_tasks.validation
    else:
        source, tasks = "sealed", load_tasks(config, open_seal(split_folder))
        if SEEN_TASKS not in options.allowed:
            tasks, seen = without_seen_tasks(ledger, tasks)
    backbones = dict.fromkeys(options.backbones or [config.backbone.model])
    grounding = config.backbone.specs[1:]
    tasks, learned = without_trained_tasks(tasks, trained_tasks([*backbones, *grounding], folder))
    harnesses = HarnessFinder(folder, config, campaign, ledger, workspace, tasks).find_all(options.harnesses)
    allowed = require_allowed_differences(harnesses, options.allowed)
    arms = [
        Arm(backbone, harness, steps)
        for backbone in backbones
        for steps in dict.fromkeys(options.max_steps or [config.environment.max_steps])
        for harness in harnesses
    ]
    if len(arms) < 2:
        raise InputError("A comparison needs two arms. Give another --backbone, --harness or --max-steps.")
    repeats = options.repeats or config.search.repeats
    return ComparisonPlan(arms, source, tasks, seen + learned, repeats, allowed)


def estimate_comparison(folder: Path, options: CompareOptions) -> ComparisonEstimate:
    """Count each arm's stored and missing rollouts. No model is asked, so none is taken to have changed."""
    config, state = read_config_with_gate(folder), folder / STATE_FOLDER
    frozen = frozen_config(config, read_split(folder / config.tasks.split))
    with temporary_folder() as scratch, contextlib.ExitStack() as opened:
        has_ledger, workspace = (state / SNAPSHOT).is_file(), Workspace(Path(scratch) / "store")
        ledger = opened.enter_context(open_snapshot(state) if has_ledger else Ledger(Path(scratch)))
        if (campaign := ledger.last(CampaignRecord)) is None:
            seed, backbone = freeze_seed(workspace, folder, config), config.backbone.model
            campaign = CampaignRecord(id=1, seed=seed, backbone=backbone, terms=json.dumps(frozen))
        require_same_config(campaign, frozen)
        plan = plan_comparison(folder, config, campaign, ledger, workspace, options)
        rows = tuple(_estimate_arm(number, plan, config, ledger) for number in range(1, len(plan.arms) + 1))
    return ComparisonEstimate(
        source=plan.source,
        tasks=len(plan.tasks),
        repeats=plan.repeats,
        rollouts=sum(row.to_run for row in rows),
        rows=rows,
    )


def _estimate_arm(number: int, plan: ComparisonPlan, config: Config, ledger: LedgerReader) -> ArmEstimate:
    arm = plan.arms[number - 1]
    epoch = ledger.last(Epoch, setting=config_hash(arm.apply_to(config)))
    runs = ledger.read(Rollout, setting=epoch.setting, epoch=epoch.number) if epoch else []
    wanted = {(task.id, repeat) for task in plan.tasks for repeat in range(plan.repeats)}
    own = {
        (run.task_id, run.repeat) for run in runs if (run.harness, run.draw) == (arm.harness.version, "test")
    }
    prices, missing = [run.usage.dollars for run in runs if run.usage.dollars is not None], len(wanted - own)
    return ArmEstimate(
        arm=number,
        backbone=arm.backbone,
        harness=arm.harness.name,
        max_steps=arm.max_steps,
        stored=len(wanted & own),
        to_run=missing,
        dollars=missing * fmean(prices) if prices else None,
    )


def _suite_tasks(config: Config, suite: Path, searched: OpenTasks) -> tuple[Task, ...]:
    """Load the tasks of a suite file, refusing any that the search has seen."""
    tasks, seen = load_tasks(config, read_suite(suite)), {task.id for task in searched.all}
    if shared := [task.id for task in tasks if task.id in seen]:
        raise InputError(
            f"{suite} holds {len(shared)} of this campaign's search and validation tasks, such as "
            f"{shared[0]}, which would flatter what was selected on them. Take them out."
        )
    return tasks
