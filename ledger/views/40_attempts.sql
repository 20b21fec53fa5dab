CREATE OR REPLACE VIEW attempts AS
SELECT p.attempt, p.campaign, p.round, p.title, p.remedy, p.modes, p.mechanism, p.change, p.base,
       x.harness, d.decision, d.reason, d.charged, d.rollouts, d.search_change, d.validation_change,
       d.estimate, d.low, d.high, x.diff, p.recorded_at AS planned_at, x.recorded_at AS frozen_at,
       d.recorded_at AS decided_at, d.stage, d.steps_change, d.cost_change,
       p.campaign IN (FROM records.judged_campaigns) AS judged, p.risks
FROM standing.plans p
LEFT JOIN (
    SELECT * FROM standing.patches QUALIFY revision = max(revision) OVER (PARTITION BY attempt)
) x USING (attempt)
LEFT JOIN standing.decisions d USING (attempt);
