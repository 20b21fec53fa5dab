"""Campaigns on a web application: Roundup with the shipped tasks, or the user's with their own."""

import importlib.metadata
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from string import Template

from harvest.config import FILE_NAME
from harvest.errors import InputError, MissingExtraError
from harvest.examples.browser import default_workers
from harvest.examples.folder import DOLLAR_CAP, copy_seed_harness
from splits import Sizes, Split, Suite, stratified_split, write_split

_HERE = Path(__file__).parent
ROUNDUP_TASKS = _HERE / "roundup" / "tasks"


@dataclass(frozen=True)
class WebSetup:
    """What a web campaign needs besides its harness."""

    split: Split
    table: str
    """`[environment]` and its options, as TOML."""
    folders: tuple[Path, ...] = ()
    """To be copied into the campaign."""

    def copy_folders(self, campaign: Path) -> None:
        for folder in self.folders:
            shutil.copytree(folder, campaign / folder.name, ignore=shutil.ignore_patterns("__pycache__"))


def roundup_setup(campaign: Path, suite: Suite, seed: int, quick: bool) -> WebSetup:
    """Search and validation get one task of each kind, and the rest are sealed."""
    try:
        version = importlib.metadata.version("roundup")
    except importlib.metadata.PackageNotFoundError:
        raise MissingExtraError("Roundup", "web") from None
    folders = (ROUNDUP_TASKS, ROUNDUP_TASKS.with_name("app"))
    if taken := [campaign / folder.name for folder in folders if (campaign / folder.name).exists()]:
        raise InputError(f"{taken[0]} already exists, and is left as it is. Choose another folder.")
    if quick:
        suite = Suite.of({domain: ids[:3] for domain, ids in list(suite.domains.items())[::2]})
    kinds = len(suite.domains)
    split = stratified_split(suite, Sizes(kinds, kinds, len(suite) - 2 * kinds), seed)
    return WebSetup(split, _template("roundup/environment.toml", version=version), folders)


def own_app_setup(campaign: Path, tasks: Path, suite: Suite, seed: int) -> WebSetup:
    """A third each for search and validation, and the rest sealed. The task files stay where they are."""
    if (third := len(suite) // 3) == 0:
        raise InputError(
            f"{tasks} makes {len(suite)} tasks, and a split needs three. Add files or parameters."
        )
    split = stratified_split(suite, Sizes(third, third, len(suite) - 2 * third), seed)
    place = json.dumps(os.path.relpath(tasks.resolve(), campaign.resolve()), ensure_ascii=False)
    return WebSetup(split, _template("own_app.toml", tasks=place))


def write_web_example(campaign: Path, setup: WebSetup, quick: bool, role: str) -> None:
    write_split(setup.split, campaign / "split")
    copy_seed_harness("web", campaign)
    setup.copy_folders(campaign)
    search = {"repeats": 2, "rounds": 1 if quick else 5, "attempts": 2 if quick else 4}
    text = _template(
        "web.toml",
        environment=setup.table,
        workers=default_workers(),
        role=role,
        dollars=DOLLAR_CAP,
        **search,
    )
    (campaign / FILE_NAME).write_text(text, encoding="utf-8")


def _template(name: str, **values: object) -> str:
    return Template((_HERE / name).read_text(encoding="utf-8")).substitute(values)
