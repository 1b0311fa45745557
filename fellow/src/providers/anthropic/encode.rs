//! Writes a request in the Messages protocol, and places the marks for the prompt cache.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::{blocks, models::Model};
use crate::{
    client::{CommandSpec, ReasoningEffort, Request, ToolChoice},
    error::Error,
    message::{Message, Role},
    providers::{
        options::Options,
        wire::{
            CONTINUE, Round, SchemaForm, Turns, adapt_schema, dialect_hash, push_fields, push_item,
            push_json, push_value, settings_for, split_instructions, write_body,
        },
    },
};

const USER_TURN: &str = r#"{"role":"user","content":["#;
const ASSISTANT_TURN: &str = r#"{"role":"assistant","content":["#;
const CACHE_MARK: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;
/// Without this, the server holds each argument back until it is whole.
const EAGER_ARGUMENTS: &[u8] = br#","eager_input_streaming":true"#;

pub(super) struct Encoder {
    /// The protocol, endpoint and model: those who may see the opaque data of a reply.
    pub(super) origin: String,
    pub(super) caches: bool,
    model: Model,
    /// Everything up to the first message.
    head: Vec<u8>,
    server_tools: Vec<Value>,
    message_key: u64,
    command_key: u64,
}

impl Encoder {
    /// `first_field` names the model or, where the URL does that, the protocol's version.
    pub(super) fn new(
        origin: String,
        model: Model,
        first_field: &str,
        caches: bool,
        server_tools: Vec<Value>,
    ) -> Self {
        Self {
            message_key: dialect_hash(&origin),
            command_key: dialect_hash(SchemaForm::Anthropic),
            origin,
            caches,
            model,
            head: format!("{{{first_field},\"messages\":[").into(),
            server_tools,
        }
    }

    pub(super) fn body(
        &self,
        request: Request<'_>,
        options: &Options,
        eager_arguments: bool,
    ) -> Result<Bytes, Error> {
        let (instructions, messages) = split_instructions(request, "Anthropic's protocol")?;
        let fields = self.fields(request, options)?;
        // What is written to the cache costs more, and nothing would read it.
        let marks = self.caches && !request.is_one_off();
        let server_tools = if request.is_one_off() {
            &[][..]
        } else {
            &self.server_tools
        };
        let has_tools = !(request.commands().is_empty() && server_tools.is_empty());

        let write_round =
            |body: &mut Vec<u8>, round: Round<'_>| self.write_round(body, round, marks);
        let write_rest = |body: &mut Vec<u8>| {
            // The server reads tools, then instructions, then messages. A mark at the end of the
            // first two lets every conversation of an agent share them.
            let mut shared_ends_at = None;
            if has_tools {
                body.extend_from_slice(br#","tools":["#);
                for tool in server_tools {
                    push_value(body, tool);
                }
                for spec in request.commands() {
                    push_item(body, self.command(spec));
                    if eager_arguments {
                        add_field(body, body.len(), EAGER_ARGUMENTS);
                    }
                    shared_ends_at = Some(body.len());
                }
                body.push(b']');
            }
            if !instructions.is_empty() {
                body.extend_from_slice(br#","system":["#);
                for message in &instructions {
                    push_item(body, &self.message(message));
                }
                shared_ends_at = Some(body.len());
                body.push(b']');
            }
            if marks && let Some(end) = shared_ends_at {
                add_field(body, end, CACHE_MARK);
            }
            let left_out: &[&str] = if has_tools { &[] } else { &["tool_choice"] };
            push_fields(body, fields, &options.body_fields, left_out);
        };
        write_body(
            request,
            messages,
            self.message_key,
            &self.head,
            write_round,
            write_rest,
        )
    }

    /// Marks the end of this request, and the end of the one before it. The server looks for a
    /// cached prefix only 20 blocks back from a mark, and a reply with many calls is longer.
    fn write_round(&self, body: &mut Vec<u8>, round: Round<'_>, marks: bool) -> Result<(), Error> {
        let mut turns = Turns::new(body);
        let mut input_ends_at = None;
        for message in round.messages {
            blocks::check_media(message)?;
            let encoded = self.message(message);
            if message.role() != Role::Assistant {
                let list = turns.list_of(Role::User, USER_TURN);
                push_item(list, &encoded);
                input_ends_at = Some(list.len());
            } else if !encoded.is_empty() {
                if round.is_first && turns.is_empty() {
                    blocks::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE);
                }
                push_item(turns.list_of(Role::Assistant, ASSISTANT_TURN), &encoded);
            }
        }
        if round.ends_with_foreign_reply(&self.origin) {
            blocks::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE);
        }
        turns.close();
        if marks
            && round.is_recent
            && let Some(end) = input_ends_at
        {
            add_field(body, end, CACHE_MARK);
        }
        Ok(())
    }

