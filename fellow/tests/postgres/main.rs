//! `PostgresStore` against a real server, which `.ci/suites/postgres` starts.
#![cfg(unix)]

mod cluster;
mod contract;
mod finding;
mod fixtures;
mod fleet;
mod leases;
mod outages;
mod pooler;
mod proxy;
mod replica;
mod setup;
mod tls;
