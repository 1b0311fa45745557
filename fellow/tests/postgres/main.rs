//! `PostgresStore` against a real server, which `.ci/suites/postgres` starts.
#![cfg(unix)]

mod cluster;
mod contract;
mod crashes;
mod finding;
mod fixtures;
mod fleet;
mod inboxes;
#[path = "../agent/crashes/kills/mod.rs"]
mod kills;
mod leases;
mod outages;
mod pooler;
mod proxy;
mod setup;
#[cfg(feature = "cli")]
mod showing;
mod tls;
mod urls;
mod version_2;
