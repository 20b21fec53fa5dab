"""Tests findings by intervention: a failed run goes on from the cited step, with and without a correction."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from gaft import parse_actions
from harvest.campaign.branches import NotPlayed, Series, play_series
from harvest.campaign.repeated_runs import run_digest
from harvest.progress import note
from harvest.records import Task, digest
from harvest.roles.view import SearchView, TaskEvidence
from harvest.rollout.jobs import Branch
from harvest.rollout.replay.transcript import NotReplayableError, read_transcript
from harvest.rollout.runner import RolloutRequest, Runner
from ledger.branches import Intervention
from ledger.records import BRANCH_DRAW, Finding, Mode, Rollout, now

_WITH, _WITHOUT = "corrected", "control"
ARMS = (_WITH, _WITH, _WITHOUT, _WITH, _WITHOUT, _WITH, _WITHOUT, _WITH, _WITHOUT, _WITHOUT)
"""Five runs of each arm. They take turns, but a correction that does not work is found out first."""
MAX_SURPRISES = 1
"""Runs that fail with the correction, or pass without it. A correction that makes no difference is then
confirmed at most as often as ten coins show nine heads or more: 11 times in 1,024."""
MAX_ACTIONS = 3
"""In a correction, unless the recorded step has more. A longer one could do the task by itself."""


def run_interventions(
    runner: Runner, view: SearchView, findings: Sequence[Finding], modes: Sequence[Mode], limit: int
) -> None:
    """Test up to `limit` of a round's findings, and record each result. A resume repeats none.

    Findings with the same correction at the same step of the same run share one test, in any round.
    """
    ledger, evidence = runner.ledger, {task.card.id: task for task in view.tasks}
    subjects = {f.id: subject for f in findings if (subject := _subject(f, evidence.get(f.task_id)))}
    if not subjects:
        return
    campaign, round = findings[0].campaign, findings[0].round
    earlier = ledger.read(Intervention, campaign=campaign)
    known = {each.subject: each for each in earlier}
    left = limit - sum(each.round == round and not each.reused for each in earlier)
    waiting: dict[str, Finding] = {}
    tested_before = {each.subject for each in earlier if each.round != round}
    for finding in _in_turn(
        [f for f in findings if subjects.get(f.id, "") not in {"", *tested_before}], modes
    ):
        if subjects[finding.id] not in known:
            waiting.setdefault(subjects[finding.id], finding)
    series = []
    for subject, finding in list(waiting.items())[: max(0, left)]:
        if source := ledger.last(Rollout, id=finding.rollout):
            series.append(_test(finding, subject, source, runner.tasks[finding.task_id], runner))
    results = play_series(runner, series, "interventions")
    known |= {each.subject: each for each in results}
    recorded = {each.finding for each in (*earlier, *results)}
    copies = [
        known[subject].model_copy(
            update={"round": round, "finding": name, "reused": True, "recorded_at": now()}
        )
        for name, subject in subjects.items()
        if subject in known and name not in recorded
    ]
    if copies:
        ledger.add(*copies)
    if results:
        verdicts = Counter(each.verdict for each in results)
        note(f"  Findings confirmed by intervention: {verdicts['confirmed']} of {len(results)} tried.")
    if reasons := Counter(each.reason for each in results if each.reason):
        note(f"    {reasons.total()} could not be tested, most often as {reasons.most_common(1)[0][0]}.")


def _subject(finding: Finding, task: TaskEvidence | None) -> str | None:
    """Return what a test of the finding would be about, or None if no test could bear it out."""
    facts = task.runs.get(finding.rollout) if task else None
    # Where the task cannot be done, FAIL rescues the run at any step, whatever the finding says.
    if not (task and facts and task.card.feasible and finding.step):
        return None
    step, correction = facts.steps[finding.step - 1].step, (finding.correction or "").strip()
    if correction in ("", step.source.strip(), step.code):
        return None
    if len(parse_actions(correction)) > max(MAX_ACTIONS, len(step.actions)):
        return None
    return digest(run_digest(facts), finding.step, correction)


def _in_turn(findings: Sequence[Finding], modes: Sequence[Mode]) -> Iterator[Finding]:
    """Order findings so that the modes take turns, the largest first, and within a mode the tasks do."""
    mode_of: Mapping[str, int] = {name: n for n, mode in enumerate(modes) for name in mode.findings}
    queues: list[list[tuple[int, Finding]]] = [[] for _ in range(len(modes) + 1)]
    seen = Counter[str]()
    for finding in findings:
        seen[finding.task_id] += 1
        queues[mode_of.get(finding.id, len(modes))].append((seen[finding.task_id], finding))
    for turn in zip_longest(*(sorted(queue, key=lambda entry: entry[0]) for queue in queues)):
        yield from (entry[1] for entry in turn if entry)


def _test(
    finding: Finding, subject: str, source: Rollout, task: Task, runner: Runner
) -> Series[Intervention]:
    """Play the two arms until the verdict can no longer change."""
    runs, passes = Counter[str](), Counter[str]()

    def result(verdict: str, reason: str | None = None) -> Intervention:
        counts = {f"{arm}_runs": runs[arm] for arm in runs} | {f"{arm}_passes": passes[arm] for arm in passes}
        known = finding.model_dump(include={"campaign", "round", "task_id", "harness"}) | counts
        return Intervention.model_validate(
            known | {"finding": finding.id, "subject": subject, "verdict": verdict, "reason": reason}
        )

    try:
        read_transcript(runner.store.state / source.path)
    except NotReplayableError as error:
        return result("untested", f"the run cannot be replayed: {error}")
    for arm in ARMS:
        branch = Branch(step=finding.step, action=finding.correction if arm == _WITH else None)
        draw = f"{BRANCH_DRAW}{arm}-{digest(source.id, branch.step, branch.action)[:10]}"
        run = yield RolloutRequest(source.harness, task, "search", runs[arm], draw, source, branch)
        if isinstance(run, NotPlayed):
            return result("untested", run.reason)
        runs[arm] += 1
        passes[arm] += run.score == 1
        surprises = runs[_WITH] - passes[_WITH] + passes[_WITHOUT]
        if surprises > MAX_SURPRISES:
            return result("unconfirmed")
        if runs.total() - surprises >= len(ARMS) - MAX_SURPRISES:
            break
    return result("confirmed")
