-- A failed run's points go to the mode of its finding, in equal parts if it is in several. The rest go to
-- the row with no mode, so a round's rows add up to the score that it lost.
CREATE OR REPLACE VIEW mode_costs WITH (DEFER_BINDING) AS
WITH runs AS MATERIALIZED (FROM round_runs),
rounds AS (
    -- A diagnosis finds its modes once, for all arms.
    SELECT DISTINCT campaign, round, arm, harness, if(arm IS NULL, round, 1) AS found_in FROM runs
), buckets AS MATERIALIZED (
    SELECT r.*, m.id AS mode, m.label, m.category, m.muted
    FROM rounds r JOIN modes m ON m.campaign = r.campaign AND m.round = r.found_in
    UNION ALL
    SELECT *, NULL, NULL, NULL, false FROM rounds
), members AS (
    SELECT DISTINCT b.campaign, b.round, b.mode, f.rollout
    FROM findings f
    JOIN buckets b ON b.campaign = f.campaign AND b.mode = f.mode AND (b.round = f.round OR b.arm IS NOT NULL)
), shares AS (
    SELECT campaign, round, mode, task_id, points / count(*) OVER (PARTITION BY campaign, round, rollout) AS points
    FROM runs LEFT JOIN members USING (campaign, round, rollout)
    WHERE score < 1
), totals AS (
    SELECT b.campaign, b.round, b.arm, b.harness, b.mode, b.label, b.category, b.muted,
           coalesce(n.diagnosed, true) AS diagnosed, round(coalesce(sum(s.points), 0), 9) AS points,
           count(s.points) AS runs, count(DISTINCT s.task_id) AS tasks
    FROM buckets b
    LEFT JOIN shares s ON s.campaign = b.campaign AND s.round = b.round AND s.mode IS NOT DISTINCT FROM b.mode
    LEFT JOIN standing.rounds n ON n.campaign = b.campaign AND n.number = b.round AND b.arm IS NULL
    GROUP BY ALL
)
SELECT campaign, round, arm, harness, mode,
       coalesce(label, if(diagnosed, 'Unexplained (in no mode)', 'Not diagnosed')) AS label, category, points,
       round(points - lag(points) OVER (PARTITION BY campaign, mode, diagnosed ORDER BY round), 9) AS change,
       runs, tasks, diagnosed,
       coalesce(round = max(round) FILTER (diagnosed) OVER (PARTITION BY campaign), false) AS latest, muted
FROM totals;
