"""`harvest judge`: verdicts without a verifier, a judge's calibration, and the judge as a server."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harvest.cli.options import dollars_option, price_option, scores_option
from harvest.cli.output import json_option, print_json, print_table
from harvest.errors import InputError
from harvest.progress import Progress, note

if TYPE_CHECKING:
    from gaft import Run
    from harvest.config import Price
    from harvest.judge import Judge
    from harvest.judge.calibration import Calibration, Rate
    from harvest.judge.measuring import JudgedRun
    from harvest.judge.verdict import JudgeDesign

_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@dataclass(frozen=True)
class _JudgeArguments:
    paths: tuple[Path, ...]
    model: str | None
    kind: str | None
    mode: str | None
    prompt: Path | None
    verdict_line: str | None
    calibrate: bool
    calibration: Path | None
    serve: bool
    host: str
    port: int
    tasks: Path | None
    scores: Path | None
    out: Path
    dollars: float
    price: Price | None
    concurrency: int | None
    max_tokens: int | None
    as_json: bool


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@click.option("--model", metavar="SPEC", help="The judge's model, which must take images.")
@click.option(
    "--kind",
    type=click.Choice(["seeking", "single"]),
    help="seeking (the default) examines every step; single makes one call.",
)
@click.option(
    "--mode",
    type=click.Choice(["scorer", "reviewer"]),
    help="A scorer (the default) sees actions and screens; a reviewer also the agent's words.",
)
@click.option("--prompt", type=_FILE, help="Your own system prompt for --kind single.")
@click.option("--verdict-line", metavar="LINE", help="The verdict's form. Default: 'Judge: SUCCESS|FAIL'.")
@click.option("--calibrate", is_flag=True, help="Measure the judge against the runs' scores.")
@click.option(
    "--calibration",
    type=_FILE,
    help="Use the judge in this file. With --calibrate, write it there, not to calibration.json.",
)
@click.option("--serve", is_flag=True, help="Judge episodes over HTTP, while they run.")
@click.option("--host", default="127.0.0.1", show_default=True, help="For --serve.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="For --serve.")
@click.option("--tasks", type=_FOLDER, metavar="DIR", help="OSWorld task files, for instructions.")
@scores_option
@click.option(
    "--out",
    type=_FOLDER,
    default="judged",
    metavar="DIR",
    show_default=True,
    help="Stores replies and costs.",
)
@dollars_option
@price_option
@click.option("--concurrency", type=click.IntRange(1, 1024), help="Calls at once. Default: 8 for a service.")
@click.option("--max-tokens", type=click.IntRange(min=1), help="The limit on one reply. Default: 16000.")
@json_option
@click.pass_obj
def judge(folder: Path, /, **given: Any) -> None:
    """Have a model decide whether runs succeeded, or measure how well it does."""
    from harvest.config import STATE_FOLDER
    from harvest.judge import Judge
    from harvest.judge.calibration import read_calibration
    from harvest.judge.measuring import calibrate, judge_runs
    from harvest.models.registry import StandaloneModel
    from ledger.writer import Ledger

    options = _JudgeArguments(**given)
    _check_arguments(options, folder)
    known = None
    if options.calibration and not options.calibrate:
        known = read_calibration(folder / options.calibration)
    design = _choose_design(options, folder, known)
    runs = () if options.serve else _load_runs(options, folder, design)
    overrides = {"concurrency": options.concurrency, "max_tokens": options.max_tokens}
    out = folder / options.out
    standalone = StandaloneModel(
        design.model, folder, out, options.dollars, options.price, check_provider=True, **overrides
    )
    with Ledger(out / STATE_FOLDER) as ledger, standalone.open_registry(ledger, 0) as models:
        model = models.structured(design.model, "judge")
        client = model.client
        served, effort, threads = client.fingerprint(), client.settings.effort, client.concurrency
        if known and (known.served, known.effort) != (served, effort):
            raise InputError(
                f"{options.calibration} measured {known.served!r} at effort {known.effort}, and the model "
                f"is now {served!r} at effort {effort}. Calibrate it again."
            )
        chosen = (
            known.open_judge(model, folder, threads) if known else Judge(design, model, folder, None, threads)
        )
        if options.serve:
            _serve(chosen, options)
            return
        judged = judge_runs(chosen, model, runs, threads, Progress())
    measured = {}
    if options.calibrate:
        calibration, judged = calibrate(chosen, judged, served, effort)
        calibration.write(path := folder / (options.calibration or "calibration.json"))
        measured = {"calibration": calibration.model_dump(), "path": path}
    if options.as_json:
        print_json({"runs": [*map(_run_json, judged)], **measured})
    elif options.calibrate:
        _print_calibration(calibration, path)
    else:
        _print_verdicts(judged)


def _check_arguments(options: _JudgeArguments, folder: Path) -> None:
    if options.serve and (options.paths or options.calibrate):
        raise InputError("--serve takes its runs over HTTP. Leave out PATH and --calibrate.")
    if not options.serve and not options.paths:
        raise InputError("Give the PATH of some runs, or --serve.")
    if options.calibrate and options.calibration and not (folder / options.calibration).parent.is_dir():
        raise InputError(f"The folder of {options.calibration} does not exist. Create it first.")


def _choose_design(options: _JudgeArguments, folder: Path, known: Calibration | None) -> JudgeDesign:
    from pydantic import ValidationError

    from harvest.judge.verdict import JudgeDesign
    from harvest_core.files import read_text

    given = {k: v for k, v in vars(options).items() if k in JudgeDesign.model_fields and v is not None}
    if options.prompt:
        text = read_text(folder / options.prompt, "Give --prompt a text file that holds one.")
        given["prompt"] = text.strip()
    if known:
        if other := [name for name, value in given.items() if getattr(known.design, name) != value]:
            flag = f"--{other[0].replace('_', '-')}"
            raise InputError(
                f"{options.calibration} is for another {flag}. Leave that flag out, or add --calibrate."
            )
        return known.design
    if options.model is None:
        raise InputError("Name the judge's model with --model SPEC, or give a --calibration.")
    if options.prompt or options.verdict_line:
        if options.kind == "seeking":
            raise InputError(
                "--prompt and --verdict-line are for --kind single. Change prompts/judge instead."
            )
        given["kind"] = "single"
    try:
        return JudgeDesign(**given)
    except ValidationError as error:
        raise InputError("Write --verdict-line as 'Label: PASSING WORD|FAILING WORD'.") from error


def _load_runs(options: _JudgeArguments, folder: Path, design: JudgeDesign) -> Sequence[Run]:
    from harvest.campaign.imported.results import find_results
    from harvest.judge.measuring import select_labelled_runs
    from harvest.models.trained import trained_tasks

    roots, tasks = [folder / path for path in options.paths], options.tasks and folder / options.tasks
    runs = find_results(roots, tasks, None, Progress(), options.scores and folder / options.scores).runs
    if not any(run.instruction for run in runs):
        raise InputError("No run has an instruction to be judged by. Give the task files with --tasks DIR.")
    if not options.calibrate:
        return runs
    trained = trained_tasks([design.model], folder)
    if len(unseen := [run for run in runs if run.task_id not in trained]) < len(runs):
        note(f"Left out: {len(runs) - len(unseen)} runs of tasks that the judge's model was trained on.")
    kept = select_labelled_runs(unseen, design.mode)
    if left := len(unseen) - len(kept):
        why = "crashed, gave up," if design.mode == "scorer" else "crashed"
        note(f"Left out: {left} runs that {why} or lack a score, a step or an instruction.")
    return kept


def _serve(chosen: Judge, options: _JudgeArguments) -> None:
    from harvest.judge.server import TOKEN_VARIABLE, JudgeServer

    with JudgeServer(chosen, options.host, options.port, os.environ.get(TOKEN_VARIABLE)) as server:
        click.echo(server.url)
        note("Waiting for steps. Ctrl-C stops the server.")
        server.wait_until_closed()


def _run_json(judged: JudgedRun) -> dict[str, object]:
    run = judged.run
    named = {"task_id": run.task_id, "domain": run.domain, "path": run.path, "episode": run.episode}
    return {**named, "score": run.score, **judged.verdict.model_dump(), "usage": judged.usage.model_dump()}


def _print_verdicts(judged: Sequence[JudgedRun]) -> None:
    rows = [
        (j.run.domain, j.run.task_id, j.verdict.verdict, j.verdict.reward, j.verdict.reason) for j in judged
    ]
    print_table(("domain", "task", "verdict", "reward", "reason"), rows)
    counts = ", ".join(f"{n} {name}" for name, n in Counter(j.verdict.verdict for j in judged).most_common())
    click.echo(f"\n{counts}. These verdicts come from a model, not from a verifier.")


def _print_calibration(calibration: Calibration, path: Path) -> None:
    def cell(rate: Rate) -> str:
        return f"{rate.value:.0%} ({100 * rate.low:.0f} to {100 * rate.high:.0f})"

    design, cost, fit = calibration.design, calibration.cost, calibration.fit
    fitted = f", after fitting on {len(fit.examples)} runs of other tasks" if fit else ". Nothing was fitted"
    click.echo(
        f"The {design.kind} judge on {design.model}, as a {design.mode}: {calibration.successes} successes "
        f"and {calibration.failures} failures of {calibration.tasks} tasks{fitted}.\n"
    )
    names = ("judge", "always_fail", "believe_the_agent")
    rows = [(name.replace("_", " "), *map(cell, dict(getattr(calibration, name)).values())) for name in names]
    print_table(("95% intervals", "success recall", "failure recall", "balanced accuracy", "coverage"), rows)
    paid = cost.dollars
    dollars = f", ${paid.value:.4f} ({paid.low:.4f} to {paid.high:.4f})" if paid else ""
    click.echo(
        f"\nA run takes {cost.calls.value:.1f} calls ({cost.calls.low:.1f} to {cost.calls.high:.1f}), "
        f"{cost.tokens.value:,.0f} tokens{dollars}."
    )
    if calibration.disagreements:
        click.echo("\nJudge and verifier disagree on these, and either may be wrong:\n")
        found = [(each.path, each.score, each.verdict, each.reason) for each in calibration.disagreements]
        print_table(("run", "score", "verdict", "reason"), found)
    click.echo(f"\nCalibration: {path}")
