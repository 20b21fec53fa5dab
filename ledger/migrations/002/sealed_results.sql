ALTER TABLE records.sealed_results ADD COLUMN seen_tasks INTEGER DEFAULT 0;
