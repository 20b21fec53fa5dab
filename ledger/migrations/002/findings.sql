-- What a finding claims to explain, the action that it would put in, and what the verifier could check.

ALTER TABLE records.findings ADD COLUMN explains VARCHAR DEFAULT 'unknown';
ALTER TABLE records.findings ADD COLUMN correction VARCHAR;
ALTER TABLE records.findings ADD COLUMN verified VARCHAR[] DEFAULT [];
ALTER TABLE records.findings ADD COLUMN unverified VARCHAR[] DEFAULT ['did', 'machine', 'mechanism'];
UPDATE records.findings SET explains = 'symptom'
WHERE signal IS NOT NULL OR outcome <> 'unknown' OR category = 'infeasibility_missed';
