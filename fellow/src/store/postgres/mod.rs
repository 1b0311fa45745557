//! A store in PostgreSQL. Its tables are described at [`PostgresStore`], and its logic is in
//! [`sql`](super::sql).
//!
//! It finds what other processes have done by looking. `LISTEN` would need a session of its own, which a
//! pooler does not give, and `NOTIFY` makes all commits of a server take turns.

mod builder;
mod connect;
mod dialect;
mod driver;
mod protocol;
mod schema;
mod store;

pub use builder::PostgresStoreBuilder;
pub use store::PostgresStore;
