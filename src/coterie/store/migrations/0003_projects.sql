CREATE TABLE projects (
    seq $serial,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    folded_name TEXT NOT NULL UNIQUE,
    path TEXT NOT NULL,
    linked TEXT NOT NULL,
    max_runs BIGINT NOT NULL,
    default_delivery BIGINT NOT NULL,
    archived BIGINT NOT NULL DEFAULT 0,
    created_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE project_channels (
    seq $serial,
    id TEXT NOT NULL UNIQUE,
    project_id TEXT NOT NULL,
    name TEXT NOT NULL,
    folded_name TEXT NOT NULL,
    archived BIGINT NOT NULL DEFAULT 0,
    created_at DOUBLE PRECISION NOT NULL,
    UNIQUE (project_id, folded_name)
);

CREATE TABLE channel_threads (
    thread_id TEXT PRIMARY KEY,
    channel_id TEXT NOT NULL,
    title TEXT NOT NULL,
    author TEXT NOT NULL,
    posts BIGINT NOT NULL DEFAULT 0,
    last_post BIGINT NOT NULL DEFAULT 0,
    -- The message of the latest `/new`. No role is told what came before it.
    fresh_from BIGINT NOT NULL DEFAULT 0
) $clustered;
CREATE INDEX threads_by_activity ON channel_threads (channel_id, last_post);

CREATE TABLE roles (
    session_id TEXT PRIMARY KEY,
    thread_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    role TEXT NOT NULL,
    last_task BIGINT NOT NULL,
    -- The thread's latest message, and the session's length, when its latest turn began.
    heard_until BIGINT NOT NULL DEFAULT 0,
    turn_start BIGINT NOT NULL DEFAULT 0
) $clustered;
CREATE INDEX roles_by_thread ON roles (thread_id, last_task);

-- The tasks that a message started: one for each mention.
CREATE TABLE post_tasks (
    message_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    PRIMARY KEY (message_id, task_id)
) $clustered;

CREATE INDEX unsettled_in_project ON tasks (project_id, seq)
    WHERE settled_at IS NULL AND project_id IS NOT NULL;
CREATE INDEX outcomes_of_task ON messages (task_id, seq) WHERE kind IN ('reply', 'error');
