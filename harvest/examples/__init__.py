"""Drafts campaigns for the seed harnesses: on MiniWoB++, the desktop, Roundup or the user's web tasks."""

import importlib.metadata
import importlib.util
import os
import random
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import harnesses
from harvest.config import FILE_NAME, HarnessSettings, ModelSpec
from harvest.envs.desktop.taskfile import SHIPPED, list_tasks
from harvest.envs.task_folders import read_task_folder
from harvest.envs.web.taskfile import read_web_suite
from harvest.errors import InputError, MissingExtraError
from harvest.models import LOCAL_PROVIDERS
from harvest.models.machine import usable_cores
from harvest.scaffold import CampaignDraft, HarnessDraft, render, write_campaign
from splits import Sizes, Split, Suite, read_split, stratified_split

FAMILIES = tomllib.loads((Path(__file__).parent / "families.toml").read_text(encoding="utf-8"))
MAX_WORKERS = 8
_DESKTOP_OPTIONS = """[environment.options]
# tasks = "tasks"       # your own task files, in place of the shipped ones
# accessibility = false # quicker, for a harness that reads only screenshots"""
_ROUNDUP = Path(__file__).parent / "roundup"
SERVED_MODEL = ModelSpec("openai:Qwen/Qwen3-VL-8B-Instruct")
RERANKER = "local:cross-encoder/ms-marco-MiniLM-L6-v2"


def families(group: str) -> list[str]:
    """Return the names of the MiniWoB++ task families in a group: `main` or `held_out`."""
    return [family for kind in FAMILIES[group].values() for family in kind]


def sample_tasks(family_names: Iterable[str], per_family: int, seed: int) -> Suite:
    """Return a suite with `per_family` random instances of each MiniWoB++ family."""
    numbers = range(100_000, 1_000_000)
    drawn = {family: random.Random(f"{seed}:{family}").sample(numbers, per_family) for family in family_names}
    return Suite(tuple((family, f"{family}-{number}") for family in drawn for number in drawn[family]))


def browser_example(seed: int, quick: bool = False) -> CampaignDraft:
    """Return the ranker harness on MiniWoB++. Search and validation get one task of each family."""
    chosen = families("main")[:: 3 if quick else 1]
    split = _split(sample_tasks(chosen, 3 if quick else 4, seed), len(chosen), seed)
    repeats, rounds, attempts = (2, 1, 2) if quick else (3, 6, 4)
    harness, workers = seed_harness("ranker"), default_workers()
    return CampaignDraft(harness, "browser", split, repeats, rounds, attempts, workers)


def ensure_example(folder: Path, seed: int, quick: bool = False) -> None:
    """Write the browser example for `harvest demo`, unless the folder already holds the same one."""
    # Checked together, so that the user does not install one extra only to hear of the next.
    for name in ("playwright", "miniwob", "torch", "transformers"):
        if importlib.util.find_spec(name) is None:
            raise MissingExtraError(f"The demo needs {name}, which", "demo")
    example = browser_example(seed, quick)
    if not (folder / FILE_NAME).exists():
        write_campaign(folder, example)
    elif example.split and read_split(folder / "split").search != example.split.search:
        raise InputError(f"{folder} holds a campaign with another seed or size. Choose another --out.")


def default_workers() -> int:
    """Return one more than the number of cores, as a browser often waits for its next frame."""
    return min(usable_cores() + 1, MAX_WORKERS)


def desktop_example(seed: int, quick: bool, keyless: bool = True) -> CampaignDraft:
    """Return the desktop harness on the shipped tasks. Quick gets fewer tasks only if episodes are dear."""
    split = _split(Suite(tuple(list_tasks(SHIPPED))), 4 if quick and not keyless else 10, seed)
    repeats, rounds, attempts = (2, 1, 1) if quick else (3, 3, 3)
    draft = CampaignDraft(seed_harness("desktop"), "desktop", split, repeats, rounds, attempts, workers=3)
    return replace(draft, options_toml=_DESKTOP_OPTIONS, max_steps=12, deadline_seconds=300)


