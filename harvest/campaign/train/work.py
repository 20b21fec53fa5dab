"""A training in progress: the runs that it may read, and the folder from which it resumes."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator, Set
from pathlib import Path

from harvest.campaign.export import rollouts_for_training
from harvest.config import STATE_FOLDER, Config
from harvest.errors import InputError
from harvest.training.card import TrainingCard, TrainingPlan
from harvest.training.examples import Example
from harvest.training.runs import SearchRuns
from harvest_core.files import write_atomically
from harvest_core.records import FrozenModel
from ledger.reader import LedgerReader
from ledger.records import Rollout

SUFFIX = ".unfinished"
PLAN = "plan.json"


def read_search_runs(reader: LedgerReader, folder: Path, config: Config) -> tuple[list[Rollout], SearchRuns]:
    """Return the search split's rollouts, and a reader that refuses those of any held-out task."""
    rollouts, tasks = rollouts_for_training(reader, folder)
    backbone, *grounding = ({spec, spec.name} for spec in config.backbone.specs)
    other_models = set[str]().union(*grounding) - backbone
    return rollouts, SearchRuns((folder / STATE_FOLDER).absolute(), tasks, other_models)


class TrainingSet(FrozenModel):
    """The examples of one job, and where they came from."""

    examples: tuple[Example, ...]
    held_out: tuple[Example, ...] = ()
    left_out: dict[str, int]
    scores: tuple[float, ...] = ()
    """Of the episodes that GRPO played for it."""

    def card(self, plan: TrainingPlan) -> TrainingCard:
        return TrainingCard(
            **dict(plan),
            tasks=tuple(sorted({example.task_id for example in self.examples})),
            held_out_tasks=tuple(sorted({example.task_id for example in self.held_out})),
            rollouts=tuple(dict.fromkeys(example.rollout for example in self.examples)),
            examples=len(self.examples),
            left_out=self.left_out,
        )


class WorkFolder:
    """The folder beside the output that holds a training's examples and checkpoints until it is done."""

    def __init__(self, out: Path) -> None:
        self.path = (whole := out.resolve()).with_name(whole.name + SUFFIX)

    @contextlib.contextmanager
    def open(self, plan: TrainingPlan) -> Iterator[None]:
        """Lock the folder for this plan. It is removed after a success, or if it holds no work yet."""
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(self.path, os.O_RDONLY))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another command is training in {self.path}. Wait for it to end.") from None
            self._claim(plan)
            try:
                yield
            except BaseException:
                if [path.name for path in self.path.glob("*.json")] == [PLAN]:
                    shutil.rmtree(self.path)
                raise
            shutil.rmtree(self.path)

    def read_set(self, name: str, allowed: Set[str]) -> TrainingSet | None:
        """Return the examples that were stored under this name, provided that they may still be used."""
        if not (path := self.path / f"{name}.json").exists():
            return None
        data = TrainingSet.model_validate_json(path.read_bytes())
        if held := {example.task_id for example in (*data.examples, *data.held_out)} - set(allowed):
            raise InputError(
                f"The training in {self.path} began on tasks that are now held out, such as {min(held)}. "
                "Remove that folder to start again without them."
            )
        return data

    def write_set(self, name: str, data: TrainingSet) -> TrainingSet:
        write_atomically(self.path / f"{name}.json", data.model_dump_json().encode())
        return data

    def _claim(self, plan: TrainingPlan) -> None:
        if not any(self.path.iterdir()):
            write_atomically(self.path / PLAN, plan.model_dump_json().encode())
        try:
            begun = TrainingPlan.model_validate_json((self.path / PLAN).read_bytes())
        except (OSError, ValueError):
            raise InputError(
                f"{self.path} is in the way, and is left as it is. Give --out another name."
            ) from None
        if changed := [name for name, value in begun if value != getattr(plan, name)]:
            was = ", ".join(f"{name} = {getattr(begun, name)!r}" for name in changed)
            raise InputError(
                f"{self.path} holds a training that began with {was}. "
                "Repeat its options to resume it, or remove that folder."
            )
