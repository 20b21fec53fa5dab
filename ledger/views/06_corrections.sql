-- Findings and modes as people's corrections leave them. `place` is the order in which to read the rows.

CREATE OR REPLACE VIEW standing.corrections AS
SELECT *, rowid AS place FROM records.corrections
WHERE kind != 'undo' AND id NOT IN (SELECT subject FROM records.corrections WHERE kind = 'undo');

CREATE OR REPLACE VIEW standing.broken_tasks AS
SELECT subject AS task_id, first(author ORDER BY place) AS author
FROM standing.corrections WHERE kind = 'broken' GROUP BY subject;

-- Each merged mode, with the mode that it ended up in. Following merges in order cannot go in a circle.
CREATE OR REPLACE VIEW standing.merges WITH (DEFER_BINDING) AS
WITH merges AS (
    SELECT list([subject, to_mode] ORDER BY place) AS pairs FROM standing.corrections WHERE kind = 'merge'
)
SELECT DISTINCT pair[1] AS id,
       list_reduce(pairs, lambda so_far, next: if(so_far[2] = next[1], next, so_far), [pair[1], pair[1]])[2] AS whole
FROM (SELECT pairs, unnest(pairs) AS pair FROM merges);

-- A correction covers each finding of its task, in any round or campaign, that blames the same step and
-- either has the same words or is about a run that did the same.
CREATE OR REPLACE VIEW standing.covered_findings WITH (DEFER_BINDING) AS
WITH accounts AS (
    SELECT f.id, f.task_id, f.step, f.recorded_at, [f.did, f.machine, f.mechanism] AS words, d.content,
           coalesce(i.path || ':' || i.episode || ':' || i.steps, f.rollout) AS run
    FROM records.findings f
    LEFT JOIN (SELECT rollout, max(content) AS content FROM records.diagnosed_runs GROUP BY rollout) d USING (rollout)
    LEFT JOIN records.imported_runs i ON i.campaign = f.campaign AND i.id = f.rollout
), named AS (
    -- A finding that was withdrawn and made again has the same id. The one that the author saw is meant.
    SELECT c.id AS correction, a.*
    FROM standing.corrections c JOIN accounts a ON a.id = c.subject
    WHERE c.kind IN ('reject', 'amend')
    QUALIFY row_number() OVER (PARTITION BY c.id ORDER BY a.recorded_at > c.recorded_at, a.recorded_at DESC) = 1
)
SELECT a.id AS finding, n.correction
FROM named n JOIN accounts a USING (task_id, step)
WHERE (a.words = n.words OR a.run = n.run OR a.content = n.content)
  AND a.recorded_at NOT IN (FROM records.withdrawn);

CREATE OR REPLACE VIEW standing.findings WITH (DEFER_BINDING) AS
WITH changes AS (
    SELECT finding AS id, arg_max(did, place) AS did, arg_max(machine, place) AS machine,
           arg_max(mechanism, place) AS mechanism, arg_max(counterfactual, place) AS counterfactual,
           arg_max(explains, place) AS explains, arg_max(to_mode, place) AS to_mode,
           arg_max(author, place) FILTER (kind = 'amend') AS amended_by,
           arg_max(author, place) FILTER (kind = 'reject') AS rejected_by,
           [if(count(did) > 0, 'did', ''), if(count(machine) > 0, 'machine', ''),
            if(count(mechanism) + count(explains) > 0, 'mechanism', '')] AS rewritten
    FROM standing.covered_findings JOIN standing.corrections c ON c.id = correction
    GROUP BY finding
)
SELECT f.* REPLACE (
           coalesce(c.did, f.did) AS did, coalesce(c.machine, f.machine) AS machine,
           coalesce(c.mechanism, f.mechanism) AS mechanism,
           coalesce(c.counterfactual, f.counterfactual) AS counterfactual,
           coalesce(c.explains, f.explains) AS explains,
           -- No program has checked a person's words.
           [name FOR name IN f.verified IF NOT coalesce(list_contains(c.rewritten, name), false)] AS verified,
           f.unverified || [name FOR name IN f.verified IF list_contains(c.rewritten, name)] AS unverified,
           coalesce(f.dropped, 'Rejected by ' || c.rejected_by || '.',
                    'Its task was marked as broken by ' || b.author || '.') AS dropped
       ),
       f.rowid AS place, c.amended_by, c.rejected_by, c.to_mode
FROM records.findings f
LEFT JOIN changes c ON c.id = f.id
LEFT JOIN standing.broken_tasks b ON b.task_id = f.task_id
WHERE f.recorded_at NOT IN (FROM records.withdrawn);

