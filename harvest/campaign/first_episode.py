"""`doctor`'s one real episode. It is played in a temporary campaign, and leaves nothing in the user's."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

from gaft import read_run
from harvest.budget import Budget
from harvest.campaign.seed import freeze_seed
from harvest.campaign.tasks import load_tasks
from harvest.config import Config
from harvest.errors import HarvestError
from harvest.models.registry import ModelRegistry
from harvest.process.scratch import temporary_folder
from harvest.progress import Progress
from harvest.rollout.assembly import open_runner
from harvest.rollout.runner import RolloutRequest
from harvest.workspace import Workspace
from ledger.records import Fault
from ledger.writer import Ledger
from splits import read_split


@contextlib.contextmanager
def scratch_campaign(folder: Path, config: Config) -> Iterator[tuple[ModelRegistry, Ledger, Path]]:
    """Yield the campaign's models on a temporary ledger, with that ledger and its state folder."""
    with temporary_folder() as temporary, Ledger(state := Path(temporary)) as ledger:
        budget = Budget(ledger, 0, config.budget)
        yield ModelRegistry(budget, ledger, folder, config.models, config.prices), ledger, state


def play_episode(folder: Path, config: Config) -> str:
    """Play a search task, and say how it went. Raises HarvestError if the harness could not really play."""
    if config.rollouts.executor == "command":
        return "not played, as your own runner has the machines"
    if any(spec.provider == "handoff" for spec in config.backbone.specs):
        return "not played, as somebody would have to answer for the backbone"
    tasks = load_tasks(config, read_split(folder / config.tasks.split).search)
    task = min(tasks, key=lambda each: (each.judged, not each.feasible))
    with scratch_campaign(folder, config) as (models, ledger, state):
        workspace = Workspace(state / "store")
        with open_runner(config, models, ledger, state, workspace, Progress(io.StringIO())) as runner:
            (rollout,) = runner.run(
                [RolloutRequest(freeze_seed(workspace, folder, config), task, "search", 0)], ""
            )
        if rollout is None:
            fault = ledger.last(Fault)
            raise HarvestError(f"{task.id} could not be played: {fault.reason if fault else 'no reason'}")
        if rollout.error:
            raise HarvestError(
                f"The harness {rollout.status.replace('_', ' ')} on {task.id}:\n{rollout.error}"
            )
        steps = read_run(state / rollout.path).steps
        refusals = [each.error for step in steps for each in step.exchanges if each.error]
    if refusals and not rollout.usage.calls:
        raise HarvestError(f"Every model call of the harness was refused. The last: {refusals[-1]}")
    if steps and all(step.error for step in steps):
        raise HarvestError(f"Every action of the harness was refused. The last: {steps[-1].error}")
    cost = f", for ${rollout.usage.dollars:.2f}" if rollout.usage.dollars else ""
    counts = f"steps: {rollout.steps}, model calls: {rollout.usage.calls}"
    return f"{task.id} scored {rollout.score:g}; {counts}{cost}"
