-- Filled in order of `messages.seq` when someone searches, never as a message is stored.
CREATE VIRTUAL TABLE message_words USING fts5(
    words, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);
