"""Opens a campaign for one command: reads its settings and tasks, locks its ledger and starts its runner."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from harvest.budget import Budget
from harvest.campaign.baseline import Baselines
from harvest.campaign.evidence import Evidence
from harvest.campaign.frozen_config import changed_settings, frozen_config, require_same_config, stored_config
from harvest.campaign.interleaving import ArmRequests, run_interleaved
from harvest.campaign.seed import freeze_seed, require_valid_seed
from harvest.campaign.stored_steps import store_missing_steps
from harvest.campaign.strategies import Strategy, open_strategy
from harvest.campaign.tasks import OpenTasks, load_open_tasks
from harvest.config import FILE_NAME, HARNESS_STORE, STATE_FOLDER, BudgetSettings, Config, read_config
from harvest.errors import HarvestError, InputError
from harvest.models.chat import StructuredModel
from harvest.models.registry import ModelRegistry
from harvest.progress import Progress, note
from harvest.records import Task
from harvest.roles import Roles, open_roles
from harvest.rollout.assembly import open_runner
from harvest.rollout.health.model_check import check_unless_it_just_answered
from harvest.rollout.runner import RolloutRequest, Runner
from harvest.sandbox import require_sandbox
from harvest.scoring import Runs
from harvest.workspace import Workspace
from ledger.calls import WallTime
from ledger.history import History, read_history
from ledger.reader import SNAPSHOT
from ledger.records import CampaignRecord, Decision, Plan, SplitName, Stop
from ledger.writer import Ledger
from splits import OpenSplit, read_split


@dataclass(frozen=True, kw_only=True)
class Session:
    """The parts of an open campaign. A command takes it, and hands each function the parts that it needs."""

    folder: Path
    config: Config
    campaign: CampaignRecord
    split: OpenSplit
    tasks: OpenTasks
    strategy: Strategy
    ledger: Ledger
    workspace: Workspace
    runner: Runner
    progress: Progress
    models: ModelRegistry

    @property
    def state(self) -> Path:
        return self.folder / STATE_FOLDER

    @cached_property
    def baselines(self) -> Baselines:
        search, gated = self.config.search, self.strategy.gated
        return Baselines(
            self.runner.epoch, self.ledger, self.campaign, search, gated, self.runner, self.tasks
        )

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.baselines, self.ledger, self.workspace, self.config, self.state)

    def history(self) -> History:
        return read_history(self.ledger, self.campaign)

    def runs(self, harness: str, tasks: Sequence[Task], split: SplitName, label: str) -> Runs:
        return self.run_interleaved([harness], tasks, split, label)[0]

    def run_interleaved(
        self, harnesses: Sequence[str], tasks: Sequence[Task], split: SplitName, label: str
    ) -> list[Runs]:
        """Return each harness's `repeats` rollouts of each task. The harnesses take turns."""
        config, draw = self.config, "test" if split == "test" else "search"

        def request(harness: str, task: Task, repeat: int) -> RolloutRequest:
            return RolloutRequest(harness, task, split, repeat, draw)

        arms = [ArmRequests(self.runner, partial(request, harness)) for harness in harnesses]
        return run_interleaved(arms, tasks, config.search.repeats, label, config.rollouts.workers)

    def open_runner(self, config: Config) -> contextlib.AbstractContextManager[Runner]:
        """Open a further runner, under other settings, on the same ledger and budget."""
        return open_runner(config, self.models, self.ledger, self.state, self.workspace, self.progress)

    def open_roles(self) -> Roles:
        """Open the four roles, whose models must answer before a rollout is paid for.

        The Engineer's and Validator's model calls are tagged with their attempt.
        """

        def open_model(spec: str, role: str) -> StructuredModel:
            check = partial(check_unless_it_just_answered, self.models.client(spec), role, self.ledger)
            self.runner.checks_before_paying.append(check)
            tagged = role in ("engineer", "validator")
            return self.models.structured(spec, role, self._current_attempt if tagged else lambda: None)

        require_sandbox(self.config)
        return open_roles(self.config, open_model, self.folder)

    def _current_attempt(self) -> int:
        """Return the number of the undecided attempt, or else of the one being planned."""
        plan = self.ledger.last(Plan, campaign=self.campaign.id)
        if plan and not self.ledger.count(Decision, attempt=plan.attempt):
            return plan.attempt
        return self.ledger.count(Plan) + 1


