CREATE TABLE message_words (rowid BIGINT PRIMARY KEY, words TSVECTOR NOT NULL);
CREATE INDEX message_words_by_term ON message_words USING gin (words);
