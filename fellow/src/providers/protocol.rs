//! What a provider's protocol must supply, and what it is given.

use serde_json::Value;

use super::{
    client::Route,
    options::Options,
    transport::{Decoder, Extras},
    wire::{Body, Fields, Round, cannot_take, settings_for},
};
use crate::{
    client::{CommandSpec, ModelSettings, OutputMode, Reply, Request, ToolChoice},
    error::Error,
    message::{Message, Role},
};

/// Encodes a request, and makes the decoder for its reply.
///
/// A body is a JSON object in three parts. The head and the rounds of a run's last body are used
/// again by its next one, so that each message is encoded once.
pub(super) trait Protocol: Send + Sync {
    /// Writes the model, the tools and the instructions, and opens the list of messages. They must
    /// not depend on the request's settings or on its other messages.
    fn write_head(&self, body: &mut Body, asked: &Asked<'_>) -> Result<(), Error>;

    /// Adds one round to the list of messages.
    fn write_round(
        &self,
        body: &mut Body,
        round: Round<'_>,
        asked: &Asked<'_>,
    ) -> Result<(), Error>;

    /// Sets the fields that follow the list.
    fn write_fields(&self, fields: &mut Fields<'_>, asked: &Asked<'_>) -> Result<(), Error>;

    /// `digest` is that of the [`Body`] which is sent.
    fn decoder<'a>(&'a self, asked: &Asked<'a>, digest: Option<u64>) -> Box<dyn Decoder + 'a>;

    /// Whether the model is known to take this schema for its answer, beside the request's tools.
    fn takes_output(&self, output: &CommandSpec, asked: &Asked<'_>) -> bool;

    /// Whether this reply is continued by sending its request again, and not by sending it back.
    fn is_unfinished(&self, _reply: &Message, _origin: &str) -> bool {
        false
    }

    /// The field that goes where [`Body::mark_round`] has asked for one.
    fn cache_mark(&self) -> &'static [u8] {
        b""
    }

    /// Undoes in a reply what was adapted in its request.
    fn as_meant(&self, reply: Reply, _: &Asked<'_>) -> Reply {
        reply
    }
}

/// A request, with all that the client adds to it.
pub(super) struct Asked<'a> {
    pub(super) request: Request<'a>,
    pub(super) options: &'a Options,
    /// The protocol, endpoint and model: those who may see the opaque data of a reply.
    pub(super) origin: &'a str,
    pub(super) extras: Extras,
    /// The request's own settings, and the client's where it has none.
    pub(super) settings: ModelSettings,
    pub(super) tool_choice: Option<ToolChoice>,
    /// The system messages at the start of the conversation.
    leading: &'a [Message],
    /// The messages after those.
    pub(super) messages: &'a [Message],
    /// The reply that this request continues, which is not among its messages.
    pub(super) unfinished: Option<&'a Message>,
}

impl<'a> Asked<'a> {
    pub(super) fn new(
        request: Request<'a>,
        options: &'a Options,
        route: &'a Route,
        extras: Extras,
    ) -> Result<Self, Error> {
        let origin = &route.origin;
        let all = request.messages();
        let is_unfinished = |reply: &&Message| route.protocol.is_unfinished(reply, origin);
        let (sent, unfinished) =
            all.split_at(all.len() - all.iter().rev().take_while(is_unfinished).count());
        let request = request.with_messages(sent);
        let (settings, tool_choice) = settings_for(request, &options.settings)?;
        let is_system = |message: &&Message| message.role() == Role::System;
        let count = request.messages().iter().take_while(is_system).count();
        let (leading, messages) = request.messages().split_at(count);
        Ok(Self {
            request,
            options,
            origin,
            extras,
            settings,
            tool_choice,
            leading,
            messages,
            unfinished: unfinished.last(),
        })
    }

    /// The instructions, and the system messages at the start of the conversation.
    pub(super) fn instructions(&self) -> impl Iterator<Item = &'a Message> + use<'a> {
        self.request.instructions().into_iter().chain(self.leading)
    }

    /// The instructions that are not blank, for a protocol that takes only text there.
    pub(super) fn text_instructions(&self, provider: &str) -> Result<Vec<&'a Message>, Error> {
        if self.instructions().any(Message::has_media) {
            let what = "media in its instructions";
            return Err(cannot_take(provider, what, "put it in a prompt"));
        }
        let filled = self.instructions().filter(|message| !message.is_blank());
        Ok(filled.collect())
    }

    /// The provider's own tools, which a summary or a side question has no use for.
    pub(super) fn server_tools(&self) -> &'a [Value] {
        if self.request.is_one_off() {
            return &[];
        }
        &self.options.server_tools
    }

    /// The schema to hold the answer to. If the server has refused one, the model is left to follow
    /// its instructions.
    pub(super) fn output(&self) -> Option<&'a CommandSpec> {
        let is_demanded = self.settings.output_mode() == Some(OutputMode::Schema);
        let is_sent = is_demanded || self.extras.contains(Extras::OUTPUT_SCHEMA);
        self.request.output().filter(|_| is_sent)
    }

    pub(super) fn has_tools(&self) -> bool {
        !self.request.commands().is_empty() || !self.server_tools().is_empty()
    }

    /// The list that a reply keeps as its opaque data, if this client may see it.
    pub(super) fn outline<'m>(&self, reply: &'m Message) -> &'m [Value] {
        let opaque = reply.opaque(self.origin);
        opaque.and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
