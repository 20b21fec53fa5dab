CREATE OR REPLACE VIEW modes WITH (DEFER_BINDING) AS
SELECT m.id, m.campaign, m.round, r.harness, c.backbone, m.category, m.label, m.mechanism,
       m.membership_test, m.behavioural_target, len(m.tasks) AS tasks, len(m.findings) AS findings,
       m.tasks AS task_ids,
       (SELECT count(*) FROM standing.findings f
        WHERE f.explains = 'cause' AND list_contains(m.findings, f.id)) AS causes,
       m.muted, m.merged
FROM standing.modes m
LEFT JOIN records.campaigns c ON c.id = m.campaign
LEFT JOIN standing.rounds r ON r.campaign = m.campaign AND r.number = m.round
WHERE m.campaign NOT IN (SELECT id FROM records.imports QUALIFY id < max(id) OVER ());
