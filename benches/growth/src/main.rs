//! Measures jobs at two sizes through each interface, and prints how much more ten times the size
//! takes. Each job checks that it has done all its work. This needs Linux.
//!
//! With no arguments it measures everything, and otherwise the parts that they name. The part
//! `worker-postgres` needs a server of its own: run `eval "$(.ci/servers start postgres)"` first.

mod binary;
mod library;
mod mcp;
mod meter;
mod model;
mod script;
mod stores;
mod table;
mod ui;
mod worker;

use std::{env, process::ExitCode};

use anyhow::{Result, bail, ensure};

use mcp::Transport;
use stores::Kind;
use table::Table;

const MOST_MEGABYTES: f64 = 30.0;
const PARTS: [&str; 9] = [
    "library",
    "worker-files",
    "worker-sqlite",
    "worker-postgres",
    "script",
    "ui",
    "mcp-stdio",
    "mcp-http",
    "binary",
];

fn main() -> Result<ExitCode> {
    if env::var_os(binary::BE_BINARY).is_some() {
        return Ok(fellow::cli::main(None));
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    match env::var(mcp::SERVE) {
        Ok(tools) => runtime.block_on(mcp::server(tools.parse()?).stdio())?,
        Err(_) => runtime.block_on(measure())?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn measure() -> Result<()> {
    let mut parts: Vec<String> = env::args().skip(1).collect();
    if parts.is_empty() {
        parts = PARTS.map(String::from).into();
    }

    // This comes first, since it reads the peak of the whole process.
    let megabytes = library::watchers(200).await?;
    println!("With 200 watchers of a chat of 1.1 MB, the process peaks at {megabytes:.1} MB.");
    ensure!(megabytes < MOST_MEGABYTES, "the watchers take too much");

    let mut table = Table::default();
    for part in parts {
        table.begin(&part);
        match part.as_str() {
            "library" => library::measure(&mut table).await?,
            "worker-files" => worker::measure(&mut table, Kind::Files).await?,
            "worker-sqlite" => worker::measure(&mut table, Kind::Sqlite).await?,
            "worker-postgres" => worker::measure(&mut table, Kind::Postgres).await?,
            "script" => script::measure(&mut table).await?,
            "ui" => ui::measure(&mut table).await?,
            "mcp-stdio" => mcp::measure(&mut table, Transport::Stdio).await?,
            "mcp-http" => mcp::measure(&mut table, Transport::Http).await?,
            "binary" => binary::measure(&mut table).await?,
            _ => bail!("unknown part `{part}`: use one of {PARTS:?}"),
        }
    }
    table.check()
}