def roundup_example(seed: int, quick: bool) -> CampaignDraft:
    """Return the Roundup example. Search and validation get one task of each kind; the rest are sealed."""
    try:
        options = render(_ROUNDUP / "options.toml.jinja", version=importlib.metadata.version("roundup"))
    except importlib.metadata.PackageNotFoundError:
        raise MissingExtraError("Roundup", "web") from None
    suite = read_web_suite(_ROUNDUP / "tasks")
    if quick:
        suite = Suite.of({domain: ids[:3] for domain, ids in list(suite.domains.items())[::2]})
    draft = _web_campaign(_split(suite, len(suite.domains), seed), quick)
    return replace(draft, options_toml=options, folders=(_ROUNDUP / "tasks", _ROUNDUP / "app"))


def user_app_campaign(campaign: Path, tasks: Path, seed: int, quick: bool) -> CampaignDraft:
    """Return a campaign on the user's task files, which stay where they are and are split in thirds.

    An empty folder gives a campaign with no split, for which tasks can then be generated.
    """
    split = None
    if not tasks.is_dir() or any(tasks.glob("[!.]*")):
        if (count := len(suite := read_web_suite(tasks))) < 3:
            raise InputError(
                f"{tasks} makes {count} tasks, and a split needs three. Add files or parameters."
            )
        third = count // 3
        split = stratified_split(
            suite, Sizes(third, third, count - 2 * third), seed, read_task_folder(tasks)[1]
        )
    relative = os.path.relpath(tasks.resolve(), campaign.resolve())
    options = render(Path(__file__).parent / "user_app.toml.jinja", tasks=relative)
    return replace(_web_campaign(split, quick), options_toml=options, max_steps=15)


def _web_campaign(split: Split | None, quick: bool) -> CampaignDraft:
    repeats, rounds, attempts = (2, 1, 2) if quick else (2, 5, 4)
    return CampaignDraft(seed_harness("web"), "web", split, repeats, rounds, attempts, default_workers())


def _split(suite: Suite, search_tasks: int, seed: int) -> Split:
    """Return a split with as many validation tasks as search tasks. The rest are sealed."""
    return stratified_split(suite, Sizes(search_tasks, search_tasks, len(suite) - 2 * search_tasks), seed)


def with_ranking_backbone(example: CampaignDraft, backbone: str) -> CampaignDraft:
    """Return the example with another model to rank its options. One on this machine writes only the list."""
    example = replace(example, harness=replace(example.harness, backbone=backbone))
    is_local = ModelSpec(backbone).provider in LOCAL_PROVIDERS
    return replace(example, workers=None, constrain_ranking=True) if is_local else example


def with_vision_harness(example: CampaignDraft, backbone: str | None = None) -> CampaignDraft:
    """Return the example with the vision harness. With no backbone, it expects SERVED_MODEL from vLLM."""
    is_hosted = backbone is not None and ModelSpec(backbone).provider not in LOCAL_PROVIDERS
    return replace(
        example,
        workers=example.workers if is_hosted else None,
        harness=seed_harness("vision", backbone or SERVED_MODEL, "chat.py"),
        max_tokens=2048,
        base_url=None if backbone else "http://127.0.0.1:8000/v1",
        max_steps=15,
        options_toml=example.options_toml.replace("# accessibility = false #", "accessibility = false   #"),
    )


def seed_harness(name: str, backbone: str = RERANKER, client_file: str = "reranker.py") -> HarnessDraft:
    """Return the draft of `harnesses/NAME`. `client_file` calls its backbone, and no patch may edit it."""
    root = Path(harnesses.__file__).parent / name
    paths = (path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file())
    files = (root / p for p in paths if not any(part.startswith((".", "__pycache__")) for part in p.parts))
    tests = ("-m", "unittest", "discover", "-s", "tests")
    settings = HarnessSettings(read_only=(client_file, "tests/*"), tests=tests)
    return HarnessDraft(f"the {name} harness", root, tuple(files), settings, backbone=backbone)
