"""The model that training starts from, and the checks that it can be trained on this machine."""

import importlib.util
import shutil
from dataclasses import dataclass
from pathlib import Path

from harvest.config import ModelSettings, ModelSpec
from harvest.errors import InputError, MissingExtraError
from harvest.models.local import LocalModel
from harvest.models.local.devices import Device, pick_device
from harvest.models.local.loading import weights_bytes
from harvest.models.machine import GIB
from harvest.models.trained import CONFIG
from harvest.models.weights import read_model_config

LIBRARIES = ("torch", "transformers", "trl", "peft", "accelerate", "datasets")
FULL_COPIES = 4
"""Weights, gradients and Adam's two moments."""
LORA_COPIES = 1.25
"""Frozen weights, with room for the adapters' training and one example's activations."""
WORKING_BYTES = GIB
CPU = Device("cpu", "float32", 1)


@dataclass(frozen=True)
class BaseWeights:
    """A folder of weights in transformers' format, and the spec that named it."""

    spec: ModelSpec
    folder: Path
    is_ranker: bool

    @property
    def device(self) -> Device:
        return CPU if self.is_ranker else pick_device()

    def require_room(self, work: Path, copies_on_disk: int) -> None:
        """Refuse a model that the memory cannot train, or whose copies the disk under `work` cannot hold."""
        size, free = weights_bytes(self.folder, device := self.device), device.memory().free
        if (needed := (FULL_COPIES if self.is_ranker else LORA_COPIES) * size + WORKING_BYTES) > free:
            raise InputError(
                f"Training {self.spec} needs at least {needed / GIB:.1f} GiB of {device.name} memory, and "
                f"{free / GIB:.1f} GiB is free. Free some, or give --base a smaller model."
            )
        free = shutil.disk_usage(next(filter(Path.exists, work.absolute().parents))).free
        if (needed := (copies_on_disk + FULL_COPIES * self.is_ranker) * size) > free:
            raise InputError(
                f"Training {self.spec} needs {needed / GIB:.1f} GiB of disk, and {free / GIB:.1f} GiB is "
                f"free beside {work}. Free some, or give --out a folder on another disk."
            )


def require_libraries() -> None:
    if missing := [name for name in LIBRARIES if importlib.util.find_spec(name) is None]:
        raise MissingExtraError(f"Training needs {missing[0]}, which", "train")


def find_base(spec: ModelSpec, campaign: Path) -> BaseWeights:
    """Find the weights of a `local:` or `vllm:` model, and download them if need be."""
    has_adapter = "+" in spec.name and not (campaign / spec.name).exists()
    if spec.provider not in ("local", "vllm") or not spec.name or has_adapter:
        raise InputError(
            f"Harvest cannot train {spec}. Name open weights with no adapter, as in --base local:NAME or "
            "--base vllm:NAME. They can learn from the runs of any backbone."
        )
    (model := LocalModel(spec.name)).configure(ModelSettings(), campaign)
    if read_model_config(model.folder / CONFIG, spec).get("quantization_config"):
        raise InputError(f"{spec} is quantized. Give --base the same model at full precision.")
    return BaseWeights(spec, model.folder.absolute(), is_ranker=not model.only_chats)
