-- The latest message of each thread that the owner has had on screen.
CREATE TABLE read_marks (thread_id TEXT PRIMARY KEY, seq BIGINT NOT NULL) $clustered;
