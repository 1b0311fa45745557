//! What a client is asked.

use std::{fmt, sync::Arc};

use serde_json::Value;

use super::{scratch::Scratch, settings::ModelSettings, usage::Usage};
use crate::message::Message;

static NO_SETTINGS: ModelSettings = ModelSettings::new();

/// One request to a model. It borrows the conversation, so it costs nothing to make or copy.
///
/// An [`Agent`](crate::Agent) makes these. Make one yourself to ask a client directly:
///
/// ```
/// use fellow::{Client, Message, Request};
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// # let client = fellow::testing::ScriptedClient::new().text("An orca.");
/// let instructions = Message::system("Be brief.");
/// let messages = [Message::user("Name a whale.")];
/// let reply = client.complete(Request::new(&messages).with_instructions(&instructions)).await?;
/// assert_eq!(reply.message().text(), "An orca.");
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
pub struct Request<'a> {
    instructions: Option<&'a Message>,
    messages: &'a [Message],
    commands: &'a [CommandSpec],
    output: Option<&'a CommandSpec>,
    settings: &'a ModelSettings,
    listener: Option<&'a (dyn Fn(Delta<'_>) + Sync)>,
    scratch: Option<&'a Scratch>,
    is_one_off: bool,
}

/// A piece of a reply that is still arriving.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the model's reasoning.
    Reasoning(&'a str),
    /// More of a call's arguments. They are for showing: only the whole reply says what is called.
    Arguments {
        /// Which call of the reply this is, counted from 0.
        index: usize,
        /// The call's id as the provider gave it, which may be empty.
        id: &'a str,
        /// The command's name, as far as it has arrived.
        name: &'a str,
        /// The next piece of the arguments' JSON.
        text: &'a str,
    },
    /// All the usage that is known so far, so that a request that is cancelled can be counted.
    Usage(Usage),
}

impl<'a> Request<'a> {
    /// A request with these messages, and no instructions or commands.
    pub fn new(messages: &'a [Message]) -> Self {
        Self {
            instructions: None,
            messages,
            commands: &[],
            output: None,
            settings: &NO_SETTINGS,
            listener: None,
            scratch: None,
            is_one_off: false,
        }
    }

    /// Marks a request that no later one extends, such as that for a summary.
    pub(crate) fn one_off(self) -> Self {
        Self {
            is_one_off: true,
            ..self
        }
    }

    #[cfg_attr(not(feature = "transport"), allow(dead_code))]
    pub(crate) fn with_messages(self, messages: &'a [Message]) -> Self {
        Self { messages, ..self }
    }

    pub(crate) fn with_scratch(self, scratch: &'a Scratch) -> Self {
        Self {
            scratch: Some(scratch),
            ..self
        }
    }

    #[cfg_attr(not(feature = "transport"), allow(dead_code))]
    pub(crate) fn is_one_off(&self) -> bool {
        self.is_one_off
    }

    #[cfg_attr(not(feature = "transport"), allow(dead_code))]
    pub(crate) fn scratch(&self) -> Option<&'a Scratch> {
        self.scratch
    }

    /// Sets the system message that goes before the others.
    #[must_use]
    pub fn with_instructions(self, instructions: impl Into<Option<&'a Message>>) -> Self {
        Self {
            instructions: instructions.into(),
            ..self
        }
    }

    /// Sets the commands that the model may call.
    #[must_use]
    pub fn with_commands(self, commands: &'a [CommandSpec]) -> Self {
        Self { commands, ..self }
    }

    /// Asks that the text of the answer be JSON that meets the parameters of `output`.
    #[must_use]
    pub fn with_output(self, output: &'a CommandSpec) -> Self {
        Self {
            output: Some(output),
            ..self
        }
    }

    /// Sets the model settings of this request, which win over the client's own.
    #[must_use]
    pub fn with_settings(self, settings: &'a ModelSettings) -> Self {
        Self { settings, ..self }
    }

    /// Sets who hears the pieces of the reply as they arrive.
    #[must_use]
    pub fn with_listener(self, listener: &'a (dyn Fn(Delta<'_>) + Sync)) -> Self {
        Self {
            listener: Some(listener),
            ..self
        }
    }

    /// The system message that goes before the others.
    pub fn instructions(&self) -> Option<&'a Message> {
        self.instructions
    }

    /// The conversation. From an agent, every call in it has a unique id, and its one result
    /// follows before any other message.
    pub fn messages(&self) -> &'a [Message] {
        self.messages
    }

    /// The commands that the model may call.
    pub fn commands(&self) -> &'a [CommandSpec] {
        self.commands
    }

    /// The name and the schema of the JSON that the answer must be, if it must be JSON.
    pub fn output(&self) -> Option<&'a CommandSpec> {
        self.output
    }

    /// The model settings of this request. A client lets them win over its own.
    pub fn settings(&self) -> &'a ModelSettings {
        self.settings
    }

    /// Passes on a piece of the reply. The [`Reply`](crate::Reply) must still hold the whole text.
    pub fn emit(&self, delta: Delta<'_>) {
        if let Some(listener) = self.listener {
            listener(delta);
        }
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("instructions", &self.instructions)
            .field("messages", &self.messages)
            .field("commands", &self.commands)
            .field("output", &self.output)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// What a model is told about a command. A clone is cheap.
#[derive(Clone, PartialEq)]
pub struct CommandSpec(Arc<Spec>);

// With `Eq`, two clones of a spec are compared by their address alone.
#[derive(PartialEq, Eq)]
struct Spec {
    name: String,
    description: String,
    parameters: Value,
}

impl CommandSpec {
    /// Describes a command whose `parameters` are sent as they are.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self(Arc::new(Spec {
            name: name.into(),
            description: description.into(),
            parameters,
        }))
    }

    /// The name by which the model calls it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What it does.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The JSON Schema of its arguments. From an agent this is the portable form: an object, with
    /// no references.
    pub fn parameters(&self) -> &Value {
        &self.0.parameters
    }
}

impl fmt::Debug for CommandSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CommandSpec").field(&self.0.name).finish()
    }
}