    fn message(&self, message: &Message) -> Arc<[u8]> {
        message
            .encodings()
            .get_or_encode(self.message_key, || match message.role() {
                Role::System | Role::User => blocks::prompt(message),
                Role::Tool => blocks::result(message),
                Role::Assistant => {
                    blocks::reply(message, self.outline(message), self.model.is_claude)
                }
            })
    }

    fn outline<'a>(&self, message: &'a Message) -> &'a [Value] {
        let opaque = message.opaque(&self.origin);
        opaque.and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn command<'a>(&self, spec: &'a CommandSpec) -> &'a [u8] {
        spec.encodings().get_or_encode(self.command_key, || {
            let schema = adapt_schema(spec.parameters(), SchemaForm::Anthropic);
            let tool = json!({"name": spec.name(), "description": spec.description(), "input_schema": schema});
            let mut bytes = Vec::new();
            push_json(&mut bytes, &tool);
            bytes
        })
    }

    fn fields(&self, request: Request<'_>, options: &Options) -> Result<Value, Error> {
        let (settings, choice) = settings_for(request, &options.settings)?;
        let max_tokens = settings
            .max_reply_tokens()
            .unwrap_or(self.model.default_max_tokens);
        let mut fields = json!({"max_tokens": max_tokens, "stream": options.stream});
        if let Some(temperature) = settings.temperature() {
            fields["temperature"] = temperature.into();
        }
        let is_forced = matches!(choice, Some(ToolChoice::Required | ToolChoice::Command(_)));
        if let Some(effort) = settings.reasoning_effort() {
            let cannot_think = self.model.thinks_on_a_budget()
                && (is_forced || self.turn_began_without_thinking(request.messages()));
            let effort = if cannot_think {
                ReasoningEffort::None
            } else {
                effort
            };
            self.model.ask_for(effort, max_tokens, &mut fields)?;
        }
        if let Some(choice) = choice {
            fields["tool_choice"] = match choice {
                ToolChoice::Auto => json!({"type": "auto"}),
                ToolChoice::None => json!({"type": "none"}),
                ToolChoice::Required => json!({"type": "any"}),
                ToolChoice::Command(name) => json!({"type": "tool", "name": name}),
            };
        }
        Ok(fields)
    }

    /// A model with a budget cannot start to think in the middle of a turn of calls, such as one
    /// that another provider began: "Expected `thinking` or `redacted_thinking`, but found
    /// `tool_use`".
    fn turn_began_without_thinking(&self, messages: &[Message]) -> bool {
        let replies = messages
            .iter()
            .rev()
            .filter(|message| message.role() == Role::Assistant);
        let first = replies.take_while(|reply| !reply.calls().is_empty()).last();
        first.is_some_and(|first| !self.outline(first).iter().any(blocks::is_thinking))
    }
}

/// Adds a field to the object that ends just before `end`.
fn add_field(body: &mut Vec<u8>, end: usize, field: &[u8]) {
    body.extend_from_slice(field);
    body[end - 1..].rotate_right(field.len());
}
