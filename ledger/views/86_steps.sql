-- The runs whose text may be shown: none of a task that the ledger has ever held out.
CREATE OR REPLACE VIEW records.open_runs WITH (DEFER_BINDING) AS
SELECT campaign, id AS rollout, harness, NULL::VARCHAR AS arm, domain, task_id, score, path
FROM standing.rollouts
WHERE split = 'search' AND task_id NOT IN (SELECT task_id FROM records.rollouts WHERE split != 'search')
UNION ALL
SELECT campaign, id, 'imported', arm, domain, task_id, score, path
FROM records.imported_runs WHERE campaign = (SELECT max(id) FROM records.imports);

CREATE OR REPLACE VIEW records.instructions WITH (DEFER_BINDING) AS
SELECT o.rollout, coalesce(s.instruction, i.instruction) AS instruction
FROM records.open_runs o
LEFT JOIN records.run_steps s USING (campaign, rollout)
LEFT JOIN records.imported_runs i ON i.campaign = o.campaign AND i.id = o.rollout;

CREATE OR REPLACE VIEW steps WITH (DEFER_BINDING) AS
SELECT r.campaign, r.rollout, r.harness, r.arm, r.domain, r.task_id, r.score, s.instruction,
       s.number::INTEGER AS step, t.action, t.kind, t.words, t.url, t.error, t.feedback,
       s.folder || '/' || s.entry.frame AS frame, s.folder || '/' || s.entry.frame_after AS frame_after
FROM (
    SELECT campaign, rollout, instruction, folder, generate_subscripts(steps, 1) AS number, unnest(steps) AS entry
    FROM records.run_steps
) s
JOIN records.open_runs r USING (campaign, rollout)
JOIN records.step_texts t ON t.id = s.entry.text;

-- A campaign may cite a run that an earlier one paid for, so the join leaves the campaign out.
CREATE OR REPLACE VIEW decisive_steps WITH (DEFER_BINDING) AS
SELECT f.id AS finding, f.campaign, coalesce(a.round, f.round) AS round, a.arm, f.mode, f.task_id, i.instruction,
       f.rollout, f.step, s.action, s.kind, s.words, s.url, s.error, s.frame, s.frame_after,
       f.explains, f.mechanism, f.correction
FROM findings f
LEFT JOIN records.instructions i USING (rollout)
LEFT JOIN steps s ON s.rollout = f.rollout AND s.step = f.step
LEFT JOIN records.imported_runs r ON r.campaign = f.campaign AND r.id = f.rollout
LEFT JOIN records.arms a ON a.campaign = r.campaign AND a.arm = r.arm;
