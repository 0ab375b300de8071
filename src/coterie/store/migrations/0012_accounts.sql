-- What a grant's daily caps count: spending, and the reservations of running tasks.
ALTER TABLE usage ADD COLUMN account TEXT;
ALTER TABLE tasks ADD COLUMN account TEXT;
