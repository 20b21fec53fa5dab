-- Each search task in each attempt's trial, and each task in an arm that has a baseline.
--
-- If the change made no difference, which side a pass fell on is chance. So `seen` is one draw from a known
-- distribution: for pairs, the losses among `differing` tosses of a coin; for independent runs, the passes
-- that fell to the earlier side, out of `passes`.
CREATE OR REPLACE VIEW records.task_changes WITH (DEFER_BINDING) AS
WITH trials AS MATERIALIZED (
    SELECT a.campaign, a.attempt, r.id, r.task_id, r.draw, r.source, r.score, r.harness = a.harness AS after
    FROM (SELECT attempt, unnest(rollouts) AS id FROM records.trial_runs
          WHERE recorded_at NOT IN (FROM records.withdrawn)) t
    JOIN attempts a USING (attempt)
    JOIN records.rollouts r USING (id)
    WHERE r.split = 'search'
), pairs AS MATERIALIZED (
    SELECT t.campaign, t.attempt, t.task_id, t.source, s.score AS before, t.score AS after
    FROM trials t JOIN records.rollouts s ON s.id = t.source
    WHERE t.after
), independent AS (
    SELECT campaign, attempt, NULL::VARCHAR AS arm, id, task_id, score, after
    FROM trials t ANTI JOIN pairs p ON p.attempt = t.attempt AND p.source = t.id
    WHERE NOT (after AND source IS NOT NULL)
    -- A task that was singled out by its baseline has new runs of the incumbent, in place of that baseline.
    QUALIFY after OR starts_with(draw, 'pairs-')
         OR NOT bool_or(ends_with(draw, '-survey')) OVER (PARTITION BY attempt, task_id)
    UNION ALL
    SELECT a.campaign, NULL, a.arm, r.id, r.task_id, r.score, r.arm = a.arm
    FROM records.arms a JOIN records.imported_runs r ON r.campaign = a.campaign AND r.arm IN (a.arm, a.baseline)
    WHERE r.score IS NOT NULL
)
FROM (
    SELECT campaign, attempt, NULL::VARCHAR AS arm, task_id, true AS paired, any_value(source) AS rollout,
           avg(before) AS score_before, avg(after) AS score_after, count(*) AS runs_before, count(*) AS runs_after,
           count(*) FILTER (after < before) AS seen, count(*) FILTER (after != before) AS differing
    FROM pairs GROUP BY campaign, attempt, task_id
    UNION ALL BY NAME
    SELECT campaign, attempt, arm, task_id, false AS paired, any_value(id) AS rollout,
           avg(score) FILTER (NOT after) AS score_before, avg(score) FILTER (after) AS score_after,
           count(*) FILTER (NOT after) AS runs_before, count(*) FILTER (after) AS runs_after,
           count(*) FILTER (NOT after AND score >= 1) AS seen, count(*) FILTER (score >= 1) AS passes
    FROM independent GROUP BY campaign, attempt, arm, task_id
    HAVING runs_before > 0 AND runs_after > 0
)
QUALIFY row_number() OVER (PARTITION BY campaign, attempt, arm, task_id ORDER BY runs_after DESC, paired DESC) = 1;

-- `p_alone` is the sign test's, or Fisher's, one-sided. `p` allows for all tasks of the comparison: it is the
-- chance that any of them reaches so small a value (Westfall and Young's minimum p, worked out exactly).
CREATE OR REPLACE VIEW regressions WITH (DEFER_BINDING) AS
WITH changes AS MATERIALIZED (
    SELECT *, dense_rank() OVER (ORDER BY campaign, attempt, arm) AS comparison FROM records.task_changes
), outcomes AS (
    SELECT comparison, task_id, seen, k,
           -lgamma(k + 1) - CASE WHEN paired THEN lgamma(differing - k + 1)
                                 ELSE lgamma(runs_before - k + 1) + lgamma(passes - k + 1)
                                      + lgamma(runs_after - passes + k + 1) END AS log_weight
    FROM (
        SELECT *, unnest(generate_series(if(paired, 0, greatest(0, passes - runs_after)),
                                         if(paired, differing, least(passes, runs_before)))) AS k
        FROM changes
    )
), tails AS MATERIALIZED (
    SELECT comparison, task_id, k = seen AS observed,
           sum(weight) OVER (PARTITION BY comparison, task_id ORDER BY k DESC)
           / sum(weight) OVER (PARTITION BY comparison, task_id) AS tail
    FROM (SELECT *, exp(log_weight - max(log_weight) OVER (PARTITION BY comparison, task_id)) AS weight FROM outcomes)
), falls AS MATERIALIZED (
    SELECT c.*, round(t.tail, 12) AS p_alone
    FROM changes c JOIN tails t USING (comparison, task_id)
    WHERE t.observed AND c.score_after < c.score_before - 1e-9
), adjusted AS (
    SELECT comparison, p_alone, round(1 - product(1 - chance), 9) AS p
    FROM (
        SELECT f.comparison, f.p_alone, t.task_id, max(t.tail) AS chance
        FROM (SELECT DISTINCT comparison, p_alone FROM falls) f
        JOIN tails t ON t.comparison = f.comparison AND t.tail <= f.p_alone + 1e-12
        GROUP BY ALL
    )
    GROUP BY ALL
)
SELECT f.campaign, f.attempt, a.title, a.decision, f.arm, f.task_id, i.instruction, f.score_before, f.score_after,
       f.runs_before, f.runs_after, f.paired, f.p_alone, p, p <= 0.05 AS beyond_noise
FROM falls f
JOIN adjusted USING (comparison, p_alone)
LEFT JOIN attempts a ON a.attempt = f.attempt
LEFT JOIN records.instructions i ON i.rollout = f.rollout;
