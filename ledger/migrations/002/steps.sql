-- The runs behind a round's search score, which format 1 did not record, and the tables behind ledger/steps.py.

ALTER TABLE records.rounds ADD COLUMN rollouts VARCHAR[];

CREATE TABLE records.step_texts (
    id BIGINT, action VARCHAR, kind VARCHAR, words VARCHAR, url VARCHAR, error VARCHAR, feedback VARCHAR,
    recorded_at TIMESTAMP
);
CREATE TABLE records.run_steps (
    campaign INTEGER, rollout VARCHAR, instruction VARCHAR, folder VARCHAR,
    steps STRUCT(text BIGINT, frame VARCHAR, frame_after VARCHAR)[], recorded_at TIMESTAMP
);
