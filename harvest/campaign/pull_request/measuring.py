"""`pr --measure`: runs a branch's harness and its base's on the search and validation tasks."""

from pathlib import Path

from harvest.campaign.frozen_config import read_config_with_gate
from harvest.campaign.session import Session, open_session
from harvest.gates.pairs import PairedRuns
from harvest.progress import Progress
from harvest.records import digest
from harvest.rollout.health.monitor import restarts_after_set_aside
from harvest.rollout.replay.player import RunnerPlayer
from harvest.workspace import Workspace
from ledger.replays import PAIRS_DRAW


def measure_versions(folder: Path, source: Workspace, before: str, after: str) -> None:
    """Store two of `source`'s versions in the campaign, and give both a score on every open task."""
    with open_session(folder, Progress(), config=read_config_with_gate(folder), own_budget=True) as session:
        for version in (before, after):
            with source.copy_of(version) as copy:
                session.workspace.freeze(copy, "Harness of a pull request")
        _run_both(session, before, after)


@restarts_after_set_aside
def _run_both(session: Session, before: str, after: str) -> None:
    tasks = session.tasks
    search, validation = session.baselines.run_both_splits(before)
    if session.config.search.gate != "replay":
        session.baselines.run_both_splits(after)
        return
    baseline = dict(zip((task.id for task in tasks.all), [*search, *validation], strict=True))
    player, draw = RunnerPlayer(session.runner, "the branch"), PAIRS_DRAW + digest(before, after)[:10]
    pairs = PairedRuns(player, before, after, draw, tasks.search, tasks.validation, baseline)
    pairs.survey(pairs.tasks)
