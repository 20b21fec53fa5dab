"""`init`: writes a campaign's folder. Each function returns what it did, and what is left to do."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harvest.adopt import InitOptions, draft_own, write_own
from harvest.adopt.draft import Adoption
from harvest.envs.desktop.taskfile import SHIPPED, list_tasks
from harvest.envs.web.taskfile import suite_of
from harvest.examples.browser import FULL, QUICK, browser_split, write_example
from harvest.examples.desktop import desktop_split, write_desktop_example
from harvest.examples.folder import require_unused
from harvest.examples.vision import SERVED_MODEL, switch_to_vision
from harvest.examples.web import ROUNDUP_TASKS, WebSetup, own_app_setup, roundup_setup, write_web_example
from harvest.models.prices import price_of
from harvest.roles.remedies import library_for
from harvest.roles.remedies.fit import applicable_remedies


def init_example(
    campaign: Path, example: str, seed: int, quick: bool, role: str, tasks: Path | None = None
) -> str:
    if example == "web":
        require_unused(campaign)
        write_web_example(campaign, _web_setup(campaign, tasks, seed, quick), quick, role)
        if tasks is not None:
            return f"Wrote a campaign on {tasks} to {campaign}. Next: {_describe_app(campaign)}"
    elif example == "desktop":
        write_desktop_example(campaign, list_tasks(SHIPPED), seed, quick, role)
    else:
        write_example(campaign, seed, QUICK if quick else FULL, role)
    return f"Wrote the {example} example to {campaign}. Next: harvest -C {campaign} run"


def init_vision(
    campaign: Path,
    example: str,
    seed: int,
    quick: bool,
    role: str,
    backbone: str | None,
    tasks: Path | None = None,
) -> str:
    init_example(campaign, example, seed, quick, role, tasks)
    switch_to_vision(campaign, backbone)
    then = _describe_app(campaign) if tasks else f"harvest -C {campaign} doctor"
    first = f"start `vllm serve {SERVED_MODEL.partition(':')[2]}` or change [backbone], then "
    return (
        f"Wrote the {example} example with the vision harness to {campaign}. "
        f"Next: {'' if backbone else first}{then}"
    )


def init_own(folder: Path, campaign: Path, options: InitOptions, seed: int, tasks: Path | None = None) -> str:
    if options.python and "/" in options.python:
        options = replace(options, python=str(folder.absolute() / options.python))
    draft, web = draft_own(campaign, options), None
    if draft.environment == "web":
        split = (web := _web_setup(campaign, tasks, seed, options.quick)).split
    elif draft.environment == "desktop":
        split = desktop_split(list_tasks(SHIPPED), 4 if options.quick else 10, seed)
    else:
        split = browser_split(seed, QUICK if options.quick else FULL)
    draft = write_own(campaign, options, draft, split, web.table if web else None)
    if web:
        web.copy_folders(campaign)
    harness = campaign / draft.settings.path
    added = f", and added {' and '.join(draft.added)}" if draft.added else ""
    library = library_for(draft.environment)
    fits = len(applicable_remedies(harness, draft.settings, library))
    lines = [
        f"Found {draft.found}. Copied its {len(draft.files)} files to {harness}{added}.",
        f"{fits} of {len(library)} built-in remedies fit it. `doctor` says why another does not.",
        *(f"Note: {note}" for note in draft.notes),
        "Next:",
        *(
            f"  {number}. {step}"
            for number, step in enumerate(_next_steps(campaign, draft, options, tasks), 1)
        ),
    ]
    return "\n".join(lines)


def _web_setup(campaign: Path, tasks: Path | None, seed: int, quick: bool) -> WebSetup:
    if tasks is None:
        return roundup_setup(campaign, suite_of(ROUNDUP_TASKS), seed, quick)
    return own_app_setup(campaign, tasks, suite_of(tasks), seed)


def _describe_app(campaign: Path) -> str:
    command = f"harvest -C {shlex.quote(str(campaign))} tasks check"
    settings = campaign / "harvest.toml"
    return f"describe the application under [environment.options] in {settings}, then: {command}"


def _next_steps(campaign: Path, draft: Adoption, options: InitOptions, tasks: Path | None) -> Iterator[str]:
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
    if tasks is not None:
        yield f"Now {_describe_app(campaign)}"
    elif draft.environment == "web":
        yield "The tasks are the shipped ones, on Roundup. For your own application, give init --tasks DIR."
    else:
        yield (
            f"The split is of the shipped {draft.environment} tasks. For OSWorld's or your own, set "
            "[environment], and replace the split with one from `harvest split`."
        )
    if draft.added:
        yield f"Read {' and '.join(draft.added)}, and correct what differs from your own runner."
    yield f"{command} doctor"
    yield f"{command} run"
