-- Terms arrive ready-made (domain/words.py), and `ascii` splits them at spaces only.
CREATE VIRTUAL TABLE memory_words USING fts5(
    words, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);
