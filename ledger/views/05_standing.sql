-- The records that stand. A breakage sets rollouts aside, and withdraws the records that rested on them.
CREATE SCHEMA IF NOT EXISTS standing;
CREATE OR REPLACE VIEW records.withdrawn AS SELECT unnest(withdrawn) FROM records.breakages;

CREATE OR REPLACE VIEW standing.rollouts AS
FROM records.rollouts
WHERE draw != 'control' AND NOT starts_with(draw, 'branch-') AND id NOT IN (SELECT unnest(rollouts) FROM records.breakages);
CREATE OR REPLACE VIEW standing.stops AS FROM records.stops WHERE recorded_at NOT IN (FROM records.withdrawn);
CREATE OR REPLACE VIEW standing.rounds AS FROM records.rounds WHERE recorded_at NOT IN (FROM records.withdrawn);
CREATE OR REPLACE VIEW standing.plans AS FROM records.plans WHERE recorded_at NOT IN (FROM records.withdrawn);
CREATE OR REPLACE VIEW standing.patches AS FROM records.patches WHERE recorded_at NOT IN (FROM records.withdrawn);
CREATE OR REPLACE VIEW standing.verdicts AS FROM records.verdicts WHERE recorded_at NOT IN (FROM records.withdrawn);
CREATE OR REPLACE VIEW standing.decisions AS FROM records.decisions WHERE recorded_at NOT IN (FROM records.withdrawn);
CREATE OR REPLACE VIEW standing.variants AS FROM records.variants WHERE recorded_at NOT IN (FROM records.withdrawn);
CREATE OR REPLACE VIEW standing.fitness AS FROM records.fitness WHERE recorded_at NOT IN (FROM records.withdrawn);
