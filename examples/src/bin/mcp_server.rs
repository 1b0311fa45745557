//! A notepad for any MCP client. It serves on stdio, or with `--http PORT` on loopback.

use std::{
    env,
    net::Ipv4Addr,
    sync::{Mutex, MutexGuard, PoisonError},
};

use fellow::{
    Context, Json, State, command, commands, mcp::Server, policy::RequireUserConfirmation,
};
use tokio::net::TcpListener;

#[derive(Default)]
struct Notepad(Mutex<Vec<String>>);

impl Notepad {
    fn notes(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[fellow::input]
struct AddNoteInput {
    /// What to write down
    text: String,
}

/// Writes a note down.
#[command]
fn add_note(args: AddNoteInput, pad: State<Notepad>) {
    pad.notes().push(args.text);
}

/// Gives all notes, oldest first.
#[command(read_only)]
fn list_notes(pad: State<Notepad>) -> Json<Vec<String>> {
    Json(pad.notes().clone())
}

/// Deletes all notes.
#[command(idempotent)]
fn clear_notes(pad: State<Notepad>) {
    pad.notes().clear();
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut registry = commands![add_note, list_notes, clear_notes];
    registry.policy_for(
        "clear_notes",
        RequireUserConfirmation::new("Delete all notes?"),
    );
    let server = Server::new(registry)
        .identity("notepad", env!("CARGO_PKG_VERSION"))
        .context(Context::builder().state(Notepad::default()));

    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => server.stdio().await?,
        [flag, port] if flag == "--http" => {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?)).await?;
            println!("http://{}/mcp", listener.local_addr()?);
            axum::serve(
                listener,
                axum::Router::new().route_service("/mcp", server.http()?),
            )
            .await?;
        }
        _ => anyhow::bail!("usage: mcp_server [--http PORT]"),
    }
    Ok(())
}
