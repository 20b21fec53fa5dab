"""The browser example, which `harvest demo` runs: the ranker harness on MiniWoB++."""

import importlib.util
import os
import random
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harvest.config import FILE_NAME
from harvest.errors import InputError, MissingExtraError
from harvest.examples.seed_harness import seed_harness
from harvest.scaffold import CampaignDraft, write_campaign
from splits import Sizes, Suite, read_split, stratified_split

FAMILIES = tomllib.loads((Path(__file__).parent / "families.toml").read_text(encoding="utf-8"))
MAX_WORKERS = 8


@dataclass(frozen=True)
class ExampleSize:
    """How many tasks the browser example has, and how long its search runs."""

    family_stride: int
    test_instances: int
    repeats: int
    rounds: int
    attempts: int


FULL = ExampleSize(family_stride=1, test_instances=2, repeats=3, rounds=6, attempts=4)
QUICK = ExampleSize(family_stride=3, test_instances=1, repeats=2, rounds=1, attempts=2)


def families(group: str) -> list[str]:
    """Return the names of the MiniWoB++ task families in a group: `main` or `held_out`."""
    return [family for kind in FAMILIES[group].values() for family in kind]


def sample_tasks(family_names: Iterable[str], per_family: int, seed: int) -> Suite:
    """Return a suite with `per_family` random instances of each MiniWoB++ family."""

    def numbers(family: str) -> list[int]:
        return random.Random(f"{seed}:{family}").sample(range(100_000, 1_000_000), per_family)

    return Suite.of({family: [f"{family}-{number}" for number in numbers(family)] for family in family_names})


def browser_example(seed: int, size: ExampleSize) -> CampaignDraft:
    """Return the example, with one task of each family for search and one for validation."""
    chosen = families("main")[:: size.family_stride]
    sizes = Sizes(len(chosen), len(chosen), len(chosen) * size.test_instances)
    split = stratified_split(sample_tasks(chosen, 2 + size.test_instances, seed), sizes, seed)
    search = (size.repeats, size.rounds, size.attempts)
    return CampaignDraft(seed_harness("ranker"), "browser", split, *search, default_workers(), gate="paper")


def ensure_example(folder: Path, seed: int, size: ExampleSize) -> None:
    """Write the example, unless the folder already holds the same one."""
    # Checked together, so that the user does not install one extra only to hear of the next.
    for name in ("playwright", "miniwob", "torch", "transformers"):
        if importlib.util.find_spec(name) is None:
            raise MissingExtraError(f"The demo needs {name}, which", "demo")
    example = browser_example(seed, size)
    if not (folder / FILE_NAME).exists():
        write_campaign(folder, example)
    elif read_split(folder / "split").search != example.split.search:
        raise InputError(f"{folder} holds a campaign with another seed or size. Choose another --out.")


def default_workers() -> int:
    """Return one more than the number of cores, as a browser often waits for its next frame."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores + 1, MAX_WORKERS)
