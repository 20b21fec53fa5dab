-- The tables behind ledger/branches.py and ledger/diagnosed.py.

CREATE TABLE records.interventions (
    campaign INTEGER, round INTEGER, finding VARCHAR, task_id VARCHAR, harness VARCHAR, subject VARCHAR,
    verdict VARCHAR, corrected_runs INTEGER, corrected_passes INTEGER, control_runs INTEGER,
    control_passes INTEGER, reason VARCHAR, reused BOOLEAN, recorded_at TIMESTAMP
);
CREATE TABLE records.milestone_searches (
    campaign INTEGER, round INTEGER, task_id VARCHAR, harness VARCHAR, stages INTEGER, reached INTEGER,
    attempts INTEGER, new_steps INTEGER, restored_steps INTEGER, solved_by VARCHAR, "procedure" VARCHAR,
    validated BOOLEAN, recorded_at TIMESTAMP
);
CREATE TABLE records.diagnosed_runs (
    campaign INTEGER, round INTEGER, task_id VARCHAR, rollout VARCHAR, content VARCHAR, analyst VARCHAR,
    carried_from VARCHAR, recorded_at TIMESTAMP
);
ALTER TABLE records.rounds ADD COLUMN diagnosed BOOLEAN DEFAULT true;
