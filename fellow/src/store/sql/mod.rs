//! All that the stores in PostgreSQL and in SQLite have in common: leases, labels, inboxes and retries.
//!
//! Each of the two adds a [`Driver`], which reaches its database, and a [`Dialect`], with the SQL that
//! the other would not understand. Every write is sent as one piece and commits by itself, so no
//! transaction waits for the program.

mod database;
mod dialect;
mod due;
mod find;
mod inbox;
mod labels;
mod lease;
mod poller;
mod random;
mod records;
mod row;
mod settings;
mod statement;
mod store;
mod version;

pub(super) use database::{Access, Database, Driver, InUse};
pub(super) use dialect::Dialect;
#[cfg(feature = "postgres")]
pub(super) use random::random_number;
pub(super) use row::Row;
pub(super) use settings::Settings;
pub(super) use statement::{Statement, Value};
pub(super) use store::{SqlStore, implement_store};
pub(super) use version::check_version;
