CREATE OR REPLACE VIEW interventions WITH (DEFER_BINDING) AS
SELECT i.campaign, i.round, i.finding, i.task_id, i.harness, f.rollout, f.step, f.correction, i.verdict,
       i.corrected_runs, i.corrected_passes, i.control_runs, i.control_passes, i.reason, i.reused
FROM records.interventions i JOIN standing.findings f ON f.id = i.finding
WHERE i.recorded_at NOT IN (FROM records.withdrawn);

CREATE OR REPLACE VIEW milestones AS
SELECT m.campaign, m.round, m.task_id, m.harness, m.stages, m.reached, m.attempts, m.new_steps,
       m.restored_steps, m.solved_by, r.path, m."procedure", m.validated
FROM records.milestone_searches m LEFT JOIN records.rollouts r ON r.id = m.solved_by
WHERE m.recorded_at NOT IN (FROM records.withdrawn);
