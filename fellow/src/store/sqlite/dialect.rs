//! The SQL that only SQLite understands.
//!
//! A write of several statements is sent as one text, which the connection's own thread runs from
//! `BEGIN` to `COMMIT`. Lists are arrays in JSON.

use crate::store::sql::Dialect;

macro_rules! now {
    () => {
        "CAST(unixepoch('subsec') * 1000000 AS INTEGER)"
    };
}

macro_rules! is_leased {
    () => {
        concat!("coalesce(expires_at > ", now!(), ", false)")
    };
}

/// The part of an `UPDATE` that sets a label, from the values with these numbers. A label that has
/// no time gets the one that the last argument names.
#[rustfmt::skip]
macro_rules! set_label {
    ($json:literal, $waiting:literal, $unfinished:literal, $halted:literal, $doubts:literal, $due_at:literal,
     $keys:literal, $pairs:literal, $time:literal, $otherwise:expr) => {
        concat!(
            "needs_label = false,
            (label, waiting, unfinished, halted, has_doubts, due_at, metadata_keys, metadata_pairs) = ($",
            $json, ", $", $waiting, ", $", $unfinished, ", $", $halted, ", $", $doubts, ", $", $due_at,
            ", $", $keys, ", $", $pairs, "),
            changed_at = coalesce($", $time, ", ", $otherwise, ")"
        )
    };
}

/// Whether an append may go into a conversation's row.
macro_rules! may_append {
    () => {
        "held.key = $1 AND epoch = $2 AND holder = $3 AND length = $5 AND NOT (
            $8 AND has_inbox
            AND EXISTS (SELECT 1 FROM fellow_inbox WHERE conversation = $1 AND is_cancellation)
        )"
    };
}

/// An append, with what else it sets in the conversation's row.
macro_rules! append {
    ($($also:expr),*) => {
        concat!(
            "BEGIN IMMEDIATE;
            INSERT INTO fellow_records (conversation, position, record)
            SELECT $1, $5 + batch.key, batch.value
            FROM fellow_conversations AS held CROSS JOIN json_each($6) AS batch
            WHERE ", may_append!(), ";
            UPDATE fellow_conversations AS held SET ",
            $($also, ", ",)*
            "   length = length + $7, updated_at = ", now!(), ", expires_at = ", now!(), " + $4
            WHERE ", may_append!(), "
            RETURNING length;
            COMMIT"
        )
    };
}

#[rustfmt::skip]
pub(super) const SQLITE: Dialect = Dialect {
    acquire: concat!("
        INSERT INTO fellow_conversations (id, holder, expires_at) VALUES ($1, $2, ", now!(), " + $3)
        ON CONFLICT (id) DO UPDATE SET
            epoch = CASE WHEN holder = $2 THEN epoch ELSE epoch + 1 END,
            holder = $2,
            expires_at = excluded.expires_at
        WHERE holder = $2 OR NOT ", is_leased!(), "
        RETURNING key, epoch, has_inbox"
    ),
    renew: concat!("
        UPDATE fellow_conversations SET expires_at = ", now!(), " + $4
        WHERE key = $1 AND epoch = $2 AND holder = $3
        RETURNING length"
    ),
    append_without_label: append!("needs_label = length + $7 > 0"),
    append_with_same_label: append!(),
    append_with_new_label: append!(set_label!(9, 10, 11, 12, 13, 14, 15, 16, 17, now!())),
    relabel: concat!(
        "UPDATE fellow_conversations SET ", set_label!(3, 4, 5, 6, 7, 8, 9, 10, 11, "updated_at"),
        " WHERE key = $1 AND needs_label AND length = $2"
    ),
    delete: concat!("
        BEGIN IMMEDIATE;
        DELETE FROM fellow_conversations WHERE id = $1 AND NOT ", is_leased!(), ";
        SELECT true FROM fellow_conversations WHERE id = $1;
        COMMIT"
    ),
    changes: "
        WITH watched AS (
            SELECT number, max(id) AS watched_id, max(first) AS first, max(known) AS known FROM (
                SELECT key + 1 AS number, value AS id, NULL AS first, NULL AS known FROM json_each($1)
                UNION ALL SELECT key + 1, NULL, value, NULL FROM json_each($2)
                UNION ALL SELECT key + 1, NULL, NULL, value FROM json_each($3)
            ) GROUP BY number
        )
        SELECT number, position, record FROM watched
        LEFT JOIN fellow_conversations ON id = watched_id
        LEFT JOIN fellow_records ON conversation = key AND position >= first
        WHERE coalesce(length, 0) <> known",
    post: "
        BEGIN IMMEDIATE;
        INSERT INTO fellow_conversations (id, has_inbox) VALUES ($1, true)
        ON CONFLICT (id) DO UPDATE SET has_inbox = true;
        INSERT INTO fellow_inbox (conversation, item, text, is_cancellation)
        SELECT key, $2, $3, $4 FROM fellow_conversations WHERE id = $1
        ON CONFLICT DO NOTHING;
        COMMIT",
    inbox: "
        SELECT item, text, is_cancellation FROM fellow_inbox
        WHERE conversation = (SELECT key FROM fellow_conversations WHERE id = $1)
        ORDER BY number",
    remove_from_inbox: "
        BEGIN IMMEDIATE;
        DELETE FROM fellow_inbox WHERE conversation = $1 AND item IN (SELECT value FROM json_each($2));
        UPDATE fellow_conversations
        SET has_inbox = EXISTS (SELECT 1 FROM fellow_inbox WHERE conversation = $1) WHERE key = $1;
        COMMIT",

    listed: "(SELECT value AS listed_id FROM json_each($1))
        CROSS JOIN fellow_conversations ON id = listed_id",
    is_leased: is_leased!(),
    changed_micros: "+changed_at",
    cursor_time: "$2",
    has_pair: |index| format!("key IN (SELECT conversation FROM fellow_metadata WHERE pair = $4 ->> {index})"),
    has_all_pairs: "NOT EXISTS (
        SELECT 1 FROM json_each($3) AS wanted WHERE NOT EXISTS (
            SELECT 1 FROM fellow_metadata WHERE pair = wanted.value AND conversation = fellow_conversations.key
        )
    )",
    turn: "(SELECT metadata_pairs ->> named.key FROM json_each(metadata_keys) AS named WHERE named.value = $4)",
};
