"""Task suites, stratified splitting, and the seal on the test split."""

from harvest_core.old_names import keep_old_names
from splits.seal import OpenSplit, Seal, open_seal, read_split, write_split
from splits.stratify import Sizes, Split, stratified_split
from splits.suite import Suite, read_suite, write_suite

__all__ = [
    "OpenSplit",
    "Seal",
    "Sizes",
    "Split",
    "Suite",
    "open_seal",
    "read_split",
    "read_suite",
    "stratified_split",
    "write_split",
    "write_suite",
]

keep_old_names(__name__)
