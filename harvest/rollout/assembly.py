"""Puts together a gateway, an executor and a runner for one backbone and environment."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harvest.config import Config
from harvest.envs import SetupChecker, masker_for, open_environment
from harvest.importing import load_class
from harvest.models.client import MeteredClient
from harvest.models.registry import ModelRegistry
from harvest.process.scratch import temporary_folder
from harvest.progress import Progress
from harvest.rollout.campaign_judge import load_judge
from harvest.rollout.epochs import Conditions, current_epoch, setup_fingerprint
from harvest.rollout.gateway.client import GatewayAddress
from harvest.rollout.gateway.server import Gateway
from harvest.rollout.jobs import Executor, WorkerSetup
from harvest.rollout.judging import JudgingExecutor, ScoredStore
from harvest.rollout.runner import Runner
from harvest.workspace import Workspace
from harvest_core.threads import DaemonPool
from ledger.writer import Ledger
from splits import read_split

EXECUTORS = {
    "local": "harvest.rollout.executors.local.LocalExecutor",
    "ray": "harvest.rollout.executors.cluster.RayExecutor",
    "command": "harvest.rollout.executors.command.CommandExecutor",
}


@contextlib.contextmanager
def open_runner(
    config: Config,
    models: ModelRegistry,
    ledger: Ledger,
    state: Path,
    workspace: Workspace,
    progress: Progress,
) -> Iterator[Runner]:
    line, budget = models.client(config.backbone.model), models.budget
    environment = (opened := open_environment(config.environment)).fingerprint()
    preflight(config, models.folder)
    scorer = load_judge(config.judge, models, ledger)
    setup = setup_fingerprint(config, models, environment, scorer.accuracy.judge if scorer else None)
    epoch = current_epoch(config, f"{line.model.fingerprint()}; {setup}", ledger)
    conditions = Conditions(budget.campaign, config.backbone.model, epoch, setup)
    with Gateway(line, config.backbone, grounding_client(config, models)) as gateway:
        gateway.mask = masker_for(opened)
        executor = _open_executor(config, gateway.address, state, environment, progress)
        if scorer:
            executor = judging = JudgingExecutor(executor, scorer, budget, ledger, state)
            gateway.on_step = judging.hear
        with contextlib.closing(
            Runner(conditions, executor, budget, ledger, ScoredStore(state), workspace, progress)
        ) as runner:
            yield runner


def preflight(config: Config, folder: Path) -> None:
    """Have the environment check its set-up, if it can, once it has loaded the search tasks."""
    environment = open_environment(config.environment)

    def check(checking: SetupChecker) -> None:
        with contextlib.closing(environment):
            for names in read_split(folder / config.tasks.split).search:
                environment.load_task(*names)
            checking.preflight(config.rollouts.workers)

    if isinstance(environment, SetupChecker):
        # Playwright refuses a thread that has an event loop, as a notebook's does.
        DaemonPool(1).submit(partial(check, environment)).result()


def check_executor(config: Config) -> str:
    """It is built as a campaign would build it, and given no job."""
    with temporary_folder() as state:
        _open_executor(config, GatewayAddress(socket="", token=""), Path(state), "", Progress()).close()
    return f"{config.rollouts.executor}, with workers = {config.rollouts.workers}"


def _open_executor(
    config: Config, gateway: GatewayAddress, state: Path, fingerprint: str, progress: Progress
) -> Executor:
    setup = WorkerSetup(
        environment=config.environment,
        backbone=config.backbone,
        harness=config.harness,
        sandbox=config.sandbox,
        deadline_seconds=config.rollouts.deadline_seconds,
        gateway=gateway,
        state=state.absolute(),
        fingerprint=fingerprint,
    )
    factory = load_class(config.rollouts.executor, EXECUTORS, "executor")
    executor: Executor = factory(setup, config.rollouts, progress)
    return executor


def grounding_client(config: Config, models: ModelRegistry) -> MeteredClient | None:
    return models.client(config.backbone.grounding.model) if config.backbone.grounding else None
