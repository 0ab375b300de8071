-- Only digests are kept, so a copy of the database lets nobody in.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    agents TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL
);

-- A browser that has logged in. The row outlives a logout, so that its link stays used.
CREATE TABLE logins (
    link TEXT PRIMARY KEY,
    digest TEXT UNIQUE,
    expires_at DOUBLE PRECISION NOT NULL
);
