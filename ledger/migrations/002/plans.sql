-- What the Engineer says that a patch could break.

ALTER TABLE records.plans ADD COLUMN risks VARCHAR[] DEFAULT [];
