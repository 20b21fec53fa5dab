"""Campaigns on a web application: Roundup with the shipped tasks, or the user's with their own."""

import importlib.metadata
import os
from dataclasses import replace
from pathlib import Path

from harvest.envs.web.taskfile import read_web_suite
from harvest.errors import InputError, MissingExtraError
from harvest.examples.browser import default_workers
from harvest.examples.seed_harness import seed_harness
from harvest.scaffold import CampaignDraft, render
from splits import Sizes, Suite, stratified_split

_ROUNDUP = Path(__file__).parent / "roundup"


def roundup_example(seed: int, quick: bool) -> CampaignDraft:
    """Return the Roundup example. Search and validation get one task of each kind; the rest are sealed."""
    try:
        options = render(_ROUNDUP / "options.toml.jinja", version=importlib.metadata.version("roundup"))
    except importlib.metadata.PackageNotFoundError:
        raise MissingExtraError("Roundup", "web") from None
    suite = read_web_suite(_ROUNDUP / "tasks")
    if quick:
        suite = Suite.of({domain: ids[:3] for domain, ids in list(suite.domains.items())[::2]})
    draft = _web_campaign(suite, len(suite.domains), seed, quick)
    return replace(draft, options_toml=options, folders=(_ROUNDUP / "tasks", _ROUNDUP / "app"))


def user_app_campaign(campaign: Path, tasks: Path, seed: int, quick: bool) -> CampaignDraft:
    """Return a campaign on the user's task files, which stay where they are and are split in thirds."""
    if (count := len(suite := read_web_suite(tasks))) < 3:
        raise InputError(f"{tasks} makes {count} tasks, and a split needs three. Add files or parameters.")
    relative = os.path.relpath(tasks.resolve(), campaign.resolve())
    options = render(Path(__file__).parent / "user_app.toml.jinja", tasks=relative)
    return replace(_web_campaign(suite, count // 3, seed, quick), options_toml=options, max_steps=15)


def _web_campaign(suite: Suite, search_tasks: int, seed: int, quick: bool) -> CampaignDraft:
    split = stratified_split(suite, Sizes(search_tasks, search_tasks, len(suite) - 2 * search_tasks), seed)
    repeats, rounds, attempts = (2, 1, 2) if quick else (2, 5, 4)
    harness = seed_harness("web")
    return CampaignDraft(harness, "web", split, repeats, rounds, attempts, default_workers(), gate="paper")
