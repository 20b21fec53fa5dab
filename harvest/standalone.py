"""The Python API's functions that need no campaign. The commands of the same names call them."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO, get_args

from harvest.api import Campaign
from harvest.arguments import PathArgument, optional_path, require_counts
from harvest.errors import InputError
from harvest.progress import Progress

if TYPE_CHECKING:
    from harvest.campaign.imported.diagnose import DiagnoseResult
    from harvest.campaign.imported.results import AnalysedRuns

Example = Literal["browser", "desktop", "web"]
PAPER_MODEL = "anthropic:claude-sonnet-5"


def init(
    folder: PathArgument,
    *,
    example: Example | None = None,
    tasks: PathArgument | None = None,
    harness: PathArgument | None = None,
    entry: str | None = None,
    python: str | None = None,
    backbone: str | None = None,
    grounding: str | None = None,
    seed: int = 1,
    quick: bool = False,
    log: TextIO | None = None,
) -> Campaign:
    """Write a campaign's folder. `harness` is your agent's path, or the string "vision" for our own."""
    from harvest.campaign.init import InitOptions, init_campaign
    from harvest.scaffold import DOLLAR_CAP

    if example not in (None, *get_args(Example)):
        raise InputError(f"There is no example {example!r}. Give one of {', '.join(get_args(Example))}.")
    if tasks is not None and example not in (None, "web"):
        raise InputError(f"--tasks is for a web application. Leave out --example {example}.")
    vision = harness == "vision"
    agent = None if vision else optional_path(harness)
    for name, value in {"entry": entry, "python": python, "grounding": grounding}.items():
        if value is not None and agent is None:
            fix = "If its folder is vision, write ./vision." if vision else "Name that with --harness PATH."
            raise InputError(f"--{name} is for your own agent. {fix}")
    has_key = bool(os.environ.get("ANTHROPIC_API_KEY", "").strip())
    options = InitOptions(
        seed=seed,
        quick=quick,
        role=PAPER_MODEL if has_key else "builtin",
        example=example if tasks is None else "web",
        tasks=optional_path(tasks),
        vision=vision,
        agent=agent,
        entry=entry,
        python=str(Path(python).absolute()) if python and "/" in python else python,
        backbone=backbone,
        grounding=grounding,
    )
    progress = Progress(log)
    with progress.activate():
        summary = init_campaign(Path(folder), options)
    if has_key:
        progress.note(
            f"ANTHROPIC_API_KEY is set, so {PAPER_MODEL} plays all four roles, within ${DOLLAR_CAP}. "
            "See [roles] and [budget] in harvest.toml."
        )
    progress.note(summary)
    return Campaign(folder, log=log)


def inspect(
    *paths: PathArgument,
    tasks: PathArgument | None = None,
    max_steps: int | None = None,
    scores: PathArgument | None = None,
    cache: bool = True,
    log: TextIO | None = None,
) -> AnalysedRuns:
    """Read the logs under these paths, and return the facts of each run. No model is called."""
    from harvest.campaign.imported.results import read_results

    if not paths:
        raise InputError("Give at least one folder or file of logs.")
    require_counts(max_steps=max_steps)
    roots, progress = [Path(path) for path in paths], Progress(log)
    return read_results(roots, optional_path(tasks), max_steps, cache, progress, optional_path(scores))


def diagnose(
    *paths: PathArgument,
    out: PathArgument,
    model: str | None = None,
    dollars: float = 20,
    price: tuple[float, float] | None = None,
    max_tokens: int | None = None,
    tasks: PathArgument | None = None,
    max_steps: int | None = None,
    scores: PathArgument | None = None,
    cache: bool = True,
    folder: PathArgument = ".",
    log: TextIO | None = None,
) -> DiagnoseResult:
    """Explain the failures in these logs, in a report and a ledger under `out`. `Campaign(out)` reads both.

    `price` is in dollars per million input and output tokens. A `harvest.toml` in `folder` may configure
    the model.
    """
    from harvest.campaign.imported.diagnose import check_arguments, diagnose_results
    from harvest.config import Price

    require_counts(max_tokens=max_tokens)
    if not all(0 <= amount < math.inf for amount in (dollars, *(price or ()))):
        raise InputError("`dollars` and `price` take finite numbers that are not negative.")
    rates = Price(input=price[0], output=price[1]) if price else None
    with Progress(log).activate():
        roles = check_arguments(Path(folder), Path(out), model, dollars, rates, max_tokens)
        results = inspect(*paths, tasks=tasks, max_steps=max_steps, scores=scores, cache=cache, log=log)
        return diagnose_results(results, Path(out), roles)
