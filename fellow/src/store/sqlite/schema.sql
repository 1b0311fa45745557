-- Version 1 of Fellow's tables. Processes that start together may each run this.
-- Times are microseconds since 1970.
BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS fellow_migrations (version INTEGER PRIMARY KEY);
INSERT INTO fellow_migrations (version) VALUES (1) ON CONFLICT DO NOTHING;

-- A key is never used again, so a lease on a deleted conversation fits no later one.
CREATE TABLE IF NOT EXISTS fellow_conversations (
    key              INTEGER PRIMARY KEY AUTOINCREMENT,
    id               TEXT NOT NULL UNIQUE,
    length           INTEGER NOT NULL DEFAULT 0,
    updated_at       INTEGER,
    epoch            INTEGER NOT NULL DEFAULT 1,
    holder           INTEGER,
    expires_at       INTEGER,
    has_inbox        INTEGER NOT NULL DEFAULT false,
    -- SQLite rewrites an index whenever one of its columns is set, so most appends set none of these.
    needs_label      INTEGER NOT NULL DEFAULT false,
    waiting          INTEGER NOT NULL DEFAULT false,
    unfinished       INTEGER NOT NULL DEFAULT false,
    halted           INTEGER NOT NULL DEFAULT false,
    has_doubts       INTEGER NOT NULL DEFAULT false,
    due_at           INTEGER,
    due_from         INTEGER AS (CASE WHEN has_inbox OR needs_label THEN 0 ELSE due_at END) STORED,
    changed_at       INTEGER,
    metadata_keys    TEXT NOT NULL DEFAULT '[]',
    metadata_pairs   TEXT NOT NULL DEFAULT '[]',
    label            TEXT
);

CREATE INDEX IF NOT EXISTS fellow_conversations_newest ON fellow_conversations (changed_at, id);
CREATE INDEX IF NOT EXISTS fellow_conversations_waiting ON fellow_conversations (changed_at, id)
    WHERE waiting;
CREATE INDEX IF NOT EXISTS fellow_conversations_unfinished ON fellow_conversations (changed_at, id)
    WHERE unfinished;
CREATE INDEX IF NOT EXISTS fellow_conversations_halted ON fellow_conversations (changed_at, id)
    WHERE halted;
CREATE INDEX IF NOT EXISTS fellow_conversations_unlabelled ON fellow_conversations (key)
    WHERE needs_label;
CREATE INDEX IF NOT EXISTS fellow_conversations_due ON fellow_conversations (due_from)
    WHERE due_from IS NOT NULL;

CREATE TABLE IF NOT EXISTS fellow_records (
    conversation INTEGER NOT NULL,
    position     INTEGER NOT NULL,
    record       TEXT NOT NULL,
    PRIMARY KEY (conversation, position)
);

-- A new row's number is higher than all that are there.
CREATE TABLE IF NOT EXISTS fellow_inbox (
    number          INTEGER PRIMARY KEY,
    conversation    INTEGER NOT NULL,
    item            TEXT NOT NULL,
    is_cancellation INTEGER NOT NULL,
    text            TEXT NOT NULL,
    UNIQUE (conversation, item)
);

-- The index of `metadata_pairs`.
CREATE TABLE IF NOT EXISTS fellow_metadata (
    pair         TEXT NOT NULL,
    conversation INTEGER NOT NULL,
    PRIMARY KEY (pair, conversation)
) WITHOUT ROWID;

CREATE TRIGGER IF NOT EXISTS fellow_metadata_changed AFTER UPDATE OF metadata_pairs ON fellow_conversations
WHEN old.metadata_pairs <> new.metadata_pairs
BEGIN
    DELETE FROM fellow_metadata
    WHERE conversation = old.key AND pair IN (SELECT value FROM json_each(old.metadata_pairs));
    INSERT INTO fellow_metadata (pair, conversation) SELECT value, new.key FROM json_each(new.metadata_pairs);
END;

-- Unlike a foreign key, a trigger acts in every program that deletes a conversation.
CREATE TRIGGER IF NOT EXISTS fellow_conversation_deleted AFTER DELETE ON fellow_conversations
BEGIN
    DELETE FROM fellow_records WHERE conversation = old.key;
    DELETE FROM fellow_inbox WHERE conversation = old.key;
    DELETE FROM fellow_metadata
    WHERE conversation = old.key AND pair IN (SELECT value FROM json_each(old.metadata_pairs));
END;

COMMIT
