"""Readers turn result folders into runs, with one module for each layout."""

from gaft.readers.discovery import FoundRuns, find_runs
from gaft.readers.osworld import read_run

__all__ = ["FoundRuns", "find_runs", "read_run"]
