CREATE TABLE tasks (
    seq $serial,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    requester TEXT NOT NULL,
    assignee TEXT NOT NULL,
    agent TEXT NOT NULL,
    parent_id TEXT,
    root_id TEXT NOT NULL,
    depth BIGINT NOT NULL,
    session_id TEXT,
    thread_id TEXT,
    project_id TEXT,
    replies BIGINT NOT NULL,
    background BIGINT NOT NULL,
    awaited BIGINT NOT NULL,
    pool TEXT,
    pool_size BIGINT NOT NULL,
    priority BIGINT NOT NULL,
    tainted BIGINT NOT NULL,
    status TEXT NOT NULL,
    waiting_on TEXT,
    waiting_detail TEXT NOT NULL DEFAULT '',
    wake_at DOUBLE PRECISION,
    epoch BIGINT NOT NULL DEFAULT 0,
    worker TEXT,
    lease_until DOUBLE PRECISION,
    -- How much of the current run's journal is stored, so that writing it twice adds nothing.
    written BIGINT NOT NULL DEFAULT 0,
    crashes BIGINT NOT NULL DEFAULT 0,
    first_entry BIGINT,
    -- What a grant's daily caps count: its `usage`, and the reservations of its running tasks.
    account TEXT,
    reserved_tokens BIGINT NOT NULL DEFAULT 0,
    reserved_usd DOUBLE PRECISION NOT NULL DEFAULT 0,
    -- On a root: what its whole request has used, and how many times `limits` it may use.
    tree_tokens BIGINT NOT NULL DEFAULT 0,
    tree_usd DOUBLE PRECISION NOT NULL DEFAULT 0,
    tree_tasks BIGINT NOT NULL DEFAULT 1,
    allowance BIGINT NOT NULL DEFAULT 1,
    created_at DOUBLE PRECISION NOT NULL,
    settled_at DOUBLE PRECISION,
    spec TEXT NOT NULL,
    outcome TEXT,
    brief TEXT NOT NULL
);
CREATE UNIQUE INDEX one_run_per_session ON tasks (session_id) WHERE status = 'running';
CREATE INDEX running_in_pool ON tasks (pool) WHERE status = 'running' AND pool IS NOT NULL;
CREATE INDEX queued_in_order ON tasks (priority DESC, seq) WHERE status = 'queued';
CREATE INDEX queued_in_session ON tasks (session_id, seq) WHERE status = 'queued';
CREATE INDEX queued_in_pool ON tasks (pool, priority DESC, seq) WHERE status = 'queued';
CREATE INDEX inbox ON tasks (seq) WHERE status = 'waiting' AND session_id IS NULL;
CREATE INDEX waiting_until ON tasks (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX unsettled_in_thread ON tasks (thread_id, seq) WHERE settled_at IS NULL;
CREATE INDEX tasks_by_parent ON tasks (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX tasks_by_root ON tasks (root_id);

CREATE TABLE waits (
    waiter TEXT NOT NULL,
    target TEXT NOT NULL,
    -- A dependency must succeed, and its row stays. Any other wait goes when its target settles.
    dependency BIGINT NOT NULL,
    PRIMARY KEY (waiter, target)
) $clustered;
CREATE INDEX waits_by_target ON waits (target);

CREATE TABLE runs (
    task_id TEXT NOT NULL,
    epoch BIGINT NOT NULL,
    worker TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    ended_at DOUBLE PRECISION,
    ending TEXT,
    PRIMARY KEY (task_id, epoch)
) $clustered;

CREATE TABLE entries (
    session_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    task_id TEXT,
    type TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
);
CREATE INDEX summaries ON entries (session_id, seq) WHERE type = 'summary';

-- Entries on their way into a session, which only the run that holds it may append to.
CREATE TABLE mail (
    seq $serial,
    session_id TEXT NOT NULL,
    task_id TEXT,
    steering BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX mail_by_session ON mail (session_id);

CREATE TABLE usage (
    seq $serial,
    at DOUBLE PRECISION NOT NULL,
    task_id TEXT NOT NULL,
    root_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    account TEXT,
    model TEXT NOT NULL,
    input BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    usd DOUBLE PRECISION
);
CREATE INDEX usage_by_root ON usage (root_id);
CREATE INDEX usage_by_time ON usage (at);

CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    connector TEXT,
    project_id TEXT,
    agent TEXT,
    generation BIGINT NOT NULL DEFAULT 0,
    created_at DOUBLE PRECISION NOT NULL
) $clustered;

CREATE TABLE messages (
    seq $serial,
    id TEXT NOT NULL UNIQUE,
    thread_id TEXT NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    task_id TEXT,
    files TEXT NOT NULL,
    tainted BIGINT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX messages_by_thread ON messages (thread_id, seq);

CREATE TABLE deliveries (
    seq $serial,
    message_id TEXT NOT NULL UNIQUE,
    connector TEXT NOT NULL,
    address TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'pending',
    created_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX pending_deliveries ON deliveries (connector, seq) WHERE status = 'pending';

CREATE TABLE events (
    id $serial,
    at DOUBLE PRECISION NOT NULL,
    type TEXT NOT NULL,
    task_id TEXT,
    root_id TEXT,
    thread_id TEXT,
    data TEXT NOT NULL
);
CREATE INDEX events_by_thread ON events (thread_id, id) WHERE thread_id IS NOT NULL;

CREATE TABLE files (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    data $blob NOT NULL
);

-- What a person allowed: for one request, or with an empty `root_id` for always.
CREATE TABLE rules (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    root_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX rules_by_root ON rules (root_id);
