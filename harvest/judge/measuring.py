"""Holds a judge's verdicts against known outcomes."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from gaft import Ending, Run, RunStatus
from gaft.steps import find_ending
from harvest.errors import InputError
from harvest.judge.calibration import Amount, Calibration, Disagreement, JudgeCost, Rate, Rates
from harvest.judge.judge import Judge
from harvest.judge.reward import MIN_OF_EACH, Fit, RewardExample, RewardModel
from harvest.judge.stored import JudgedRun
from harvest.judge.verdict import JudgeOutcome
from harvest.records import digest, to_valid_utf8
from harvest.stats import Estimate, binomial_interval, cluster_mean, mean_of_rates


def labelled(runs: Sequence[Run], mode: str = "scorer") -> list[Run]:
    """No verifier gave the zero of a crash, and a run with no step would be a failure found for nothing.

    So would one that gave up. A campaign puts none to its scorer, whose bound must hold without them.
    """
    kept = [run for run in runs if run.status is RunStatus.scored and run.steps and run.instruction]
    if mode == "scorer":
        kept = [run for run in kept if run.score == 1 or find_ending(run) is not Ending.fail]
    if len({_truth(run) for run in kept}) < 2:
        raise InputError(
            f"A calibration needs successes and failures, and {len(kept)} of the {len(runs)} runs have a "
            f"score, a step and an instruction, {sum(run.score == 1 for run in kept)} of them successes. "
            "For a scorer, failures that ended with FAIL do not count. "
            "Add runs that have a result.txt or a human_label; --tasks gives instructions."
        )
    return kept


def calibrate(
    judge: Judge, judged: Sequence[JudgedRun], served: str = "", effort: str | None = None
) -> tuple[Calibration, list[JudgedRun]]:
    """Also gives the verdicts as the fit, if there is one, leaves them."""
    held = [each for each in judged if not _is_for_fitting(each.run)]
    fit = _fit(judged) if len({_truth(each.run) for each in held}) == 2 else None
    if fit:
        model = RewardModel(fit)
        judged = [replace(each, verdict=model.applied(each.verdict)) for each in judged]
    held = [each for each in judged if not (fit and _is_for_fitting(each.run))]
    successes = sum(each.run.score == 1 for each in held)
    calibration = Calibration(
        design=judge.design,
        prompts=judge.prompts,
        served=served,
        effort=effort,
        fit=fit,
        tasks=len({_task(each.run) for each in held}),
        successes=successes,
        failures=len(held) - successes,
        judge=_rates(held, lambda each: each.verdict.verdict),
        always_fail=_rates(held, lambda _: "failure"),
        believe_the_agent=_rates(held, _claim),
        cost=_cost(held),
        disagreements=tuple(
            Disagreement(
                path=to_valid_utf8(str(each.run.path)),
                task=_task(each.run),
                score=each.run.score or 0,
                verdict=each.verdict.verdict,
                reason=each.verdict.reason,
            )
            for each in judged
            if each.verdict.verdict not in (_truth(each.run), "abstain")
        ),
    )
    return calibration, list(judged)


def rate_over_tasks(hits: Iterable[tuple[str, bool]]) -> Estimate:
    """Return the share of (task, hit) pairs that hit. A task is one trial, since its repeats err together."""
    tasks = defaultdict(list)
    for task, hit in hits:
        tasks[task].append(hit)
    return binomial_interval(math.fsum(map(fmean, tasks.values())), len(tasks))


def _task(run: Run) -> str:
    return f"{run.domain}/{run.task_id}"


def _truth(run: Run) -> JudgeOutcome:
    return "success" if run.score == 1 else "failure"


def _claim(judged: JudgedRun) -> JudgeOutcome:
    """The agent said DONE, or submitted something that ended the episode."""
    return "success" if find_ending(judged.run) in (Ending.done, Ending.environment) else "failure"


def _is_for_fitting(run: Run) -> bool:
    """By name, so that a task never changes sides as runs are added."""
    return int(digest(_task(run)), 16) % 2 == 0


def _fit(judged: Sequence[JudgedRun]) -> Fit | None:
    examples = [
        RewardExample(task=_task(each.run), scores=each.verdict.scores, success=each.run.score == 1)
        for each in judged
        if _is_for_fitting(each.run) and each.verdict.scores and each.verdict.verdict != "abstain"
    ]
    successes = sum(example.success for example in examples)
    return Fit(examples=tuple(examples)) if min(successes, len(examples) - successes) >= MIN_OF_EACH else None


def _rates(judged: Sequence[JudgedRun], says: Callable[[JudgedRun], JudgeOutcome]) -> Rates:
    success, failure = (
        rate_over_tasks(
            (_task(each.run), says(each) == truth) for each in judged if _truth(each.run) == truth
        )
        for truth in ("success", "failure")
    )
    coverage = rate_over_tasks((_task(each.run), says(each) != "abstain") for each in judged)
    return Rates(
        success_recall=Rate(**vars(success)),
        failure_recall=Rate(**vars(failure)),
        balanced_accuracy=Rate(**vars(mean_of_rates(success, failure))),
        coverage=Rate(**vars(coverage)),
    )


def _cost(judged: Sequence[JudgedRun]) -> JudgeCost:
    def mean(values: Iterable[float]) -> Amount:
        return Amount(**vars(cluster_mean(values, [_task(each.run) for each in judged])))

    dollars = [each.usage.dollars for each in judged if each.usage.dollars is not None]
    return JudgeCost(
        calls=mean(each.usage.calls for each in judged),
        tokens=mean(each.usage.input_tokens + each.usage.output_tokens for each in judged),
        dollars=mean(dollars) if len(dollars) == len(judged) else None,
    )
