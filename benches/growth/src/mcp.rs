//! Jobs for Fellow's MCP client, with its own server. On stdio, the CPU is only the client's.

use anyhow::{Result, ensure};
use axum::{Router, serve::ListenerExt};
use fellow::{
    Context, ContextBuilder, Registry, commands,
    mcp::{Remote, Server},
    serde_json::json,
};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    meter::Meter,
    model::{export, many_commands, pay, prose},
    table::Table,
};

/// Makes this program a server on stdio, with this many further tools.
pub const SERVE: &str = "FELLOW_BENCH_TOOLS";

#[derive(Clone, Copy)]
pub enum Transport {
    Stdio,
    Http,
}

pub async fn measure(table: &mut Table, transport: Transport) -> Result<()> {
    let job = async |size, meter: &mut Meter| tools(transport, size, meter).await;
    table.row("Tools at connecting", 100, job).await?;
    let job = async |size, meter: &mut Meter| in_turn(transport, size, meter).await;
    table.row("Calls in turn", 100, job).await?;
    let job = async |size, meter: &mut Meter| side_by_side(transport, size, meter).await;
    table.row("Calls side by side", 40, job).await?;
    let job = async |size, meter: &mut Meter| large_arguments(transport, size, meter).await;
    table.row("Kilobytes of arguments", 300, job).await?;
    let job = async |size, meter: &mut Meter| large_result(transport, size, meter).await;
    table.row("Kilobytes of a result", 300, job).await
}

fn uncut() -> ContextBuilder {
    Context::builder().max_output(usize::MAX)
}

pub fn server(further_tools: usize) -> Server {
    let mut commands = many_commands(further_tools);
    commands.merge(commands![pay, export]);
    Server::new(commands).context(uncut())
}

/// A server's tools, and the task that serves them over HTTP until it is dropped.
async fn connect(transport: Transport, further_tools: usize) -> Result<(Registry, JoinSet<()>)> {
    let mut serving = JoinSet::new();
    let remote = match transport {
        Transport::Stdio => {
            Remote::stdio(std::env::current_exe()?).env(SERVE, further_tools.to_string())
        }
        Transport::Http => {
            let routes = Router::new().route_service("/mcp", server(further_tools).http()?);
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let url = format!("http://{}/mcp", listener.local_addr()?);
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            serving.spawn(async { drop(axum::serve(listener, routes).await) });
            Remote::http(url)
        }
    };
    Ok((remote.connect(&Registry::new()).await?, serving))
}

async fn tools(transport: Transport, count: usize, meter: &mut Meter) -> Result<()> {
    let (tools, _serving) = connect(transport, count).await?;
    ensure!(tools.len() == count + 2);
    meter.stop()
}

async fn in_turn(transport: Transport, calls: usize, meter: &mut Meter) -> Result<()> {
    let (tools, _serving) = connect(transport, 0).await?;
    let context = Context::default();
    meter.restart()?;

    for order in 0..calls {
        let output = tools.call("pay", json!({"order": order}), &context).await;
        ensure!(output.text().contains("is paid"), "{}", output.text());
    }
    meter.stop()
}

async fn side_by_side(transport: Transport, calls: usize, meter: &mut Meter) -> Result<()> {
    let (tools, _serving) = connect(transport, 0).await?;
    let context = Context::default();
    meter.restart()?;

    let call = |order: usize| tools.call("pay", json!({"order": order}), &context);
    for output in (0..calls)
        .map(call)
        .collect::<JoinSet<_>>()
        .join_all()
        .await
    {
        ensure!(output.text().contains("is paid"), "{}", output.text());
    }
    meter.stop()
}

async fn large_arguments(transport: Transport, kilobytes: usize, meter: &mut Meter) -> Result<()> {
    let (tools, _serving) = connect(transport, 0).await?;
    let memo = prose(kilobytes);
    let arguments = json!({"order": 1, "memo": memo});
    meter.restart()?;

    let output = tools.call("pay", arguments, &Context::default()).await;
    let text = output.text();
    ensure!(text.contains(&memo.len().to_string()), "{text}");
    meter.stop()
}

async fn large_result(transport: Transport, kilobytes: usize, meter: &mut Meter) -> Result<()> {
    let (tools, _serving) = connect(transport, 0).await?;
    meter.restart()?;

    let arguments = json!({"kilobytes": kilobytes});
    let output = tools.call("export", arguments, &uncut().build()).await;
    meter.stop()?;
    ensure!(output.text() == prose(kilobytes));
    Ok(())
}
