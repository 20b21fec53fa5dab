CREATE OR REPLACE VIEW findings WITH (DEFER_BINDING) AS
SELECT f.id, f.campaign, f.round, f.harness, f.domain, f.task_id, f.rollout, f.step, f.category,
       m.id AS mode, f.signal, f.did, f.machine, f.mechanism, f.counterfactual, f.reference, f.quotes,
       f.explains, f.correction, f.verified, f.unverified, f.amended_by
FROM standing.findings f
LEFT JOIN (SELECT id, unnest(findings) AS finding FROM standing.modes) m ON m.finding = f.id
WHERE f.dropped IS NULL
  -- A later reading of result folders replaces an earlier one.
  AND f.campaign NOT IN (SELECT id FROM records.imports QUALIFY id < max(id) OVER ());
