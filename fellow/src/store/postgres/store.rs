//! The store itself.

use std::fmt;

use super::driver::Postgres;
use crate::store::sql::{SqlStore, implement_store};

/// Keeps conversations in PostgreSQL, so that any replica of a service can pick up any of them.
///
/// A run holds a lease, which is renewed in the background and takes no connection. When its
/// process dies or stalls, the lease expires by the database's clock and another run can take over.
/// From then on the first can write nothing, and so starts no call with side effects.
///
/// Clones share one pool of connections. All their watchers share one statement every 50 ms, and all
/// their runs another, which looks at the inboxes.
///
/// ```no_run
/// use fellow::{Agent, Conversation, Error, PostgresStore};
///
/// # async fn serve(agent: Agent) -> Result<(), Error> {
/// let store = PostgresStore::connect("postgres://app:secret@localhost/app").await?;
/// let chat = Conversation::open(store.clone(), "ticket-42").await?;
/// agent.run("Where is my order?").conversation(&chat).await?;
/// # Ok(()) }
/// ```
///
/// # Leases
///
/// A lease is a few columns of the conversation's row, so 1,000 runs can share a pool of 10.
///
/// - Every append extends it, and a background task renews it after a third of `lease_time` without
///   one.
/// - Each new lease has a higher number, its epoch. An append is accepted only with the current
///   epoch and at the expected position.
/// - A run whose lease was taken over, or could not be renewed in time, is cancelled. Its last
///   results are still saved if nobody has taken over.
/// - A dropped run releases its lease in the background. If its process ends first, the lease
///   expires.
///
/// # Finding, watching and inboxes
///
/// Each conversation has an indexed *label* with its status and metadata, which is written by the
/// same statement as its records. A conversation moves to the top of the list when a run begins and
/// when its label changes, so the steps of a run touch no index.
///
/// The watchers' statement also reads the new records. A watcher holds no connection, and while
/// nobody watches, nothing is sent.
///
/// An inbox is a part of its conversation's row. The statement that records a call's start checks
/// that row for a cancellation, so the check takes no further commit.
///
/// To let tenants take turns, the store sorts all that is due. In a large backlog it keeps that
/// order for ten times as long as the sorting took, and for 2 s at most, so a new tenant may wait
/// that long for its place.
///
/// # The tables
///
/// Texts are `bytea`, which keeps any text, NUL included, whatever the database's encoding.
///
/// | Table | Column | Meaning |
/// | --- | --- | --- |
/// | `fellow_migrations` | `version`, `applied_at` | One row for each version; the highest is the current one |
/// | `fellow_conversations` | `key` | A number that is never used again |
/// | | `id` | The conversation's id, as UTF-8 |
/// | | `length`, `updated_at` | The number of records, and the time of the last append |
/// | | `epoch` | The number of leases so far |
/// | | `holder`, `expires_at` | The lease's random token and its end; both null once it is released |
/// | | `label`, `changed_at` | The latest label, as JSON, and the time by which `find` sorts |
/// | | `waiting`, `unfinished`, `halted`, `metadata_hashes` | The label's parts that are indexed; a SHA-256 stands for each key with its value |
/// | | `metadata_keys` | The key for each of those hashes |
/// | | `inbox_ids`, `inbox_texts`, `inbox_cancellations`, `has_inbox` | The parts of the inbox's items, in order, and whether there are any |
/// | | `due_at` | When the label says that it is due, in microseconds since 1970 |
/// | | `due_from` | What workers look up: `due_at`, or 0 if it has an inbox or needs a label |
/// | | `has_doubts` | Whether a call may have had effects that nobody has settled |
/// | | `labelled_records`, `needs_label` | The number of records that the label was made for, and whether there are more |
/// | | `labelled_length` | Written only by replicas of version 2 |
/// | `fellow_records` | `conversation`, `position` | The conversation's `key`, and the place in it from 0 |
/// | | `record` | One line of the journal, as UTF-8 |
#[derive(Clone)]
pub struct PostgresStore {
    pub(super) inner: SqlStore<Postgres>,
}

implement_store!(PostgresStore);

// The pool is left out, since it knows the password.
impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore")
            .field("lease_time", &self.inner.lease_time)
            .finish_non_exhaustive()
    }
}
