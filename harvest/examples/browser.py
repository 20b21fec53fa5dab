"""The embedded default: the ranker harness on MiniWoB++."""

import importlib.util
import os
import random
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from string import Template

from harvest.config import FILE_NAME
from harvest.errors import InputError, MissingExtraError
from harvest.examples.folder import DOLLAR_CAP, copy_seed_harness, require_unused
from splits import Sizes, Split, Suite, read_split, stratified_split, write_split

_HERE = Path(__file__).parent
FAMILIES = tomllib.loads((_HERE / "families.toml").read_text(encoding="utf-8"))
MAX_WORKERS = 8


@dataclass(frozen=True)
class Scale:
    family_stride: int
    test_instances: int
    repeats: int
    rounds: int
    attempts: int


FULL = Scale(family_stride=1, test_instances=2, repeats=3, rounds=6, attempts=4)
QUICK = Scale(family_stride=3, test_instances=1, repeats=2, rounds=1, attempts=2)


def families(group: str) -> list[str]:
    return [family for kind in FAMILIES[group].values() for family in kind]


def instances(names: Iterable[str], each: int, seed: int) -> Suite:
    def numbers(family: str) -> list[int]:
        return random.Random(f"{seed}:{family}").sample(range(100_000, 1_000_000), each)

    return Suite.of({family: [f"{family}-{number}" for number in numbers(family)] for family in names})


def write_example(folder: Path, seed: int, scale: Scale, role: str = "builtin") -> None:
    require_unused(folder)
    write_split(browser_split(seed, scale), folder / "split")
    copy_seed_harness("ranker", folder)
    text = Template((_HERE / "browser.toml").read_text(encoding="utf-8")).substitute(
        vars(scale), workers=default_workers(), role=role, dollars=DOLLAR_CAP
    )
    (folder / FILE_NAME).write_text(text, encoding="utf-8")


def ensure_example(folder: Path, seed: int, scale: Scale) -> None:
    """Write the example, unless the folder already holds this very one."""
    # Up front, or the user would hear of one extra, install it, and then hear of the other.
    for name in ("playwright", "miniwob", "torch", "transformers"):
        if importlib.util.find_spec(name) is None:
            raise MissingExtraError(f"The demo needs {name}, which", "demo")
    if not (folder / FILE_NAME).exists():
        write_example(folder, seed, scale)
    elif read_split(folder / "split").search != browser_split(seed, scale).search:
        raise InputError(f"{folder} holds a campaign with another seed or size. Choose another --out.")


def browser_split(seed: int, scale: Scale) -> Split:
    chosen = families("main")[:: scale.family_stride]
    sizes = Sizes(len(chosen), len(chosen), len(chosen) * scale.test_instances)
    return stratified_split(instances(chosen, 2 + scale.test_instances, seed), sizes, seed)


def default_workers() -> int:
    """One more than the cores, as a browser often waits for its next frame."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores + 1, MAX_WORKERS)
