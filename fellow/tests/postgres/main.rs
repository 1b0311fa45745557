//! `PostgresStore` against a real server, which `.ci/suites/postgres` starts.
#![cfg(all(feature = "sqlx-0_9", unix))]

mod cluster;
mod contract;
mod fixtures;
mod fleet;
mod leases;
mod outages;
mod proxy;
mod replica;
mod setup;
