CREATE INDEX queued_by_pin ON tasks (pin) WHERE status = 'queued' AND pin IS NOT NULL;
-- The indexes of live tasks fill with dead rows as fast as work is done, however old the table.
ALTER TABLE tasks SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
