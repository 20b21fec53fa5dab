"""Puts together a gateway, an executor and a runner for one backbone and environment."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

from harvest.config import Config
from harvest.envs import SetupChecker, masker_for, open_environment
from harvest.importing import load_class
from harvest.models.client import MeteredClient
from harvest.models.registry import ModelRegistry
from harvest.process.scratch import temporary_folder
from harvest.progress import Progress
from harvest.records import digest
from harvest.rollout.campaign_judge import load_judge
from harvest.rollout.gateway.meter import GatewayAddress
from harvest.rollout.gateway.server import Gateway
from harvest.rollout.jobs import Executor, WorkerSetup
from harvest.rollout.judging import JudgingExecutor, ScoredStore
from harvest.rollout.runner import Conditions, Runner
from harvest.sandbox.interpreter import find_interpreter
from harvest.workspace import Workspace
from harvest_core.threads import DaemonPool
from ledger.records import Epoch, now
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
    fingerprint = f"{line.model.fingerprint()}; {environment}{further_fingerprints(config, models)}"
    if scorer := load_judge(config.judge, models, ledger):
        fingerprint += f"; judge {scorer.credentials.judge}"
    conditions = Conditions(
        budget.campaign, config.backbone.model, current_epoch(config, fingerprint, ledger, progress)
    )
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


def further_fingerprints(config: Config, models: ModelRegistry) -> str:
    """The end of an epoch's fingerprint. It is empty unless a grounding model or an interpreter is set."""
    text = ""
    if line := grounding_client(config, models):
        text += f"; grounding {line.model.fingerprint()}"
    if config.harness.python is not None:
        text += f"; {find_interpreter(config.harness.python).fingerprint()}"
    return text


def config_hash(config: Config) -> str:
    """Names the settings that can change a score. Stored rollouts are found by it, so it must stay stable."""
    backbone, environment = config.backbone, config.environment
    decoding = backbone.model_dump(exclude={"model", "temperature"}, exclude_defaults=True)
    return digest(
        backbone.model,
        backbone.temperature,
        environment.kind,
        environment.max_steps,
        environment.options,
        config.harness.entry,
        config.rollouts.deadline_seconds,
        *sorted(decoding.items()),
        *["constrain_ranking"] * backbone.constrain_ranking,
    )


def current_epoch(config: Config, fingerprint: str, ledger: Ledger, progress: Progress) -> Epoch:
    setting, days = config_hash(config), config.rollouts.epoch_days
    last = ledger.last(Epoch, setting=setting)
    if last is not None:
        if last.fingerprint != fingerprint:
            progress.note(
                f"New epoch: '{last.fingerprint}' became '{fingerprint}'. Baselines will run again."
            )
        elif days is not None and now() - last.recorded_at > timedelta(days=days):
            progress.note(f"New epoch: the last is over {days:g} days old. Baselines will run again.")
        else:
            return last
    epoch = Epoch(setting=setting, number=last.number + 1 if last else 1, fingerprint=fingerprint)
    ledger.add(epoch)
    return epoch