CREATE OR REPLACE VIEW standing.modes WITH (DEFER_BINDING) AS
WITH parts AS (
    SELECT m.*, m.rowid AS place, coalesce(g.whole, m.id) AS whole
    FROM records.modes m LEFT JOIN standing.merges g USING (id)
    WHERE recorded_at NOT IN (FROM records.withdrawn)
), wholes AS (
    -- The mode that the others were merged into comes first, and describes them all.
    SELECT campaign, round, whole AS id, min(place) AS place,
           list({id: parts.id, category: category, label: label, mechanism: mechanism, test: membership_test,
                 target: behavioural_target, signal: signal, findings: findings, tasks: tasks,
                 recorded_at: recorded_at} ORDER BY parts.id != whole, place) AS parts
    FROM parts GROUP BY campaign, round, whole
), members AS (
    -- All the modes of a diagnosis are in its first round.
    SELECT f.id, f.task_id, f.dropped, f.campaign, if(f.harness = 'imported', 1, f.round) AS round,
           coalesce(g.whole, f.to_mode) AS moved_to
    FROM standing.findings f LEFT JOIN standing.merges g ON g.id = f.to_mode
), moved AS (
    SELECT m.id AS finding, w.campaign, w.round, w.id
    FROM members m JOIN wholes w ON w.campaign = m.campaign AND w.round = m.round AND w.id = m.moved_to
), placed AS (
    SELECT campaign, round, id, unnest(names) AS finding, generate_subscripts(names, 1) AS number, false AS is_moved
    FROM (SELECT campaign, round, id, flatten([part.findings FOR part IN parts]) AS names FROM wholes)
    UNION ALL
    SELECT campaign, round, id, finding, NULL, true FROM moved
), kept AS (
    SELECT p.campaign, p.round, p.id, list(p.finding ORDER BY p.number NULLS LAST, p.finding) AS findings,
           list_sort(list_distinct(list(m.task_id))) AS tasks
    FROM placed p LEFT JOIN members m ON m.id = p.finding
    WHERE m.dropped IS NULL AND (p.is_moved OR p.finding NOT IN (SELECT finding FROM moved))
    GROUP BY p.campaign, p.round, p.id
), labels AS (
    SELECT id, arg_max(label, rowid) AS label FROM records.modes GROUP BY id
), names AS (
    SELECT subject AS id, arg_max(label, place) AS label FROM standing.corrections WHERE kind = 'rename' GROUP BY subject
), corrected AS (
    SELECT w.id, w.campaign, w.round, parts[1].category AS category,
           coalesce(n.label, if(parts[1].id = w.id, parts[1].label, l.label)) AS label,
           list_reduce([part.mechanism FOR part IN parts], lambda a, b: if(contains(a, b), a, a || ' Or: ' || b)) AS mechanism,
           list_reduce([part.test FOR part IN parts], lambda a, b: if(contains(a, b), a, a || ' Or: ' || b)) AS membership_test,
           parts[1].target AS behavioural_target, parts[1].signal AS signal,
           coalesce(k.findings, []) AS findings,
           -- A mode of label-free search has tasks and no findings.
           if(coalesce(k.findings, []) = flatten([part.findings FOR part IN parts]),
              [task FOR task IN list_sort(list_distinct(flatten([part.tasks FOR part IN parts])))
               IF NOT list_contains(broken, task)],
              coalesce(k.tasks, [])) AS tasks,
           parts[1].recorded_at AS recorded_at, w.place,
           min(w.place) OVER (PARTITION BY w.campaign, w.round) AS round_place,
           w.id IN (SELECT subject FROM standing.corrections WHERE kind = 'mute') AS muted,
           [part.id FOR part IN parts IF part.id != w.id] AS merged
    FROM wholes w
    LEFT JOIN kept k USING (campaign, round, id)
    LEFT JOIN labels l ON l.id = w.id
    LEFT JOIN names n ON n.id = w.id
    CROSS JOIN (SELECT coalesce(list(task_id), []) AS broken FROM standing.broken_tasks)
)
SELECT * EXCLUDE (place, round_place) REPLACE (
           -- The first release, or a person, may have given two modes one label.
           if(count(*) OVER (PARTITION BY campaign, round, lower(label)) > 1, label || ' (' || id || ')', label) AS label
       ),
       row_number() OVER (ORDER BY round_place, len(tasks) DESC, place) AS place
FROM corrected;

CREATE OR REPLACE VIEW corrections WITH (DEFER_BINDING) AS
SELECT c.* EXCLUDE (recorded_at), c.kind != 'undo' AND c.id NOT IN (SELECT id FROM standing.corrections) AS undone,
       c.recorded_at
FROM records.corrections c;
