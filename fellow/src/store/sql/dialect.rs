//! The SQL that differs from one database to the other.

/// Every statement must be safe to repeat. Times and durations are given in microseconds.
///
/// A *lease's values* are `$1` to `$4`: its conversation's key, its epoch, its holder and its length. A
/// *label's values* are those of [`Columns::bind_to`](super::labels::Columns::bind_to).
pub(in crate::store) struct Dialect {
    /// Takes an id, a holder and a lease's length. Unless another holds the lease, it gives the key, the
    /// epoch, and whether there is an inbox.
    pub(in crate::store) acquire: &'static str,
    /// Takes a lease's values, and gives the conversation's length if the lease still holds.
    pub(in crate::store) renew: &'static str,
    /// Takes a lease's values, the position, the records, their number, and whether a cancellation
    /// refuses them. It gives a row if it has appended, and extends the lease.
    ///
    /// A lease that has expired may still append while nobody has taken over, which saves a result.
    pub(in crate::store) append_without_label: &'static str,
    /// The same, and the label still holds. Most appends are of this kind, which touches no index of
    /// conversations.
    pub(in crate::store) append_with_same_label: &'static str,
    /// The same, followed by a label's values.
    pub(in crate::store) append_with_new_label: &'static str,
    /// Takes a key, the number of records that a label was made for, and that label's values.
    pub(in crate::store) relabel: &'static str,
    /// Takes an id, and deletes its conversation unless that is leased. It gives whether it is.
    pub(in crate::store) delete: &'static str,
    /// Takes lists of ids, of first positions and of known lengths. For each conversation of another
    /// length it gives its number from 1 with each position and record, or once with nulls.
    pub(in crate::store) changes: &'static str,
    /// Takes a conversation's id and an item's three parts.
    pub(in crate::store) post: &'static str,
    /// Takes an id, and gives each item's three parts in order.
    pub(in crate::store) inbox: &'static str,
    /// Takes a key and a list of items' ids.
    pub(in crate::store) remove_from_inbox: &'static str,

    /// For `FROM`: the conversations whose ids are in the list `$1`, each looked up by its id.
    pub(in crate::store) listed: &'static str,
    /// Whether a conversation is leased.
    pub(in crate::store) is_leased: &'static str,
    /// `changed_at` as a number, in a form that no index serves.
    pub(in crate::store) changed_micros: &'static str,
    /// The time in `$2`, to be compared with `changed_at`.
    pub(in crate::store) cursor_time: &'static str,
    /// Whether the metadata has the pair at this index of the list `$4`, in a form that an index serves.
    pub(in crate::store) has_pair: fn(usize) -> String,
    /// Whether the metadata has all pairs in the list `$3`, in a form that leaves the index to others.
    pub(in crate::store) has_all_pairs: &'static str,
    /// Stands for the metadata's value under the key `$4`.
    pub(in crate::store) turn: &'static str,
}
