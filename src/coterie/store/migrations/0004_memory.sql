-- An agent's memories, and its working notes (`notes` = 1). A change makes a new `seq`.
CREATE TABLE memories (
    seq $serial,
    id TEXT NOT NULL UNIQUE,
    agent TEXT NOT NULL,
    notes BIGINT NOT NULL,
    tainted BIGINT NOT NULL,
    -- The vetted row that this one takes the place of, once a person vets it.
    replaces TEXT,
    author TEXT NOT NULL,
    session_id TEXT,
    saved_at DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX memories_by_agent ON memories (agent, notes, seq);
CREATE INDEX memories_by_trust ON memories (agent, tainted, notes, seq);
