//! A store in PostgreSQL. Its tables are described in `docs/postgres.md`.
//!
//! Every write is one statement that commits by itself. So no transaction waits for a process, and
//! one that is frozen or cut off holds no lock.

mod builder;
mod connect;
mod database;
mod find;
mod labels;
mod lease;
mod poller;
mod random;
mod records;
mod schema;
mod statement;
mod store;

pub use builder::PostgresStoreBuilder;
pub use store::PostgresStore;
