-- The table behind `Incumbent`, in ledger/trials.py.

CREATE TABLE records.incumbents (campaign INTEGER, harness VARCHAR, recorded_at TIMESTAMP);

-- Format 1 did not record the fittest member of a population.
INSERT INTO records.incumbents
SELECT campaign, first(harness ORDER BY validation DESC, number), max(measured_at)
FROM (
    SELECT v.campaign, v.number, v.harness, avg(f.validation) AS validation, max(f.recorded_at) AS measured_at
    FROM records.variants v JOIN records.fitness f ON f.campaign = v.campaign AND f.variant = v.number
    GROUP BY ALL
)
GROUP BY campaign;
