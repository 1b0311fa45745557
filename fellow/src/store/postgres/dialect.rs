//! The SQL that only PostgreSQL understands.
//!
//! Each write is one statement, so a process that is frozen or cut off holds no lock. Texts are stored
//! as `bytea`.

use crate::store::sql::Dialect;

/// The part of an `UPDATE` that sets a label, from the values with these numbers. A label that has
/// no time gets the one that the last argument names. The index holds a hash of each pair, so metadata
/// may be of any length.
#[rustfmt::skip]
macro_rules! set_label {
    ($json:literal, $waiting:literal, $unfinished:literal, $halted:literal, $doubts:literal, $due_at:literal,
     $keys:literal, $pairs:literal, $time:literal, $otherwise:literal) => {
        concat!(
            "label = $", $json,
            ", waiting = $", $waiting,
            ", unfinished = $", $unfinished,
            ", halted = $", $halted,
            ", has_doubts = $", $doubts,
            ", due_at = $", $due_at,
            ", metadata_keys = $", $keys,
            ", metadata_hashes = ARRAY(SELECT sha256(pair) FROM unnest($", $pairs, ") AS pair)",
            ", changed_at = coalesce(timestamptz 'epoch' + $", $time, " * interval '1 microsecond', ",
            $otherwise, ")"
        )
    };
}

/// Makes the commit wait for the disk even where the server is set not to: if a crash could undo "call
/// started", the call could run twice.
macro_rules! durably {
    () => {
        "CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
        END"
    };
}

/// An append, with what else it sets in the conversation's row. The inbox is in that row too, so an
/// append and a post take turns, and the later one sees the earlier.
macro_rules! append {
    ($($also:expr),*) => {
        concat!(
            "WITH held AS (
                UPDATE fellow_conversations SET ",
            $($also, ", ",)*
            "       length = length + $7,
                    updated_at = now(),
                    expires_at = clock_timestamp() + $4 * interval '1 microsecond'
                WHERE key = $1 AND epoch = $2 AND holder = $3 AND length = $5
                    AND NOT ($8 AND true = ANY (inbox_cancellations))
                RETURNING key
            ), added AS (
                INSERT INTO fellow_records (conversation, position, record)
                SELECT key, $5 + number - 1, record
                FROM held, unnest($6) WITH ORDINALITY AS batch (record, number)
            )
            SELECT ", durably!(), " FROM held"
        )
    };
}

/// The part of an `UPDATE` that takes the items with the ids in `$2` out of one of the inbox's arrays.
macro_rules! without_items {
    ($column:literal) => {
        concat!(
            $column,
            " = ARRAY(SELECT part FROM unnest(inbox_ids, ",
            $column,
            ") AS items (item, part) WHERE item <> ALL ($2))"
        )
    };
}

pub(super) const POSTGRES: Dialect = Dialect {
    acquire: "
        INSERT INTO fellow_conversations AS old (id, holder, expires_at)
        VALUES ($1, $2, clock_timestamp() + $3 * interval '1 microsecond')
        ON CONFLICT (id) DO UPDATE SET
            epoch = CASE WHEN old.holder = $2 THEN old.epoch ELSE old.epoch + 1 END,
            holder = $2,
            expires_at = clock_timestamp() + $3 * interval '1 microsecond'
        WHERE old.holder IS NULL OR old.holder = $2 OR old.expires_at <= clock_timestamp()
        RETURNING key, epoch, has_inbox",
    renew: "
        UPDATE fellow_conversations SET expires_at = clock_timestamp() + $4 * interval '1 microsecond'
        WHERE key = $1 AND epoch = $2 AND holder = $3
        RETURNING length",
    append_without_label: append!(),
    append_with_same_label: append!("labelled_records = length + $7"),
    append_with_new_label: append!(
        "labelled_records = length + $7",
        set_label!(9, 10, 11, 12, 13, 14, 15, 16, 17, "now()")
    ),
    relabel: concat!(
        "UPDATE fellow_conversations SET labelled_records = $2, ",
        set_label!(3, 4, 5, 6, 7, 8, 9, 10, 11, "updated_at"),
        " WHERE key = $1 AND needs_label AND labelled_records <= $2"
    ),
    delete: "
        WITH found AS (
            SELECT key, coalesce(expires_at > clock_timestamp(), false) AS leased
            FROM fellow_conversations WHERE id = $1 FOR UPDATE
        ), deleted AS (
            DELETE FROM fellow_conversations WHERE key = (SELECT key FROM found WHERE NOT leased)
        )
        SELECT leased FROM found",
    // `OFFSET 0` keeps each look-up on its index, even in a plan that was made while the tables were
    // small.
    changes: "
        SELECT number, position, record
        FROM unnest($1, $2, $3) WITH ORDINALITY AS watched (watched_id, first, known, number)
        LEFT JOIN LATERAL (
            SELECT key, length FROM fellow_conversations WHERE id = watched_id OFFSET 0
        ) AS found ON true
        LEFT JOIN LATERAL (
            SELECT position, record FROM fellow_records
            WHERE conversation = key AND position >= first OFFSET 0
        ) AS added ON true
        WHERE coalesce(length, 0) <> known",
    post: concat!(
        "INSERT INTO fellow_conversations AS old (id, inbox_ids, inbox_texts, inbox_cancellations)
        VALUES ($1, ARRAY[$2], ARRAY[$3], ARRAY[$4])
        ON CONFLICT (id) DO UPDATE SET
            inbox_ids = array_append(old.inbox_ids, $2),
            inbox_texts = array_append(old.inbox_texts, $3),
            inbox_cancellations = array_append(old.inbox_cancellations, $4)
        WHERE $2 <> ALL (old.inbox_ids)
        RETURNING ",
        durably!()
    ),
    inbox: "
        SELECT item, text, is_cancellation
        FROM fellow_conversations,
            unnest(inbox_ids, inbox_texts, inbox_cancellations)
                WITH ORDINALITY AS items (item, text, is_cancellation, number)
        WHERE id = $1 ORDER BY number",
    remove_from_inbox: concat!(
        "UPDATE fellow_conversations SET ",
        without_items!("inbox_ids"),
        ", ",
        without_items!("inbox_texts"),
        ", ",
        without_items!("inbox_cancellations"),
        " WHERE key = $1"
    ),

    listed: "unnest($1) AS listed (listed_id),
        LATERAL (SELECT * FROM fellow_conversations WHERE id = listed_id OFFSET 0) AS found",
    is_leased: "coalesce(expires_at > now(), false)",
    changed_micros: "(extract(epoch FROM changed_at) * 1000000)::bigint",
    cursor_time: "timestamptz 'epoch' + $2 * interval '1 microsecond'",
    has_pair: |index| format!("metadata_hashes @> ARRAY[sha256(($4)[{}])]", index + 1),
    has_all_pairs: "coalesce(metadata_hashes @> ARRAY(SELECT sha256(pair) FROM unnest($3) AS pair), false)",
    turn: "metadata_hashes[array_position(metadata_keys, $4)]",
};
