-- A card is a task. These keep each page of the board a short walk, however many tasks there are.
CREATE INDEX open_cards ON tasks (status, priority DESC, seq)
    WHERE kind = 'card' AND settled_at IS NULL;
CREATE INDEX open_cards_of_assignee ON tasks (assignee, status, priority DESC, seq)
    WHERE kind = 'card' AND settled_at IS NULL;
CREATE INDEX open_cards_in_project ON tasks (project_id, status, priority DESC, seq)
    WHERE kind = 'card' AND settled_at IS NULL;
CREATE INDEX settled_cards ON tasks (status, settled_at DESC, seq)
    WHERE kind = 'card' AND settled_at IS NOT NULL;
CREATE INDEX settled_cards_of_assignee ON tasks (assignee, status, settled_at DESC, seq)
    WHERE kind = 'card' AND settled_at IS NOT NULL;
CREATE INDEX settled_cards_in_project ON tasks (project_id, status, settled_at DESC, seq)
    WHERE kind = 'card' AND settled_at IS NOT NULL;

CREATE TABLE card_history (
    seq $serial,
    id TEXT NOT NULL UNIQUE,
    task_id TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    author TEXT NOT NULL,
    kind TEXT NOT NULL,
    tainted BIGINT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX history_of_card ON card_history (task_id, seq);
