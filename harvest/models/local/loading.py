"""Sizes the weights in a model's folder without reading gigabytes, and loads them."""

import contextlib
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harvest.errors import InputError
from harvest.models.local.devices import Device
from harvest.models.machine import GIB
from harvest.models.weights import WORKING_SHARE
from harvest.progress import note

MAX_HEADER_BYTES = 100_000_000
MIN_ANNOUNCED_BYTES = GIB // 4
OTHER_ENGINE = "For several GPUs, quantization or a model with code of its own, write vllm:NAME."


def require_memory(name: str, folder: Path, device: Device, available: int) -> None:
    if (needed := (1 + WORKING_SHARE) * weights_bytes(folder, device)) > available:
        raise InputError(
            f"local:{name} needs at least {needed / GIB:.1f} GiB of {device.name} memory in "
            f"{device.precision}, and {available / GIB:.1f} GiB is available. Choose a smaller model. "
            f"{OTHER_ENGINE}"
        )


def load_network(name: str, folder: Path, device: Device, *, has_vision: bool) -> Any:
    import torch
    import transformers

    require_memory(name, folder, device, device.memory().free)
    if slow := (size := weights_bytes(folder, device)) >= MIN_ANNOUNCED_BYTES:
        note(f"  Loading local:{name} on {device.name}: {size / GIB:.1f} GiB in {device.precision}.")
    kind = transformers.AutoModelForImageTextToText if has_vision else transformers.AutoModelForCausalLM
    dtype = getattr(torch, device.precision)
    with progress_bars(shown=slow and sys.stderr.isatty()):
        return kind.from_pretrained(folder, dtype=dtype, trust_remote_code=False).to(device.name).eval()


@contextlib.contextmanager
def progress_bars(*, shown: bool) -> Iterator[None]:
    """Hide transformers' bars only for a while, as the same switch hides those of downloads."""
    from transformers.utils import logging

    with contextlib.ExitStack() as stack:
        if not shown and logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            stack.callback(logging.enable_progress_bar)
        yield


def weights_bytes(folder: Path, device: Device) -> int:
    """Return the weights' size in memory, from the files' headers. Quantized ones keep their size."""
    total, float_bytes = 0, 4 if device.precision == "float32" else 2
    for path in folder.glob("model*.safetensors"):
        try:
            with path.open("rb") as file:
                header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), MAX_HEADER_BYTES)))
            for name, tensor in header.items():
                if name != "__metadata__":
                    start, end = tensor["data_offsets"]
                    converted = tensor["dtype"] in ("F16", "BF16", "F32", "F64")
                    total += float_bytes * math.prod(tensor["shape"]) if converted else end - start
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            continue  # loading says what is wrong with it
    return total
