"""Writes and runs the benchmark's campaigns: a baseline for each case, and a copy of it for each variant."""

import importlib.metadata
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from layout import BASELINE, VARIANTS

import harvest.examples
from faults import FAULTS, copy_healthy
from harvest import Campaign
from harvest.campaign.session import open_session
from harvest.progress import Progress
from harvest.scaffold import render
from splits import Split, Suite, write_split

HERE = Path(__file__).parent
ROUNDUP = Path(harvest.examples.__file__).parent / "roundup"
REPEATS = 3


def prepare(root: Path, case: str) -> str:
    """Write a case's campaign, play its baseline, and say how many runs passed."""
    folder, fault = root / case / BASELINE, FAULTS[case]
    if not (folder / "harvest.toml").exists():
        _write_tasks_and_harness(folder, fault.search, fault.validation)
        fault.plant(folder / "harness")
        _write_settings(folder)
    scores = _play_baseline(folder)
    search, validation = (
        [score for task in part for score in scores[task]] for part in (fault.search, fault.validation)
    )
    shows = all(min(scores[task]) < 1 for task in fault.broken_tasks)
    return (
        f"{case}: {sum(search):g} of {len(search)} search runs and {sum(validation):g} of {len(validation)} "
        f"validation runs pass{'' if shows else '. A task that should fail did not'}"
    )


def score_healthy(root: Path) -> str:
    """Play the healthy harness once on every task of any case, and say how many runs passed."""
    folder = root / "healthy"
    if not (folder / "harvest.toml").exists():
        tasks = sorted({task for fault in FAULTS.values() for task in (*fault.search, *fault.validation)})
        _write_tasks_and_harness(folder, tasks[:1], tasks[1:])
        _write_settings(folder, repeats=1)
    scores = [score for runs in _play_baseline(folder).values() for score in runs]
    return f"The healthy harness passes {sum(scores):g} of {len(scores)} tasks ({fmean(scores):.0%})."


def run(
    root: Path, case: str, variant: str, requests: Path, validator: str | None, experiments: bool
) -> None:
    """Run or resume a variant's campaign. Its progress goes to a file, as it may give the fault away."""
    folder, settings = root / case / variant, VARIANTS[variant]
    if not folder.exists():
        # A new ledger takes in the stored rollouts, and its campaign is free to have another K.
        no_ledger = shutil.ignore_patterns("ledger.duckdb*", "live", "run.log")
        with tempfile.TemporaryDirectory(dir=root / case) as scratch:
            shutil.copytree(root / case / BASELINE, Path(scratch, variant), ignore=no_ledger).rename(folder)
    role = f"handoff:{requests}" if settings.handoff else "builtin"
    _write_settings(
        folder, settings.repeats or REPEATS, role, validator or role, settings.pictures, experiments
    )
    with (folder / "run.log").open("a", encoding="utf-8", buffering=1) as log:
        Campaign(folder, log=log).run()


def _play_baseline(folder: Path) -> dict[str, list[float]]:
    with (
        (folder / "run.log").open("a", encoding="utf-8", buffering=1) as log,
        open_session(folder, Progress(log)) as session,
    ):
        search, validation = session.baselines.run_both_splits(session.campaign.seed)
        by_task = zip(session.tasks.all, [*search, *validation], strict=True)
        return {task.id: [run.score for run in runs if run] for task, runs in by_task}


def _write_tasks_and_harness(folder: Path, search: Sequence[str], validation: Sequence[str]) -> None:
    def suite(tasks: Sequence[str]) -> Suite:
        return Suite(tuple((task.rpartition("-")[0], task) for task in tasks))

    # A split needs a test task. It is never played.
    split = Split(suite(search), suite(validation), suite(["missing-issue-1"]))
    write_split(split, folder / "split")
    (folder / "tasks").mkdir()
    files = {file.stem: file for source in (ROUNDUP, HERE) for file in (source / "tasks").glob("*.toml")}
    for domain in {*split.search.domains, *split.validation.domains}:
        shutil.copy(files[domain], folder / "tasks")
    shutil.copytree(ROUNDUP / "app", folder / "app", ignore=shutil.ignore_patterns("__pycache__"))
    copy_healthy(folder / "harness")


def _write_settings(
    folder: Path,
    repeats: int = REPEATS,
    role: str = "builtin",
    validator: str = "builtin",
    pictures: bool = True,
    experiments: bool = False,
) -> None:
    application = render(ROUNDUP / "options.toml.jinja", version=importlib.metadata.version("roundup"))
    text = render(
        HERE / "harvest.toml.jinja",
        application=application.strip(),
        repeats=repeats,
        role=role,
        validator=validator,
        pictures=pictures,
        experiments=experiments,
    )
    (folder / "harvest.toml").write_text(text, encoding="utf-8")
