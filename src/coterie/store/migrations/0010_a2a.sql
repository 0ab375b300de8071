-- A request that came over A2A, as its caller sees it. `version` counts the changes.
CREATE TABLE a2a_tasks (
    id TEXT PRIMARY KEY,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL,
    context TEXT NOT NULL,
    state TEXT NOT NULL,
    note TEXT NOT NULL,
    question TEXT,
    version BIGINT NOT NULL,
    updated_ms BIGINT NOT NULL
);
CREATE INDEX a2a_tasks_by_caller ON a2a_tasks (caller, updated_ms, id);
CREATE INDEX a2a_tasks_by_context ON a2a_tasks (caller, context);

-- Its history. `id` is that of the thread's message, and `name` is the id that its sender chose.
CREATE TABLE a2a_messages (
    id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL
);
CREATE INDEX a2a_messages_by_task ON a2a_messages (task_id);

-- The last two tables hold errands: while `due_at` is set, a request is owed to another server.
-- `owed` counts the reasons, so that one that comes during an attempt is not taken as served.
CREATE TABLE a2a_webhooks (
    id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    settings TEXT NOT NULL,
    due_at DOUBLE PRECISION,
    owed BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX a2a_webhooks_by_task ON a2a_webhooks (task_id);
CREATE INDEX a2a_webhooks_due ON a2a_webhooks (due_at) WHERE due_at IS NOT NULL;

-- Work that a peer has accepted, to be cancelled there if our task ends first.
CREATE TABLE a2a_remote_tasks (
    id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    peer TEXT NOT NULL,
    remote_id TEXT NOT NULL,
    due_at DOUBLE PRECISION,
    owed BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX a2a_remote_tasks_by_task ON a2a_remote_tasks (task_id);
CREATE INDEX a2a_remote_tasks_due ON a2a_remote_tasks (due_at) WHERE due_at IS NOT NULL;
