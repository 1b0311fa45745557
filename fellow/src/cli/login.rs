//! `fellow mcp login` and `fellow mcp logout`.

use std::{
    io,
    net::Ipv4Addr,
    path::Path,
    process::{Command, Stdio},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{
    args::McpAction,
    project::{Project, Redactor, Secrets, consent},
    system::{files::cannot, keyboard, os, terminal},
    tokens::TokenFiles,
};
use crate::{
    Catalog, Error,
    config::unknown_name,
    mcp::{OAuth, Remote, SignIn},
};

const MAX_REQUEST_BYTES: u64 = 64 << 10;
const PASTE: &str = "If the browser is on another machine, paste the address that it ends at:";

/// Gives what the user is to be told.
pub(super) async fn run(project: &Project, action: &McpAction) -> Result<String, Error> {
    let (McpAction::Login { name } | McpAction::Logout { name }) = action;
    let config = &project.config;
    let Some(server) = config.mcp_servers.get(name) else {
        let known = config.mcp_servers.keys().map(String::as_str);
        return Err(Error::setup(unknown_name("MCP server", name, known)));
    };
    let acts = consent::acts_on_commands(&project.from_file, &project.root)?;
    if !acts.is_empty() {
        project.require_trust(&acts.join(", and "))?;
    }
    let secrets = Secrets::load(&config.secrets_path)?;
    let mut catalog = Catalog::new().oauth(OAuth::new(TokenFiles));
    catalog.variables = secrets.variables();
    if !catalog.signs_in_to(server) {
        return Err(Error::setup(format!(
            "the MCP server `{name}` takes no sign-in, since it has no `url` or has an `Authorization` header"
        )));
    }
    let remote = catalog.remote(name, server, config)?.prefix(name);
    let port = server.oauth.as_ref().and_then(|keys| keys.callback_port);
    let (done, state) = match action {
        McpAction::Login { .. } => (sign_in(&remote, port.unwrap_or(0)).await, "in to"),
        McpAction::Logout { .. } => (remote.sign_out().await, "out of"),
    };
    done.map_err(|error| Redactor::new(config, &secrets).error(error))?;
    Ok(format!("[OK] Signed {state} {name}."))
}

async fn sign_in(remote: &Remote, port: u16) -> Result<(), Error> {
    let unusable = cannot("listen on", Path::new("a port for the browser"));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(&unusable)?;
    let address = listener.local_addr().map_err(&unusable)?;
    let sign_in = remote
        .sign_in(&format!("http://{address}/callback"))
        .await?;
    terminal::note(&format!("To sign in, open this page:\n{}", sign_in.url()));
    if !keyboard::is_interactive() {
        return from_browser(&listener, &sign_in).await;
    }
    // The page is on the screen, so a machine without a browser loses nothing.
    let _ = Command::new(os::OPENER[0])
        .args(&os::OPENER[1..])
        .arg(sign_in.url())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    tokio::select! {
        done = from_browser(&listener, &sign_in) => {
            terminal::note("");
            done
        }
        done = from_keyboard(&sign_in) => done,
    }
}

async fn from_keyboard(sign_in: &SignIn) -> Result<(), Error> {
    let pasted = keyboard::ask(PASTE.to_owned()).await;
    if pasted.is_empty() {
        return std::future::pending().await;
    }
    sign_in.finish(&pasted).await
}

/// Browsers open connections that they never use, and ask for icons, so all are read side by side.
async fn from_browser(listener: &TcpListener, sign_in: &SignIn) -> Result<(), Error> {
    let mut requests = JoinSet::new();
    loop {
        let request = tokio::select! {
            accepted = listener.accept() => {
                let (connection, _) = accepted.map_err(cannot("wait for", Path::new("the browser")))?;
                requests.spawn(read_request(connection));
                continue;
            }
            Some(request) = requests.join_next() => request,
        };
        let Ok(Ok((connection, target))) = request else {
            continue;
        };
        let query = target.split_once('?').map_or("", |(_, query)| query);
        let mut parameters = url::form_urlencoded::parse(query.as_bytes());
        if !parameters.any(|(name, value)| name == "state" && value == sign_in.state()) {
            respond(
                connection,
                "404 Not Found",
                "This is not the sign-in that Fellow waits for.",
            )
            .await;
            continue;
        }
        let done = sign_in.finish(&target).await;
        match &done {
            Ok(()) => {
                respond(
                    connection,
                    "200 OK",
                    "You are signed in. You can close this page.",
                )
                .await
            }
            Err(_) => {
                respond(
                    connection,
                    "400 Bad Request",
                    "The sign-in failed. The terminal says why.",
                )
                .await
            }
        }
        return done;
    }
}

/// The request's path and query. Its headers are read too, since closing on unread bytes loses the reply.
async fn read_request(mut connection: TcpStream) -> io::Result<(TcpStream, String)> {
    let mut lines = BufReader::new((&mut connection).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines
        .next_line()
        .await?
        .is_some_and(|line| !line.is_empty())
    {}
    let target = first.split(' ').nth(1).unwrap_or_default().to_owned();
    Ok((connection, target))
}

async fn respond(mut connection: TcpStream, status: &str, text: &str) {
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain; charset=utf-8\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{text}",
        text.len()
    );
    // The sign-in does not depend on whether the browser still listens.
    let _ = connection.write_all(response.as_bytes()).await;
}
