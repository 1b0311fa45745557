//! The embedded model. Only the tests in `real_model` download anything.

mod calls;
mod download;
mod hub_home;
mod mock_hub;
mod real_model;
mod replies;
mod setup;
mod toy_model;

use std::sync::Mutex;

use fellow::{Client, CommandSpec, Delta, Error, Local, Message, Reply, Request};

/// The reply, and the pieces in which its text was streamed.
async fn ask(
    client: &Local,
    messages: &[Message],
    commands: &[CommandSpec],
) -> Result<(Reply, Vec<String>), Error> {
    let pieces = Mutex::new(Vec::new());
    let listener = |delta: Delta<'_>| {
        if let Delta::Text(text) = delta {
            pieces.lock().unwrap().push(text.to_owned());
        }
    };
    let request = Request::new(messages)
        .with_commands(commands)
        .with_listener(&listener);
    let reply = client.complete(request).await?;
    Ok((reply, pieces.into_inner().unwrap()))
}

async fn greet(client: &Local) -> Result<String, Error> {
    let (reply, _) = ask(client, &["Hi".into()], &[]).await?;
    Ok(reply.message().text().into_owned())
}
