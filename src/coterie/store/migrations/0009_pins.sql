-- The label that a worker needs to take the task. Any worker can take one without.
ALTER TABLE tasks ADD COLUMN pin TEXT;
