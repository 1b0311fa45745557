INSERT INTO fellow_conversations
    (id, length, label, waiting, metadata_keys, metadata_hashes, changed_at, labelled_records, due_at)
SELECT convert_to((convert_from(id, 'UTF8')::integer + 1000 * round)::text, 'UTF8'),
    length, label, waiting, metadata_keys, metadata_hashes, changed_at, labelled_records, due_at
FROM fellow_conversations, generate_series(1, 99) AS round;

INSERT INTO fellow_records (conversation, position, record)
SELECT copy.key, position, record
FROM fellow_conversations AS copy
JOIN fellow_conversations AS original
    ON original.id = convert_to((convert_from(copy.id, 'UTF8')::integer % 1000)::text, 'UTF8')
JOIN fellow_records ON conversation = original.key
WHERE copy.key <> original.key
