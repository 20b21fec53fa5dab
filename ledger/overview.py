"""What a campaign's page shows of its rollouts, summed up in SQL, as there may be tens of thousands."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ledger.reader import LedgerReader, sql_literal
from ledger.records import ACCOUNT
from ledger.replays import PAIRS_DRAW, PROBE_DRAW, RENEWED_DRAW


@dataclass(frozen=True)
class ModeCost:
    """A row of the view `mode_costs`. With no `mode`, it is of the failures that are in none."""

    round: int
    mode: str | None
    label: str
    points: float
    runs: int
    tasks: int


def read_mode_costs(reader: LedgerReader, campaign: int) -> list[ModeCost]:
    """Return what each mode cost in each diagnosed round, or in each arm of a diagnosis."""
    sql = f"""
        SELECT round, mode, label, points, runs, tasks FROM mode_costs
        WHERE campaign = {campaign:d} AND diagnosed ORDER BY round, points DESC, mode
    """
    return [ModeCost(*row) for row in reader.query(sql).rows]


@dataclass(frozen=True)
class FailedRun:
    """A run behind a round's search score that did not pass, and the most that a finding says of it."""

    round: int
    rollout: str
    task_id: str
    cause: bool
    verified_cause: bool
    explained: bool
    """Whether a finding names a cause or a symptom."""
    in_a_mode: bool


def read_failed_runs(reader: LedgerReader, campaign: int) -> list[FailedRun]:
    """Return the failed runs of every round, or of every arm of a diagnosis, the costliest first."""
    sql = f"""
        SELECT x.round, x.rollout, x.task_id, count(*) FILTER (explains = 'cause') > 0,
               count(*) FILTER (explains = 'cause' AND list_has_all(verified, {list(ACCOUNT)})) > 0,
               count(*) FILTER (explains != 'unknown') > 0, count(mode) > 0
        FROM round_runs x
        LEFT JOIN findings f
            ON f.campaign = x.campaign AND f.rollout = x.rollout AND (f.round = x.round OR x.arm IS NOT NULL)
        WHERE x.campaign = {campaign:d} AND score < 1
        GROUP BY x.round, x.rollout, x.task_id, points ORDER BY x.round, points DESC, x.task_id, x.rollout
    """
    return [FailedRun(*row) for row in reader.query(sql).rows]


def count_refused_findings(reader: LedgerReader, campaign: int) -> int:
    """Count the findings that the verifier refused. Those that a person rejected are not among them."""
    sql = f"""
        SELECT count(dropped) FROM records.findings
        WHERE campaign = {campaign:d} AND recorded_at NOT IN (FROM records.withdrawn)
    """
    return int(reader.query(sql).rows[0][0])


def read_task_means(reader: LedgerReader, campaign: int) -> dict[tuple[int, str], list[float]]:
    """Return, by round and split, each task's mean score, without the tasks' ids.

    The validation runs are chosen as `runs_for_means` chooses them.
    """
    sql = f"""
        WITH search AS MATERIALIZED (FROM round_runs WHERE campaign = {campaign:d}),
        validation AS (
            SELECT n.number AS round, r.task_id, r.score
            FROM standing.rounds n
            JOIN standing.rollouts r ON r.harness = n.harness AND r.epoch = n.epoch
            WHERE n.campaign = {campaign:d} AND r.split = 'validation' AND r.recorded_at <= n.recorded_at
              AND r.setting IN (SELECT setting FROM records.rollouts WHERE id IN (SELECT rollout FROM search))
              AND NOT starts_with(r.draw, '{PAIRS_DRAW}') AND NOT starts_with(r.draw, '{PROBE_DRAW}')
            QUALIFY rank() OVER (
                PARTITION BY n.number, r.task_id
                ORDER BY r.source IS NULL DESC, starts_with(r.draw, '{RENEWED_DRAW}') DESC
            ) = 1
        )
        SELECT round, 'search', avg(score) FROM search GROUP BY round, task_id
        UNION ALL SELECT round, 'validation', avg(score) FROM validation GROUP BY round, task_id
    """
    means = defaultdict(list)
    for number, split, mean in reader.query(sql).rows:
        means[number, split].append(mean)
    return means


@dataclass(frozen=True)
class RunPair:
    """A patched harness's run of a search task, and the run without the patch that it was compared with."""

    attempt: int
    task_id: str
    before: str
    after: str
    score_before: float
    score_after: float
    steps_before: int
    steps_after: int
    replayed: bool
    """Whether the second repeats the first until the patch matters, so that luck does not part them."""
    fresh: bool
    """Whether a gate added it to confirm a change. Predictions are checked on the others."""

    @property
    def change(self) -> float:
        return self.score_after - self.score_before


def read_run_pairs(reader: LedgerReader, campaign: int) -> list[RunPair]:
    """Return each trial's runs of the search tasks that changed in score, or that a prediction named."""
    sql = f"""
        WITH runs AS MATERIALIZED (
            SELECT t.attempt, r.id, r.task_id, r.score, r.steps, r.draw, r.repeat, r.source,
                   r.harness = p.base AS is_base
            FROM (
                SELECT attempt, unnest(rollouts) AS id FROM records.trial_runs
                WHERE recorded_at NOT IN (FROM records.withdrawn)
            ) t
            JOIN standing.plans p USING (attempt) JOIN standing.rollouts r USING (id)
            WHERE p.campaign = {campaign:d} AND r.split = 'search'
        ), pairs AS (
            SELECT attempt, task_id, old.id AS before, new.id AS after, old.score AS score_before,
                   new.score AS score_after, old.steps, new.steps,
                   coalesce(new.source = old.id, false) AS replayed,
                   starts_with(new.draw, '{PAIRS_DRAW}') AS fresh, new.draw, new.repeat
            FROM runs new JOIN runs old USING (attempt, task_id)
            WHERE old.is_base AND NOT new.is_base
            QUALIFY row_number() OVER (
                PARTITION BY attempt, new.id
                ORDER BY replayed DESC, old.repeat = new.repeat DESC,
                         ends_with(old.draw, '-survey') AND NOT fresh DESC,
                         old.draw = new.draw DESC, starts_with(old.draw, '{PAIRS_DRAW}'), old.id
            ) = 1
        )
        SELECT * EXCLUDE (draw, repeat) FROM pairs
        QUALIFY bool_or(score_before != score_after) OVER (PARTITION BY attempt, task_id)
             OR (attempt, task_id) IN (SELECT (attempt, task_id) FROM standing.verdicts)
        ORDER BY attempt, task_id, fresh, draw, repeat
    """
    return [RunPair(*row) for row in reader.query(sql).rows]


def read_step_words(reader: LedgerReader, rollouts: Sequence[str]) -> dict[tuple[str, int], str]:
    """Return the agent's words, or else its action, by run and step."""
    sql = f"""
        SELECT rollout, step, coalesce(nullif(words, ''), action, '') FROM steps
        WHERE rollout IN ({", ".join(map(sql_literal, rollouts))})
    """
    return {(rollout, step): words for rollout, step, words in reader.query(sql).rows} if rollouts else {}
