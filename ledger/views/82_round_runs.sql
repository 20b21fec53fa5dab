-- In a diagnosis each arm counts as a round, in the order in which the arms were given.
CREATE OR REPLACE VIEW records.arms WITH (DEFER_BINDING) AS
SELECT campaign, round::INTEGER AS round, arm.name AS arm, arm.baseline AS baseline
FROM (
    SELECT id AS campaign, generate_subscripts(arms, 1) AS round, unnest(arms) AS arm
    FROM records.imports WHERE id = (SELECT max(id) FROM records.imports)
);

-- Where a round does not name its runs, they are the first K of each task that its harness had by then.
CREATE OR REPLACE VIEW records.inferred_round_runs WITH (DEFER_BINDING) AS
SELECT campaign, round, rollout
FROM (
    SELECT n.campaign, n.number AS round, r.id AS rollout, r.task_id, r.draw, r.repeat,
           (c.terms ->> '$."search.repeats"')::INTEGER AS repeats
    FROM standing.rounds n
    JOIN records.campaigns c ON c.id = n.campaign
    JOIN standing.rollouts r ON r.harness = n.harness AND r.epoch = n.epoch AND r.backbone = c.backbone
    WHERE n.rollouts IS NULL AND r.split = 'search' AND r.recorded_at <= n.recorded_at
      AND NOT regexp_matches(r.draw, '^(pairs|probe)-')
    -- An earlier campaign may have run the same harness under other settings, or before a task was edited.
    QUALIFY r.setting = arg_max(r.setting, r.recorded_at) OVER (PARTITION BY n.campaign, n.number)
        AND r.recorded_at = max(r.recorded_at) OVER (PARTITION BY n.campaign, n.number, r.task_id, r.draw, r.repeat)
)
QUALIFY repeats IS NULL
     OR row_number() OVER (PARTITION BY campaign, round, task_id ORDER BY draw != 'search', draw, repeat) <= repeats;

-- A score is the mean of the tasks' means, so a run's weight depends on how many runs its task has.
CREATE OR REPLACE VIEW round_runs WITH (DEFER_BINDING) AS
SELECT *, 100 * (1 - score) / count(*) OVER (PARTITION BY campaign, round, task_id)
          / count(DISTINCT task_id) OVER (PARTITION BY campaign, round) AS points
FROM (
    SELECT x.campaign, x.round, NULL::VARCHAR AS arm, r.harness, x.rollout, r.domain, r.task_id, r.score
    FROM (
        SELECT campaign, number AS round, unnest(rollouts) AS rollout FROM standing.rounds
        UNION ALL FROM records.inferred_round_runs
    ) x
    JOIN records.rollouts r ON r.id = x.rollout
    UNION ALL
    SELECT campaign, round, arm, 'imported', id, domain, task_id, score
    FROM records.imported_runs JOIN records.arms USING (campaign, arm)
    WHERE score IS NOT NULL
);
