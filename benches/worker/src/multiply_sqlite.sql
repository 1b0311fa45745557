WITH RECURSIVE rounds (round) AS (SELECT 1 UNION ALL SELECT round + 1 FROM rounds WHERE round < 99)
INSERT INTO fellow_conversations
    (id, length, updated_at, label, waiting, metadata_keys, metadata_pairs, changed_at, due_at)
SELECT id + 1000 * round, length, updated_at, label, waiting, metadata_keys, metadata_pairs, changed_at, due_at
FROM rounds CROSS JOIN fellow_conversations;

INSERT OR IGNORE INTO fellow_metadata (pair, conversation)
SELECT pairs.value, copy.key FROM fellow_conversations AS copy, json_each(metadata_pairs) AS pairs;

INSERT INTO fellow_records (conversation, position, record)
SELECT copy.key, position, record
FROM fellow_conversations AS copy
CROSS JOIN fellow_conversations AS original ON original.id = CAST(copy.id % 1000 AS TEXT)
CROSS JOIN fellow_records ON conversation = original.key
WHERE copy.key <> original.key
