//! Measures `PostgresStore`, and prints Markdown tables.
//!
//! With no arguments it measures everything. Otherwise they name parts: `steps`, `watchers` and
//! `list`. It needs a server of its own in `DATABASE_URL`, since it reads that server's counters:
//!
//! ```sh
//! eval "$(.ci/servers start postgres)"
//! cargo run --release --manifest-path benches/postgres/Cargo.toml
//! ```

mod list;
mod schema;
mod steps;
mod watchers;
mod workload;

use anyhow::{Context, Result, bail};

const PARTS: [&str; 3] = ["steps", "watchers", "list"];

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL").context("DATABASE_URL is not set")?;
    let mut parts: Vec<String> = std::env::args().skip(1).collect();
    if parts.is_empty() {
        parts = PARTS.map(String::from).into();
    }
    for part in parts {
        match part.as_str() {
            "steps" => steps::run(&url).await?,
            "watchers" => watchers::run(&url).await?,
            "list" => list::run(&url).await?,
            _ => bail!("unknown part `{part}`: use one of {PARTS:?}"),
        }
        println!();
    }
    Ok(())
}