@contextlib.contextmanager
def open_session(
    folder: Path,
    progress: Progress,
    *,
    new: bool = False,
    config: Config | None = None,
    own_budget: bool = False,
) -> Iterator[Session]:
    """Resume the ledger's last campaign, or begin one if there is none or `new` is set.

    With `own_budget`, the caps count only what this command spends.
    """
    config, state = config or read_config(folder), folder / STATE_FOLDER
    split, strategy = read_split(folder / config.tasks.split), open_strategy(config.search)
    tasks = load_open_tasks(config, split)
    with progress.activate(), Ledger(state) as ledger:
        if ledger.damaged_copy:
            note(
                f"The ledger was damaged, and has been restored from its snapshot. Stored rollouts are taken "
                f"in again as they are needed. The damaged file is kept as {ledger.damaged_copy}."
            )
        _write_gitignore(state)
        workspace = Workspace(state / HARNESS_STORE)
        seed, frozen = freeze_seed(workspace, folder, config), frozen_config(config, split)
        campaign = resumed = _campaign_to_resume(ledger, seed, frozen, new)
        if campaign is None:
            require_valid_seed(workspace, seed, config)
            number, backbone = ledger.count(CampaignRecord) + 1, config.backbone.model
            campaign = CampaignRecord(id=number, seed=seed, backbone=backbone, terms=json.dumps(frozen))
        elif seed != campaign.seed:
            note(
                f"{config.harness.path} has changed since campaign {campaign.id} began, which goes on "
                "from its own copy. `harvest run --new` starts from the folder as it is."
            )
        budget = Budget(ledger, campaign.id, config.budget, count_from_zero=own_budget)
        models = ModelRegistry(budget, ledger, folder, config.models, config.prices)
        with (
            contextlib.closing(models),
            open_runner(config, models, ledger, state, workspace, progress) as runner,
        ):
            runner.tasks |= {task.id: task for task in tasks.all}
            if resumed is None:  # recorded only now, so that a wrong setting can still be corrected
                ledger.add(campaign)
                ledger.publish()
            with budget.track_time():
                yield Session(
                    folder=folder,
                    config=config,
                    campaign=campaign,
                    split=split,
                    tasks=tasks,
                    strategy=strategy,
                    ledger=ledger,
                    workspace=workspace,
                    runner=runner,
                    progress=progress,
                    models=models,
                )
        store_missing_steps(ledger, state)


def require_nightly_setup(folder: Path, *, fresh: bool) -> None:
    """Require a budget, and a ledger unless `fresh`. A lost ledger looks just like a first night."""
    if read_config(folder).budget == BudgetSettings():
        raise InputError(
            f"An unattended run needs a cap. Set dollars, rollouts or hours under [budget] in {FILE_NAME}."
        )
    state = folder / STATE_FOLDER
    if not fresh and not (state / SNAPSHOT).is_file():
        raise HarvestError(
            f"There is no ledger in {state}: the cache was lost, or this is the first night. Nothing was "
            "run. Restore the folder, or add --new (the Action's `fresh` input) to begin with no memory "
            "of earlier attempts, paying again for their rollouts."
        )


def _campaign_to_resume(
    ledger: Ledger, seed: str, frozen: dict[str, Any], new: bool
) -> CampaignRecord | None:
    """Return the last campaign, or None if one must begin. Repeating an interrupted `--new` resumes it."""
    if (last := ledger.last(CampaignRecord)) is None:
        return None
    unchanged = last.seed == seed and not changed_settings(stored_config(last), frozen)
    last_command = ledger.last(WallTime, campaign=last.id)
    ended = ledger.count(Stop, campaign=last.id) or (last_command and last_command.cap)
    if new and (not unchanged or ended):
        return None
    require_same_config(last, frozen)
    return last


def _write_gitignore(state: Path) -> None:
    """Keep the state folder out of git, as it holds the runs of validation and test tasks."""
    with contextlib.suppress(OSError), (state / ".gitignore").open("x") as rules:
        rules.write("*\n")
