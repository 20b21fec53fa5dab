"""The seed harnesses that ship with Harvest, as drafts for a new campaign."""

from pathlib import Path

import harnesses
from harvest.config import HarnessSettings
from harvest.scaffold import HarnessDraft

RERANKER = "local:cross-encoder/ms-marco-MiniLM-L6-v2"


def seed_harness(name: str, backbone: str = RERANKER, client_file: str = "reranker.py") -> HarnessDraft:
    """Return the draft of `harnesses/NAME`. `client_file` calls its backbone, and no patch may edit it."""
    root = Path(harnesses.__file__).parent / name
    paths = (path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file())
    files = (root / p for p in paths if not any(part.startswith((".", "__pycache__")) for part in p.parts))
    tests = ("-m", "unittest", "discover", "-s", "tests")
    settings = HarnessSettings(read_only=(client_file, "tests/*"), tests=tests)
    return HarnessDraft(f"the {name} harness", root, tuple(files), settings, backbone=backbone)
