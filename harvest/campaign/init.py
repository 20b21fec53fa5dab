"""`init`: writes a campaign's folder. Each function returns what it did, and what is left to do."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harvest.envs.desktop.taskfile import SHIPPED, list_tasks
from harvest.examples.browser import FULL, QUICK, browser_split, write_example
from harvest.examples.desktop import desktop_split, write_desktop_example
from harvest.examples.own import InitOptions, draft_own, write_own
from harvest.examples.own.draft import Draft
from harvest.examples.vision import SERVED_MODEL, switch_to_vision
from harvest.models.prices import price_of
from harvest.roles.remedies import LIBRARY
from harvest.roles.remedies.fit import fitting


def init_example(campaign: Path, example: str, seed: int, quick: bool, role: str) -> str:
    if example == "desktop":
        write_desktop_example(campaign, list_tasks(SHIPPED), seed, quick, role)
    else:
        write_example(campaign, seed, QUICK if quick else FULL, role)
    return f"Wrote the {example} example to {campaign}. Next: harvest -C {campaign} run"


def init_vision(campaign: Path, example: str, seed: int, quick: bool, role: str, backbone: str | None) -> str:
    init_example(campaign, example, seed, quick, role)
    switch_to_vision(campaign, backbone)
    first = f"start `vllm serve {SERVED_MODEL.partition(':')[2]}` or change [backbone], then "
    return (
        f"Wrote the {example} example with the vision harness to {campaign}. "
        f"Next: {'' if backbone else first}harvest -C {campaign} doctor"
    )


def init_own(folder: Path, campaign: Path, options: InitOptions, seed: int) -> str:
    if options.python and "/" in options.python:
        options = replace(options, python=str(folder.absolute() / options.python))
    if options.environment == "desktop":
        split = desktop_split(list_tasks(SHIPPED), 4 if options.quick else 10, seed)
    else:
        split = browser_split(seed, QUICK if options.quick else FULL)
    draft = write_own(campaign, options, draft_own(campaign, options), split)
    harness = campaign / draft.settings.path
    added = f", and added {' and '.join(draft.added)}" if draft.added else ""
    fits = len(fitting(harness, draft.settings))
    lines = [
        f"Found {draft.found}. Copied its {len(draft.files)} files to {harness}{added}.",
        f"{fits} of {len(LIBRARY)} built-in remedies fit it. `doctor` says why another does not.",
        *(f"Note: {note}" for note in draft.notes),
        "Next:",
        *(f"  {number}. {step}" for number, step in enumerate(_next_steps(campaign, draft, options), 1)),
    ]
    return "\n".join(lines)


def _next_steps(campaign: Path, draft: Draft, options: InitOptions) -> Iterator[str]:
    settings, command = campaign / "harvest.toml", f"harvest -C {shlex.quote(str(campaign))}"
    if draft.backbone is None:
        yield f"In {settings}, set [backbone] model."
    elif options.backbone is None:
        yield f"In {settings}, check [backbone] model: {draft.backbone} is the agent's default."
    if draft.grounds and options.grounding is None:
        yield "Set [backbone.grounding] model, unless the backbone is to do the grounding too."
    if unpriced := [spec for spec in (draft.backbone, options.grounding) if spec and not price_of(spec, {})]:
        yield f"Under [prices], give the price of {' and '.join(unpriced)}, which the dollar cap needs."
    if draft.settings.python is None:
        yield "Set [harness] python to an interpreter that has the agent's packages."
    yield (
        f"The split is of the shipped {options.environment} tasks. For OSWorld's or your own, set "
        "[environment], and replace the split with one from `harvest split`."
    )
    if draft.added:
        yield f"Read {' and '.join(draft.added)}, and correct what differs from your own runner."
    yield f"{command} doctor"
    yield f"{command} run"
