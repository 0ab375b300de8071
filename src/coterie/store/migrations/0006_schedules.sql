CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    maker TEXT NOT NULL,
    thread_id TEXT NOT NULL,
    project_id TEXT,
    tainted BIGINT NOT NULL,
    paused BIGINT NOT NULL DEFAULT 0,
    -- The first slot that has been neither run nor skipped. NULL once there is none.
    next_at BIGINT,
    skipped BIGINT NOT NULL DEFAULT 0,
    last_task_id TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    timetable TEXT NOT NULL,
    spec TEXT NOT NULL,
    brief TEXT NOT NULL
);
CREATE INDEX due_schedules ON schedules (next_at) WHERE paused = 0 AND next_at IS NOT NULL;
CREATE INDEX schedules_by_maker ON schedules (maker, next_at);
