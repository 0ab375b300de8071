-- One row for each entry of `channels` that has ever run. Only `holder` runs it.
CREATE TABLE connectors (
    name TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    lease_until DOUBLE PRECISION NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL,
    changed_at DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL DEFAULT ''
);

-- `name` is the conversation's id, or another name for it.
CREATE TABLE chat_conversations (
    connector TEXT NOT NULL,
    name TEXT NOT NULL,
    conversation TEXT NOT NULL,
    team TEXT,
    PRIMARY KEY (connector, name)
) $clustered;
CREATE INDEX chat_conversation_names ON chat_conversations (connector, conversation);

-- A row with a code is a request. One without is a person who was let in.
CREATE TABLE pairings (
    connector TEXT NOT NULL,
    sender TEXT NOT NULL,
    name TEXT NOT NULL,
    code TEXT UNIQUE,
    thread_id TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (connector, sender)
);

-- What an agent posted in its home chat since its last turn there.
CREATE TABLE home_posts (
    seq $serial,
    agent TEXT NOT NULL,
    message_id TEXT NOT NULL
);
CREATE INDEX home_posts_by_agent ON home_posts (agent, seq);

-- A message goes out as one or more parts: pieces of its text, then its files.
ALTER TABLE deliveries ADD COLUMN parts_done BIGINT NOT NULL DEFAULT 0;
-- Set while the next part may or may not have reached the platform.
ALTER TABLE deliveries ADD COLUMN sending_since DOUBLE PRECISION;
-- The last part that was sent again, or left, without knowing whether it had arrived.
ALTER TABLE deliveries ADD COLUMN doubted_part BIGINT;
-- Why the next part is held up, and why the platform refused a part for good.
ALTER TABLE deliveries ADD COLUMN problem TEXT NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD COLUMN refusal TEXT NOT NULL DEFAULT '';
CREATE INDEX pending_deliveries_by_address ON deliveries (address, seq) WHERE status = 'pending';
CREATE INDEX troubled_deliveries ON deliveries (connector, seq)
    WHERE status IN ('unconfirmed', 'failed');
