//! Writes a request in the `generateContent` protocol.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use serde_json::{Value, json};

use super::parts::{self, Dialect};
use crate::{
    client::{CommandSpec, Request, ToolChoice},
    error::Error,
    message::{Call, Message, Role},
    providers::{
        options::Options,
        wire::{
            CONTINUE, Round, SchemaForm, Turns, adapt_schema, dialect_hash, name_for_gemini,
            push_fields, push_item, push_json, push_value, settings_for, split_instructions,
            write_body,
        },
    },
};

const HEAD: &[u8] = br#"{"contents":["#;
const USER_TURN: &str = r#"{"role":"user","parts":["#;
const MODEL_TURN: &str = r#"{"role":"model","parts":["#;
/// The name in a result whose call is not in the request.
const UNKNOWN_COMMAND: &str = "unknown";

pub(super) struct Encoder {
    /// The protocol, endpoint and model: those who may see the opaque data of a reply.
    pub(super) origin: String,
    dialect: Dialect,
    is_vertex: bool,
    server_tools: Vec<Value>,
    message_key: u64,
    command_key: u64,
}

impl Encoder {
    pub(super) fn new(
        origin: String,
        dialect: Dialect,
        is_vertex: bool,
        server_tools: Vec<Value>,
    ) -> Self {
        Self {
            message_key: dialect_hash((&origin, dialect)),
            command_key: dialect_hash(SchemaForm::Gemini),
            origin,
            dialect,
            is_vertex,
            server_tools,
        }
    }

    pub(super) fn body(&self, request: Request<'_>, options: &Options) -> Result<Bytes, Error> {
        let (instructions, messages) = split_instructions(request, "Gemini")?;
        let server_tools = if request.is_one_off() {
            &[][..]
        } else {
            &self.server_tools
        };
        let has_commands = !request.commands().is_empty();
        let has_tools = has_commands || !server_tools.is_empty();
        let mut fields = self.fields(request, options)?;
        if has_commands && !server_tools.is_empty() && !self.is_vertex {
            fields["toolConfig"]["includeServerSideToolInvocations"] = true.into();
        }

        let write_round = |body: &mut Vec<u8>, round: Round<'_>| {
            self.write_round(body, round);
            Ok(())
        };
        let write_rest = |body: &mut Vec<u8>| {
            if !instructions.is_empty() {
                body.extend_from_slice(br#","systemInstruction":{"parts":["#);
                for message in &instructions {
                    push_item(body, &self.message(message));
                }
                body.extend_from_slice(b"]}");
            }
            if has_tools {
                self.write_tools(body, request.commands(), server_tools);
            }
            let left_out: &[&str] = if has_tools { &[] } else { &["toolConfig"] };
            push_fields(body, fields, &options.body_fields, left_out);
        };
        write_body(
            request,
            messages,
            self.message_key,
            HEAD,
            write_round,
            write_rest,
        )
    }

    fn write_tools(&self, body: &mut Vec<u8>, commands: &[CommandSpec], server_tools: &[Value]) {
        body.extend_from_slice(br#","tools":["#);
        if !commands.is_empty() {
            body.extend_from_slice(br#"{"functionDeclarations":["#);
            for spec in commands {
                push_item(body, self.command(spec));
            }
            body.extend_from_slice(b"]}");
        }
        for tool in server_tools {
            push_value(body, tool);
        }
        body.push(b']');
    }

    fn write_round(&self, body: &mut Vec<u8>, round: Round<'_>) {
        let mut turns = Turns::new(body);
        let mut calls: &[Call] = &[];
        let both_results =
            |a: &Message, b: &Message| a.role() == Role::Tool && b.role() == Role::Tool;
        for group in round.messages.chunk_by(both_results) {
            let message = &group[0];
            match message.role() {
                Role::Tool => self.write_results(&mut turns, calls, group),
                Role::System | Role::User => {
                    push_item(turns.list_of(Role::User, USER_TURN), &self.message(message));
                }
                Role::Assistant if self.message(message).is_empty() => {}
                Role::Assistant => {
                    if round.is_first && turns.is_empty() {
                        parts::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE, None);
                    }
                    push_item(
                        turns.list_of(Role::Assistant, MODEL_TURN),
                        &self.message(message),
                    );
                    calls = message.calls();
                }
            }
        }
        if round.ends_with_foreign_reply(&self.origin) {
            parts::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE, None);
        }
        turns.close();
    }

