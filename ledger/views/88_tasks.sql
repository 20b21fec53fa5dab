-- A task is flaky in a round if that one harness both passed and failed it.
CREATE OR REPLACE VIEW tasks WITH (DEFER_BINDING) AS
SELECT campaign, task_id, any_value(domain) AS domain, arg_max(instruction, round) AS instruction,
       arg_max(score, round) AS score, list(passes || '/' || runs ORDER BY round) AS passes,
       bool_or(flaky) AS flaky, coalesce(list(round ORDER BY round) FILTER (flaky), []) AS flaky_rounds,
       task_id IN (SELECT task_id FROM standing.broken_tasks) AS broken
FROM (
    SELECT campaign, round, task_id, any_value(domain) AS domain, max(instruction) AS instruction,
           avg(score) AS score, count(*) AS runs, count(*) FILTER (score >= 1) AS passes,
           passes BETWEEN 1 AND runs - 1 AS flaky
    FROM round_runs LEFT JOIN records.instructions USING (rollout)
    GROUP BY campaign, round, task_id
)
GROUP BY campaign, task_id;
