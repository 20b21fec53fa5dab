"""Loads a chat or vision model's network, if it fits."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harvest.errors import InputError
from harvest.models.local.devices import Device
from harvest.models.local.weights import loaded_bytes
from harvest.progress import note

GIB = 2**30
WORKING_SHARE = 0.1
"""The least memory for activations and the cache, as a share of the weights."""
MIN_ANNOUNCED_BYTES = GIB // 4
OTHER_ENGINE = "Serve a large model, or one with code of its own, with vLLM, and write openai:NAME."


def require_memory(name: str, folder: Path, device: Device, available: int) -> None:
    if (needed := (1 + WORKING_SHARE) * _weights_bytes(folder, device)) > available:
        raise InputError(
            f"local:{name} needs at least {needed / GIB:.1f} GiB of {device.name} memory in "
            f"{device.precision}, and {available / GIB:.1f} GiB is available. Choose a smaller model. "
            f"{OTHER_ENGINE}"
        )


def load_network(name: str, folder: Path, device: Device, *, has_vision: bool) -> Any:
    import torch
    import transformers

    require_memory(name, folder, device, device.memory().free)
    if slow := (size := _weights_bytes(folder, device)) >= MIN_ANNOUNCED_BYTES:
        note(f"  Loading local:{name} on {device.name}: {size / GIB:.1f} GiB in {device.precision}.")
    kind = transformers.AutoModelForImageTextToText if has_vision else transformers.AutoModelForCausalLM
    with progress_bars(shown=slow and sys.stderr.isatty()):
        network = kind.from_pretrained(
            folder, dtype=getattr(torch, device.precision), trust_remote_code=False
        )
    return network.to(device.name).eval()


@contextlib.contextmanager
def progress_bars(*, shown: bool) -> Iterator[None]:
    """Hide transformers' bars only for a while, as the same switch hides those of downloads."""
    from transformers.utils import logging

    if hide := not shown and logging.is_progress_bar_enabled():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if hide:
            logging.enable_progress_bar()


def _weights_bytes(folder: Path, device: Device) -> int:
    return loaded_bytes(folder, 4 if device.precision == "float32" else 2)
