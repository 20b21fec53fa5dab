"""Names and sizes the content of a model's folder, without reading gigabytes."""

import hashlib
import json
import math
from pathlib import Path

from harvest.records import digest

SAMPLES = 256
SAMPLE_BYTES = 4096
MAX_HEADER_BYTES = 100_000_000


def fingerprint_of(folder: Path) -> str:
    """Hash samples of the files' bytes. Training changes no name or size, and copying changes times."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    return digest([(path.name, path.stat().st_size, _sampled_checksum(path)) for path in files])


def loaded_bytes(folder: Path, float_bytes: int) -> int:
    """Return the weights' size in memory, from the files' headers. Quantized ones keep their size."""
    total = 0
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


def _sampled_checksum(path: Path) -> str:
    size, checksum = path.stat().st_size, hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, size, max(SAMPLE_BYTES, size // SAMPLES)):
            file.seek(start)
            checksum.update(file.read(SAMPLE_BYTES))
    return checksum.hexdigest()
