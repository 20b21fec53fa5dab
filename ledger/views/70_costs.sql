-- A hold with no call was in flight when Harvest was killed, and counts at the most that it can have cost.
CREATE OR REPLACE VIEW records.charges AS
SELECT campaign, role, model, attempt, rollout, ending IS NOT NULL AS answered, seconds,
       tokens.input AS input_tokens, tokens.output AS output_tokens, tokens.cache_read AS cached_tokens,
       dollars, confirmed
FROM records.calls
UNION ALL
SELECT campaign, role, model, attempt, rollout, false, 0, 0, 0, 0, dollars, false
FROM records.holds ANTI JOIN records.calls USING (id);

-- A backbone's charges include control runs, and episodes that met a fault or were set aside.
-- A ranker's calls are only counted in its rollouts. What a replay took from a recording costs nothing.
-- `cached_tokens` is a part of `input_tokens`. A patched harness counts under the attempt that made it.
CREATE OR REPLACE VIEW costs AS
WITH items AS (
    SELECT r.campaign, r.harness, 'backbone' AS role, r.backbone AS model, NULL::INTEGER AS attempt,
           coalesce(r.live, true)::INTEGER AS rollouts, r.seconds, if(charged, 0, r.calls) AS calls,
           if(charged, 0, r.input_tokens) AS input_tokens, if(charged, 0, r.output_tokens) AS output_tokens,
           0 AS cached_tokens, if(charged, 0, r.dollars) AS dollars, true AS confirmed
    FROM (
        SELECT *, id IN (
            SELECT rollout FROM records.calls WHERE rollout IS NOT NULL
            UNION SELECT rollout FROM records.holds WHERE rollout IS NOT NULL
        ) AS charged
        FROM (
            SELECT id, campaign, harness, backbone, seconds, live,
                   usage.calls - coalesce(reused.calls, 0) AS calls,
                   usage.input_tokens - coalesce(reused.input_tokens, 0) AS input_tokens,
                   usage.output_tokens - coalesce(reused.output_tokens, 0) AS output_tokens,
                   usage.dollars - coalesce(reused.dollars, 0) AS dollars
            FROM records.rollouts
            UNION ALL BY NAME
            SELECT id, campaign, harness FROM rollouts WHERE harness = 'imported'
        )
    ) r
    UNION ALL
    SELECT c.campaign, h.harness, c.role, c.model, c.attempt, 0, if(c.rollout IS NULL, c.seconds, 0),
           c.answered::INTEGER, c.input_tokens, c.output_tokens, c.cached_tokens, c.dollars, c.confirmed
    FROM records.charges c
    LEFT JOIN (
        SELECT id AS rollout, harness FROM records.rollouts UNION SELECT rollout, harness FROM records.faults
    ) h USING (rollout)
), makers AS (
    SELECT campaign, harness, max(attempt) AS attempt
    FROM standing.patches JOIN standing.plans USING (attempt) WHERE harness != base GROUP BY ALL
)
SELECT campaign, harness, role, model, sum(rollouts)::BIGINT AS rollouts, sum(seconds) AS seconds,
       sum(calls)::BIGINT AS calls, sum(input_tokens)::BIGINT AS input_tokens,
       sum(output_tokens)::BIGINT AS output_tokens,
       CASE WHEN count(dollars) = count(*) THEN sum(dollars) END AS dollars,
       coalesce(items.attempt, makers.attempt) AS attempt, sum(cached_tokens)::BIGINT AS cached_tokens,
       sum(if(confirmed, 0, dollars)) AS unconfirmed_dollars
FROM items LEFT JOIN makers USING (campaign, harness)
GROUP BY campaign, harness, role, model, coalesce(items.attempt, makers.attempt);
