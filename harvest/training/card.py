"""The record of a training, and the files that make its weights a whole model's folder."""

import shutil
from pathlib import Path
from typing import Literal

from harvest.formatting import counted
from harvest.models.local import POOLING
from harvest.models.local.choice_head import HEAD_FILE
from harvest.models.trained import CONFIG, TRAINED_TASKS
from harvest.models.weights import read_model_config
from harvest.validation import validate_document
from harvest_core.files import read_json, require_format, write_json
from harvest_core.records import FrozenModel

CARD = "training.json"
FORMAT = 1
GRPO_DRAW = "train-"
"""Begins the draw of the rollouts that each round of GRPO plays."""
Method = Literal["sft", "grpo", "head", "judge"]
_DESCRIPTIONS = {
    "sft": "Fine-tuned on verified runs",
    "grpo": "Trained by GRPO on groups of its own runs",
    "head": "The base's own weights, with a choice head that was trained on verified runs",
    "judge": "Trained as a judge on the agreed verdicts of other judges",
}
_TEXT_FILES = (".json", ".txt", ".jinja", ".model", ".tiktoken")


class TrainingPlan(FrozenModel):
    """What a training was asked to do. Only the same plan resumes it."""

    method: Method
    base: str
    base_fingerprint: str
    epochs: int
    learning_rate: float
    hold_out: float
    repeats: int
    limit: int | None
    judges: tuple[str, ...]
    """Their models."""


class TrainingCard(TrainingPlan):
    """The contents of CARD, which `train --json` prints."""

    format: int = FORMAT
    tasks: tuple[str, ...]
    """Those that it was trained on here. Its config.json adds those of its base."""
    held_out_tasks: tuple[str, ...]
    """Search tasks that only measured the loss."""
    rollouts: tuple[str, ...]
    examples: int
    left_out: dict[str, int]
    """Runs, by reason."""
    loss_before: float | None = None
    loss_after: float | None = None
    scores: tuple[float, ...] = ()
    """GRPO's mean score in each round, before that round's update."""
    episodes: int = 0
    """Those that GRPO played."""
    seconds: float = 0

    @property
    def data_text(self) -> str:
        runs, tasks = counted(len(self.rollouts), "run"), counted(len(self.tasks), "search task")
        return f"{counted(self.examples, 'example')} from {runs} of {tasks}"


def read_card(folder: Path) -> TrainingCard | None:
    """Return the card in a model's folder, if `train` wrote the model."""
    if not (path := folder / CARD).is_file():
        return None
    require_format(document := read_json(path, "Restore the file, or remove it."), path, FORMAT)
    return validate_document(TrainingCard, document, str(path))


def write_card(card: TrainingCard, weights: Path) -> None:
    """Write the card, and the README that says the same to people."""
    write_json(weights / CARD, card.model_dump(mode="json"))
    listed = "".join(f"    {task}\n" for task in card.tasks)
    (weights / "README.md").write_text(
        f"# A model trained by Harvest\n\n{_DESCRIPTIONS[card.method]}: {card.data_text}. `{CARD}` has the "
        "settings, the losses and the id of each run. The licence of its base applies, which is:\n\n"
        f"    {card.base}\n\n## Tasks\n\nA score on one of these does not measure the model. `{CONFIG}` "
        f"lists them, with any that the base was trained on, and Harvest's tests leave them out.\n\n{listed}",
        encoding="utf-8",
    )


def copy_base_files(base: Path, weights: Path, precision: str | None, tasks: set[str]) -> None:
    """Give saved weights their base's tokenizer and settings, and add `tasks` to those that it lists.

    They are copied, since an engine with an older transformers may not read what a newer one saves.
    """
    for path in (*base.iterdir(), base / POOLING):
        is_stale = path.name in (CARD, HEAD_FILE) or "safetensors" in path.name
        if path.is_file() and path.suffix in _TEXT_FILES and not is_stale:
            (target := weights / path.relative_to(base)).parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
    config = read_model_config(base / CONFIG, str(base))
    for part in (config, *config.values()):
        if precision and isinstance(part, dict):
            part.update(dict.fromkeys(part.keys() & {"dtype", "torch_dtype"}, precision))
    write_json(weights / CONFIG, config | {TRAINED_TASKS: sorted(tasks.union(config.get(TRAINED_TASKS, [])))})
