"""Puts together a gateway, an executor and a runner for one backbone and environment."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

from harvest.config import Config
from harvest.envs import ChecksSetup, masker_for, open_environment
from harvest.judge.pool import DaemonPool
from harvest.models.line import Line
from harvest.models.switchboard import Switchboard
from harvest.process.scratch import temporary_folder
from harvest.progress import Progress
from harvest.records import digest
from harvest.registry import resolve
from harvest.rollout.gateway.meter import GatewayAddress
from harvest.rollout.gateway.server import Gateway
from harvest.rollout.jobs import Executor, Setup
from harvest.rollout.judging import JudgingExecutor, ScoredStore
from harvest.rollout.runner import Conditions, Runner
from harvest.rollout.scorer import appoint
from harvest.sandbox.interpreter import find_interpreter
from harvest.workspace import Workspace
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
    config: Config, models: Switchboard, state: Path, workspace: Workspace, progress: Progress
) -> Iterator[Runner]:
    line, budget = models.line(config.backbone.model), models.budget
    environment = (opened := open_environment(config.environment)).fingerprint()
    preflight(config, models.folder)
    fingerprint = f"{line.model.fingerprint()}; {environment}{further_fingerprints(config, models)}"
    if scorer := appoint(config.judge, models):
        fingerprint += f"; judge {scorer.credentials.judge}"
    conditions = Conditions(
        budget.campaign, config.backbone.model, current_epoch(config, fingerprint, budget.ledger, progress)
    )
    with Gateway(line, config.backbone, grounding_line(config, models)) as gateway:
        gateway.mask = masker_for(opened)
        executor = _open_executor(config, gateway.address, state, environment, progress)
        if scorer:
            executor = judging = JudgingExecutor(executor, scorer, budget, state)
            gateway.on_step = judging.hear
        with contextlib.closing(
            Runner(conditions, executor, budget, ScoredStore(state), workspace, progress)
        ) as runner:
            yield runner


def preflight(config: Config, folder: Path) -> None:
    """Have the environment check its set-up, if it can, once it has loaded the search tasks."""
    environment = open_environment(config.environment)

    def check(checking: ChecksSetup) -> None:
        with contextlib.closing(environment):
            for names in read_split(folder / config.tasks.split).search:
                environment.load_task(*names)
            checking.preflight(config.rollouts.workers)

    if isinstance(environment, ChecksSetup):
        # Playwright refuses a thread that has an event loop, as a notebook's does.
        DaemonPool(1).start(partial(check, environment)).result()


def check_executor(config: Config) -> str:
    """It is built as a campaign would build it, and given no job."""
    with temporary_folder() as state:
        _open_executor(config, GatewayAddress(socket="", token=""), Path(state), "", Progress()).close()
    return f"{config.rollouts.executor}, with workers = {config.rollouts.workers}"


def _open_executor(
    config: Config, gateway: GatewayAddress, state: Path, fingerprint: str, progress: Progress
) -> Executor:
    setup = Setup(
        environment=config.environment,
        backbone=config.backbone,
        harness=config.harness,
        sandbox=config.sandbox,
        deadline_seconds=config.rollouts.deadline_seconds,
        gateway=gateway,
        state=state.absolute(),
        fingerprint=fingerprint,
    )
    factory = resolve(config.rollouts.executor, EXECUTORS, "executor")
    executor: Executor = factory(setup, config.rollouts, progress)
    return executor


def grounding_line(config: Config, models: Switchboard) -> Line | None:
    return models.line(config.backbone.grounding.model) if config.backbone.grounding else None


def further_fingerprints(config: Config, models: Switchboard) -> str:
    """The end of an epoch's fingerprint. It is empty unless a grounding model or an interpreter is set."""
    text = ""
    if line := grounding_line(config, models):
        text += f"; grounding {line.model.fingerprint()}"
    if config.harness.python is not None:
        text += f"; {find_interpreter(config.harness.python).fingerprint()}"
    return text


def setting_of(config: Config) -> str:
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
    setting, days = setting_of(config), config.rollouts.epoch_days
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
