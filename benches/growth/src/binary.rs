//! Jobs for the `fellow` binary, from its start to its exit. This program stands in for it, by
//! calling the same `main`.

use std::{process::Stdio, time::Duration};

use anyhow::{Result, ensure};
use axum::{Json, Router, extract::DefaultBodyLimit, routing::post, serve::ListenerExt};
use fellow::{
    Conversation, FileStore, commands,
    serde_json::{Value, json},
};
use tempfile::TempDir;
use tokio::{net::TcpListener, process::Command, task::JoinSet};

use crate::{
    meter::Meter,
    model::{calling, read},
    table::Table,
};

/// Makes this program the binary.
pub const BE_BINARY: &str = "FELLOW_BENCH_BINARY";

pub async fn measure(table: &mut Table) -> Result<()> {
    table
        .row("Files in a project, with a reply of 100 ms", 1_000, start)
        .await?;
    table.row("Calls of `view_file` in a run", 5, run).await?;
    table.row("Runs that `runs` lists", 100, runs).await?;
    table.row("Steps that `show` shows", 100, show).await
}

/// A project, with the user's folders beside it.
struct Home(TempDir);

impl Home {
    fn new() -> Result<Self> {
        let home = Self(tempfile::tempdir()?);
        std::fs::create_dir(home.0.path().join("project"))?;
        Ok(home)
    }

    fn add_files(&self, count: usize) -> Result<()> {
        for number in 0..count {
            let folder = self.0.path().join(format!("project/{}", number / 50));
            std::fs::create_dir_all(&folder)?;
            let text = format!("print({number})\n").repeat(100);
            std::fs::write(folder.join(format!("{number}.py")), text)?;
        }
        Ok(())
    }

    /// Runs the binary, and gives its output.
    async fn fellow(&self, arguments: &[&str], model_url: &str) -> Result<String> {
        let home = self.0.path();
        let output = Command::new(std::env::current_exe()?)
            .args(arguments)
            .current_dir(home.join("project"))
            .env(BE_BINARY, "1")
            .env("FELLOW_DATA_DIR", home.join("data"))
            .env("FELLOW_CONFIG_DIR", home.join("config"))
            .env("OPENAI_BASE_URL", model_url)
            .env("OPENAI_API_KEY", "none")
            .stdin(Stdio::null())
            .output()
            .await?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "fellow failed: {errors}");
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Measures a task for which the model views this many files.
    async fn task(&self, calls: usize, latency: Duration, meter: &mut Meter) -> Result<()> {
        let reply = move |Json(request): Json<Value>| async move {
            tokio::time::sleep(latency).await;
            Json(reply(&request, calls))
        };
        let routes = Router::new().route("/chat/completions", post(reply));
        let routes = routes.layer(DefaultBodyLimit::disable());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let mut serving = JoinSet::new();
        serving.spawn(async { axum::serve(listener, routes).await });
        self.fellow(&["init"], &url).await?;
        meter.restart_for_children()?;

        let output = self.fellow(&["Read the code."], &url).await?;
        ensure!(output.contains("Done.") && !output.contains("[ERROR]"));
        meter.stop()
    }

    /// Stores runs of this many steps, and gives the folder.
    async fn store(&self, runs: usize, steps: usize) -> Result<String> {
        let folder = self.0.path().join("store");
        let agent = calling("read", steps).commands(commands![read]).build()?;
        for number in 0..runs {
            let chat = Conversation::open(FileStore::new(&folder), format!("run{number}")).await?;
            agent.run("Read.").conversation(&chat).await?.finished()?;
        }
        Ok(folder.to_string_lossy().into())
    }
}

fn reply(request: &Value, calls: usize) -> Value {
    let messages = request["messages"].as_array().into_iter().flatten();
    let done = messages.filter(|message| message["role"] == "tool").count();
    if done == calls {
        return json!({"choices": [{"message": {"content": "Done."}}]});
    }
    let arguments = json!({"filepath": format!("{}/{done}.py", done / 50)}).to_string();
    let function = json!({"name": "view_file", "arguments": arguments});
    let call = json!({"id": format!("call_{done}"), "function": function});
    json!({"choices": [{"message": {"tool_calls": [call]}}]})
}

async fn start(files: usize, meter: &mut Meter) -> Result<()> {
    let home = Home::new()?;
    home.add_files(files)?;
    home.task(0, Duration::from_millis(100), meter).await
}

async fn run(calls: usize, meter: &mut Meter) -> Result<()> {
    let home = Home::new()?;
    home.add_files(calls)?;
    home.task(calls, Duration::ZERO, meter).await
}

async fn runs(count: usize, meter: &mut Meter) -> Result<()> {
    let home = Home::new()?;
    let store = home.store(count, 3).await?;
    meter.restart_for_children()?;

    let output = home
        .fellow(&["runs", "--store", &store, "--limit", "1000"], "")
        .await?;
    ensure!(output.matches("Read.").count() == count, "{output}");
    meter.stop()
}

async fn show(steps: usize, meter: &mut Meter) -> Result<()> {
    let home = Home::new()?;
    let store = home.store(1, steps).await?;
    meter.restart_for_children()?;

    let output = home
        .fellow(&["show", "run0", "--store", &store], "")
        .await?;
    ensure!(output.contains("Done."));
    meter.stop()
}
