//! An agent whose commands are the tools of an MCP server: a URL, or a program and its arguments.

use fellow::{Agent, Registry, mcp::Remote};
use fellow_examples::{client, plain, show};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let (task, remote) = match &args[..] {
        [task, url] if url.contains("://") => (task, Remote::http(url)),
        [task, program, args @ ..] => (task, Remote::stdio(program).args(args)),
        _ => anyhow::bail!("usage: mcp_client TASK (URL | PROGRAM [ARGUMENT...])"),
    };
    let tools = remote.connect(&Registry::new()).await?;
    eprintln!("The server offers {tools:?}");

    let agent = Agent::builder(client()?).commands(tools).build()?;
    let outcome = show(agent.run(task.as_str())).await?;
    println!("{}", plain(outcome.finished()?));
    Ok(())
}
