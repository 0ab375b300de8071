CREATE TABLE memory_words (rowid BIGINT PRIMARY KEY, words TSVECTOR NOT NULL);
CREATE INDEX memory_words_by_term ON memory_words USING gin (words);