    /// The results have a turn to themselves. They go in the order of their calls, since that is
    /// all that pairs them where no ids are sent.
    fn write_results(&self, turns: &mut Turns<'_, Role>, calls: &[Call], results: &[Message]) {
        let mut results: Vec<&Message> = results.iter().collect();
        let mut calls: Vec<Option<&Call>> = calls.iter().map(Some).collect();
        let answers =
            |result: &&Message, call: &Option<&Call>| result.call_id() == call.map(Call::id);
        let are_in_order = results.len() == calls.len()
            && results
                .iter()
                .zip(&calls)
                .all(|(result, call)| answers(result, call));
        if !are_in_order {
            let positions: HashMap<_, _> = calls
                .iter()
                .enumerate()
                .map(|(position, call)| (call.map(Call::id), position))
                .collect();
            results.sort_by_key(|result| positions.get(&result.call_id()));
            calls = results
                .iter()
                .map(|result| calls[*positions.get(&result.call_id())?])
                .collect();
        }

        for (result, call) in results.iter().zip(calls) {
            let list = turns.list_of(Role::Tool, USER_TURN);
            push_item(list, br#"{"functionResponse":{"name":"#);
            push_json(
                list,
                &name_for_gemini(call.map_or(UNKNOWN_COMMAND, Call::name)),
            );
            list.extend_from_slice(&self.message(result));
        }
        for result in results.iter().filter(|result| result.has_media()) {
            let encode = || self.dialect.media_after_result(result);
            let media = result.encodings().get_or_encode(!self.message_key, encode);
            if !media.is_empty() {
                push_item(turns.list_of(Role::User, USER_TURN), &media);
            }
        }
    }

    fn message(&self, message: &Message) -> Arc<[u8]> {
        message
            .encodings()
            .get_or_encode(self.message_key, || match message.role() {
                Role::System | Role::User => parts::prompt(message),
                Role::Tool => self.dialect.result_after_name(message),
                Role::Assistant => {
                    let outline = message.opaque(&self.origin).and_then(Value::as_array);
                    self.dialect
                        .reply(message, outline.map_or(&[], Vec::as_slice))
                }
            })
    }

    fn command<'a>(&self, spec: &'a CommandSpec) -> &'a [u8] {
        spec.encodings().get_or_encode(self.command_key, || {
            let declaration = json!({
                "name": name_for_gemini(spec.name()),
                "description": spec.description(),
                "parametersJsonSchema": adapt_schema(spec.parameters(), SchemaForm::Gemini),
            });
            let mut bytes = Vec::new();
            push_json(&mut bytes, &declaration);
            bytes
        })
    }

    fn fields(&self, request: Request<'_>, options: &Options) -> Result<Value, Error> {
        let (settings, choice) = settings_for(request, &options.settings)?;
        let mut fields = json!({});
        if let Some(temperature) = settings.temperature() {
            fields["generationConfig"]["temperature"] = temperature.into();
        }
        if let Some(tokens) = settings.max_reply_tokens() {
            fields["generationConfig"]["maxOutputTokens"] = tokens.into();
        }
        if let Some(effort) = settings.reasoning_effort() {
            fields["generationConfig"]["thinkingConfig"] = self.dialect.generation.thinking(effort);
        }
        if let Some(choice) = choice {
            fields["toolConfig"]["functionCallingConfig"] = match choice {
                ToolChoice::Auto => json!({"mode": "AUTO"}),
                ToolChoice::None => json!({"mode": "NONE"}),
                ToolChoice::Required => json!({"mode": "ANY"}),
                ToolChoice::Command(name) => {
                    json!({"mode": "ANY", "allowedFunctionNames": [name_for_gemini(&name)]})
                }
            };
        }
        Ok(fields)
    }
}
