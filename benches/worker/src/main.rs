//! Measures `Worker`, and prints Markdown tables. It runs on Linux.
//!
//! With no arguments it measures everything. Otherwise they name parts: `sqlite` and `postgres` measure a
//! worker among many waiting conversations, and `dbos` compares its runs a second with that package's.
//! The last two need a server of their own in `DATABASE_URL`, and `dbos` a Python with the package in
//! `PYTHON`:
//!
//! ```sh
//! eval "$(.ci/servers start postgres)"
//! python3 -m venv target/dbos && target/dbos/bin/pip install dbos==3.9.0
//! PYTHON=target/dbos/bin/python cargo run --release --manifest-path benches/worker/Cargo.toml
//! ```

mod place;
mod replica;
mod throughput;
mod waiting;

use anyhow::{Result, bail};

use place::Schema;

const PARTS: [&str; 3] = ["sqlite", "postgres", "dbos"];

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(place) = std::env::var(replica::PLACE) {
        return replica::serve(&place).await;
    }
    let mut parts: Vec<String> = std::env::args().skip(1).collect();
    if parts.is_empty() {
        parts = PARTS.map(String::from).into();
    }
    for part in parts {
        match part.as_str() {
            "sqlite" => {
                let folder = tempfile::tempdir()?;
                let path = folder.path().join("agents.db");
                waiting::run("SQLite", &path.to_string_lossy()).await?;
            }
            "postgres" => {
                let schema = Schema::create().await?;
                waiting::run("PostgreSQL", &schema.url).await?;
                schema.remove().await?;
            }
            "dbos" => throughput::run().await?,
            _ => bail!("unknown part `{part}`: use one of {PARTS:?}"),
        }
        println!();
    }
    Ok(())
}
