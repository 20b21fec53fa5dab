"""The report's only access to stored runs."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from statistics import fmean

from gaft import Run, RunFacts, analyse, read_run
from harvest.rollout.judging import with_judge_score
from ledger.branches import solved_by_milestones
from ledger.reader import LedgerReader
from ledger.records import CampaignRecord, Finding, Rollout, Round
from ledger.replays import PAIRS_DRAW, PROBE_DRAW, runs_for_means


class SearchRuns:
    """Looks up a campaign's runs of search tasks. Of held-out tasks it gives only mean scores."""

    def __init__(
        self, reader: LedgerReader, state: Path, campaign: CampaignRecord, findings: Sequence[Finding]
    ) -> None:
        self._state = state
        # A campaign reuses what earlier ones paid for, so its own rollouts are not enough.
        rollouts = reader.read(Rollout)
        self.held_out = frozenset(rollout.task_id for rollout in rollouts if rollout.split != "search")
        cited = {finding.rollout for finding in findings}
        settings = {r.setting for r in rollouts if r.campaign == campaign.id or r.id in cited}
        self._by_id = {r.id: r for r in rollouts if r.task_id not in self.held_out and r.setting in settings}
        self._by_task: dict[tuple[str, str, int], list[Rollout]] = defaultdict(list)
        for rollout in sorted(self._by_id.values(), key=_baseline_first):
            if not rollout.draw.startswith(PROBE_DRAW):
                self._by_task[rollout.harness, rollout.task_id, rollout.epoch].append(rollout)
        self._by_id |= {r.id: r for r in solved_by_milestones(reader) if r.task_id not in self.held_out}
        self._repeats: int | None = json.loads(campaign.terms).get("search.repeats")
        self._scored = runs_for_means([r for r in rollouts if r.draw != "test" and r.setting in settings])
        self._facts: dict[str, RunFacts | None] = {}

    def get(self, rollout: str) -> Rollout | None:
        return self._by_id.get(rollout)

    def find(self, harness: str, task_id: str, epoch: int) -> Sequence[Rollout]:
        return self._by_task.get((harness, task_id, epoch), ())

    def seen_by_analyst(self, round: Round, task_id: str) -> Sequence[Rollout]:
        """Return the runs that the Analyst saw. A gate may have made more, before or since."""
        runs = self.find(round.harness, task_id, round.epoch)
        return [run for run in runs if run.recorded_at <= round.recorded_at][: self._repeats]

    def repeats_of(self, rollout: Rollout) -> Sequence[Rollout]:
        """Return the rollout and all others of the same task, harness, epoch and settings."""
        if rollout.is_branch:
            return [rollout]
        runs = self.find(rollout.harness, rollout.task_id, rollout.epoch)
        return [each for each in runs if each.setting == rollout.setting]

    def task_means(self, harness: str, epoch: int, split: str, until: datetime) -> list[float]:
        """Return each task's mean score at the time `until`, without the tasks' ids."""
        scores = defaultdict(list)
        for run in self._scored:
            if (run.harness, run.epoch, run.split) == (harness, epoch, split) and run.recorded_at <= until:
                scores[run.task_id].append(run.score)
        return [fmean(task) for task in scores.values()]

    def facts(self, rollout: Rollout) -> RunFacts | None:
        if rollout.id not in self._facts:
            run = self.read(rollout)
            self._facts[rollout.id] = analyse(run) if run else None
        return self._facts[rollout.id]

    def read(self, rollout: Rollout) -> Run | None:
        """Read a rollout's files, or return None if they are gone, as when only the ledger was copied."""
        try:
            return with_judge_score(read_run(self._state / rollout.path), rollout)
        except FileNotFoundError:
            return None


def _baseline_first(run: Rollout) -> tuple[bool, bool, str, int]:
    return run.draw != "search", run.draw.startswith(PAIRS_DRAW), run.draw, run.repeat
