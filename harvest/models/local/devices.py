"""Picks the device for local models, and reports its memory."""

import contextlib
import gc
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

TUNED_CUDA = "HARVEST_TUNED_CUDA"


class Memory(NamedTuple):
    """A device's free and total memory, in bytes."""

    free: int
    total: int


@dataclass(frozen=True)
class Device:
    name: str
    precision: str
    max_batch: int
    """A default. It is small off CUDA, where a lack of memory may kill the process instead of raising."""

    @property
    def runs_tuned_path(self) -> bool:
        """Whether the tuned path and rankers run here. On CUDA they are untested, and so opt-in."""
        import torch

        if self.name == "cuda":
            return not torch.version.hip and os.environ.get(TUNED_CUDA) == "1"
        return self.name == "cpu"

    def memory(self) -> Memory:
        import torch

        if self.name == "cuda":
            free, total = torch.cuda.mem_get_info()
            return Memory(free + torch.cuda.memory_reserved() - torch.cuda.memory_allocated(), total)
        free = total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        with contextlib.suppress(OSError, IndexError):
            free = 1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
        with contextlib.suppress(OSError, ValueError):  # past a container's limit, the process is killed
            total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return Memory(min(free, total), total)

    def free_memory(self) -> None:
        import torch

        gc.collect()
        if self.name != "cpu":
            getattr(torch, self.name).empty_cache()


def pick_device() -> Device:
    import torch

    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Device("cuda", "bfloat16" if native else "float16", 32)
    if torch.backends.mps.is_available():
        return Device("mps", "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else "float32", 8)
    return Device("cpu", "float32", 8)  # half precision is slower on most CPUs


def is_out_of_memory(error: Exception) -> bool:
    """Recognise a lack of memory. MPS, cuBLAS and the CPU report it only in the error's message."""
    words = ("out of memory", "can't allocate memory", "alloc_failed", "invalid buffer size")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in words)
