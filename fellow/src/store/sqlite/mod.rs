//! A store in SQLite. Its tables are described in `docs/sqlite.md`, and its logic is in
//! [`sql`](super::sql).

mod builder;
mod dialect;
mod driver;
mod store;

pub use builder::SqliteStoreBuilder;
pub use store::SqliteStore;
