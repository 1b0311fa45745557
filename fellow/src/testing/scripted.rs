//! A client that answers from a script.

use std::{
    collections::VecDeque,
    fmt::Display,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use crate::{
    client::{Client, CommandSpec, Delta, Reply, Request},
    error::Error,
    message::{Call, Message},
    sync::lock,
};

/// A client that gives the replies of a script in order, and records what it was sent.
///
/// Clones share both, so keep one to look at after the run. A request past the end of the script
/// fails with a [`Setup`](crate::ErrorKind::Setup) error.
///
/// ```
/// use fellow::{Agent, testing::ScriptedClient};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let client = ScriptedClient::new().call("teleport", r#"{"to": "Mars"}"#).text("I cannot.");
/// Agent::builder(client.clone()).build()?.run("Go to Mars.").await?;
/// assert!(client.requests()[1].last_text().starts_with("[ERROR] unknown command"));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default)]
pub struct ScriptedClient(Arc<Mutex<Script>>);

#[derive(Debug, Default)]
struct Script {
    replies: VecDeque<Result<Reply, Error>>,
    requests: Vec<SentRequest>,
}

impl ScriptedClient {
    /// A client with an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reply of text alone.
    #[must_use]
    pub fn text(self, text: impl Into<String>) -> Self {
        self.reply(Reply::new(Message::assistant(text)))
    }

    /// Adds a reply with one call. `arguments` is text, valid JSON or not, or a `serde_json::Value`.
    #[must_use]
    pub fn call(self, name: &str, arguments: impl Display) -> Self {
        self.calls([(name, arguments)])
    }

    /// Adds a reply with several calls, each a name and its arguments.
    #[must_use]
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, impl Display)>) -> Self {
        let calls = calls
            .into_iter()
            .map(|(name, arguments)| Call::new("", name, arguments.to_string()));
        self.reply(Reply::new(
            calls.fold(Message::assistant(""), Message::with_call),
        ))
    }

    /// Adds any reply.
    #[must_use]
    pub fn reply(self, reply: Reply) -> Self {
        lock(&self.0).replies.push_back(Ok(reply));
        self
    }

    /// Adds a request that fails.
    #[must_use]
    pub fn fail(self, error: Error) -> Self {
        lock(&self.0).replies.push_back(Err(error));
        self
    }

    /// The requests so far, failed ones too.
    pub fn requests(&self) -> Vec<SentRequest> {
        lock(&self.0).requests.clone()
    }
}

#[async_trait]
impl Client for ScriptedClient {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let mut script = lock(&self.0);
        script.requests.push(SentRequest {
            instructions: request
                .instructions()
                .map(|message| message.text().into_owned()),
            messages: request.messages().to_vec(),
            commands: request.commands().to_vec(),
        });
        let number = script.requests.len();
        let reply = script.replies.pop_front().unwrap_or_else(|| {
            Err(Error::setup(format!(
                "the script has no reply for request {number}"
            )))
        })?;
        drop(script);
        // A real client streams, and a test must show what readers would then see.
        request.emit(Delta::Text(&reply.message().text()));
        Ok(reply)
    }

    fn model(&self) -> &str {
        "scripted"
    }
}

/// A request that a [`ScriptedClient`] was sent.
#[derive(Debug, Clone, PartialEq)]
pub struct SentRequest {
    instructions: Option<String>,
    messages: Vec<Message>,
    commands: Vec<CommandSpec>,
}

impl SentRequest {
    /// The text of the system message.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// The conversation.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The commands that were offered.
    pub fn commands(&self) -> &[CommandSpec] {
        &self.commands
    }

    /// The text of the last message: the prompt, or the last call's result.
    pub fn last_text(&self) -> String {
        self.messages
            .last()
            .map(Message::text)
            .unwrap_or_default()
            .into_owned()
    }
}
