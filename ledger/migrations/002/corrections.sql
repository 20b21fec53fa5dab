-- The table behind `Correction`, in ledger/records.py.

CREATE TABLE records.corrections (
    id VARCHAR PRIMARY KEY, campaign INTEGER, kind VARCHAR, subject VARCHAR, text VARCHAR, label VARCHAR,
    to_mode VARCHAR, did VARCHAR, machine VARCHAR, mechanism VARCHAR, counterfactual VARCHAR,
    explains VARCHAR, author VARCHAR, source VARCHAR, recorded_at TIMESTAMP
);
