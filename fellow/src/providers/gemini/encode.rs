//! Writes a request in the `generateContent` protocol.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    decode::GenerateDecoder,
    models::Generation,
    parts::{self, Dialect},
};
use crate::{
    client::{CommandSpec, ToolChoice},
    error::Error,
    message::{Call, Message, Role},
    providers::{
        protocol::{Asked, Protocol},
        transport::Decoder,
        wire::{Body, CONTINUE, Fields, Round, Turns, name_for_gemini, push_value},
    },
    schema::forms::{SchemaForm, adapt_schema},
};

const USER_TURN: &str = r#"{"role":"user","parts":["#;
const MODEL_TURN: &str = r#"{"role":"model","parts":["#;
/// The name in a result whose call is not in the request.
const UNKNOWN_COMMAND: &str = "unknown";

pub(super) struct Generate {
    pub(super) dialect: Dialect,
    pub(super) is_vertex: bool,
}

impl Protocol for Generate {
    fn write_head(&self, body: &mut Body, asked: &Asked<'_>) -> Result<(), Error> {
        let instructions = asked.text_instructions("Gemini")?;
        let bytes = &mut body.bytes;
        bytes.push(b'{');
        if !instructions.is_empty() {
            bytes.extend_from_slice(br#""systemInstruction":{"parts":["#);
            for message in instructions {
                parts::push_prompt(bytes, message);
            }
            bytes.extend_from_slice(b"]},");
        }
        if asked.has_tools() {
            write_tools(bytes, asked);
        }
        bytes.extend_from_slice(br#""contents":["#);
        Ok(())
    }

    fn write_round(
        &self,
        body: &mut Body,
        round: Round<'_>,
        asked: &Asked<'_>,
    ) -> Result<(), Error> {
        let mut turns = Turns::new(&mut body.bytes);
        let mut calls: &[Call] = &[];
        let both_results =
            |a: &Message, b: &Message| a.role() == Role::Tool && b.role() == Role::Tool;
        for group in round.messages.chunk_by(both_results) {
            let message = &group[0];
            let outline = asked.outline(message);
            match message.role() {
                Role::Tool => self.write_results(&mut turns, calls, group),
                Role::System | Role::User => {
                    parts::push_prompt(turns.list_of(Role::User, USER_TURN), message);
                }
                Role::Assistant if parts::is_empty_reply(message, outline) => {}
                Role::Assistant => {
                    if round.is_first && turns.is_empty() {
                        parts::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE, None);
                    }
                    let list = turns.list_of(Role::Assistant, MODEL_TURN);
                    self.dialect.push_reply(list, message, outline);
                    calls = message.calls();
                }
            }
        }
        if round.ends_with_foreign_reply {
            parts::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE, None);
        }
        turns.close();
        Ok(())
    }

    fn write_fields(&self, fields: &mut Fields<'_>, asked: &Asked<'_>) -> Result<(), Error> {
        fields.set_unless_null("generationConfig", self.generation_config(asked));
        fields.set_unless_null("toolConfig", self.tool_config(asked));
        fields.set_if_some(parts::CONTINUATION, continuation(asked));
        if !asked.has_tools() {
            fields.leave_out("toolConfig");
        }
        Ok(())
    }

    fn decoder<'a>(&'a self, asked: &Asked<'a>, _: Option<u64>) -> Box<dyn Decoder + 'a> {
        Box::new(GenerateDecoder::new(
            asked.origin,
            asked.request.commands(),
            continuation(asked),
        ))
    }

    fn takes_output(&self, _: &CommandSpec, asked: &Asked<'_>) -> bool {
        !asked.has_tools() || self.dialect.model.generation == Generation::Third
    }

    fn is_unfinished(&self, reply: &Message, origin: &str) -> bool {
        parts::continuation(reply, origin).is_some()
    }
}

impl Generate {
    /// The results have a turn to themselves. They go in the order of their calls, since that is
    /// all that pairs them where no ids are sent.
    fn write_results(&self, turns: &mut Turns<'_, Role>, calls: &[Call], results: &[Message]) {
        let mut results: Vec<_> = results.iter().collect();
        let ids = calls.iter().map(|call| Some(call.id()));
        let mut names: Vec<_> = calls.iter().map(Call::name).collect();
        if !results
            .iter()
            .map(|result| result.call_id())
            .eq(ids.clone())
        {
            let positions: HashMap<_, _> = ids.zip(0_usize..).collect();
            let position = |result: &&Message| positions.get(&result.call_id()).copied();
            results.sort_by_key(position);
            let name = |result| position(result).map_or(UNKNOWN_COMMAND, |at| calls[at].name());
            names = results.iter().map(name).collect();
        }

        for (result, name) in results.iter().zip(names) {
            let list = turns.list_of(Role::Tool, USER_TURN);
            self.dialect.push_result(list, name, result);
        }
        for result in results {
            if !self.dialect.holds_media_of(result) {
                parts::push_media_of_result(turns.list_of(Role::User, USER_TURN), result);
            }
        }
    }

    fn generation_config(&self, asked: &Asked<'_>) -> Value {
        let settings = &asked.settings;
        let mut config = Value::Null;
        if let Some(temperature) = settings.temperature() {
            config["temperature"] = temperature.into();
        }
        if let Some(tokens) = settings.max_reply_tokens() {
            config["maxOutputTokens"] = tokens.into();
        }
        let thinking = self
            .dialect
            .model
            .thinking(settings.reasoning_effort(), settings.reasoning_summaries());
        if !thinking.is_null() {
            config["thinkingConfig"] = thinking;
        }
        if let Some(output) = asked.output() {
            config["responseMimeType"] = "application/json".into();
            config["responseJsonSchema"] = adapt_schema(output.parameters(), SchemaForm::Gemini);
        }
        config
    }

    fn tool_config(&self, asked: &Asked<'_>) -> Value {
        let mut config = Value::Null;
        if let Some(choice) = &asked.tool_choice {
            config["functionCallingConfig"] = match choice {
                ToolChoice::Auto => json!({"mode": "AUTO"}),
                ToolChoice::None => json!({"mode": "NONE"}),
                ToolChoice::Required => json!({"mode": "ANY"}),
                ToolChoice::Command(name) => {
                    json!({"mode": "ANY", "allowedFunctionNames": [name_for_gemini(name)]})
                }
            };
        }
        let mixes_tools = !asked.request.commands().is_empty() && !asked.server_tools().is_empty();
        if mixes_tools && !self.is_vertex {
            config["includeServerSideToolInvocations"] = true.into();
        }
        config
    }
}

fn continuation<'a>(asked: &Asked<'a>) -> Option<&'a str> {
    parts::continuation(asked.unfinished?, asked.origin)
}

fn write_tools(bytes: &mut Vec<u8>, asked: &Asked<'_>) {
    bytes.extend_from_slice(br#""tools":["#);
    if !asked.request.commands().is_empty() {
        bytes.extend_from_slice(br#"{"functionDeclarations":["#);
        for spec in asked.request.commands() {
            let name = name_for_gemini(spec.name());
            let mut declaration = json!({"name": name, "description": spec.description()});
            declaration["parametersJsonSchema"] =
                adapt_schema(spec.parameters(), SchemaForm::Gemini);
            push_value(bytes, &declaration);
        }
        bytes.extend_from_slice(b"]}");
    }
    for tool in asked.server_tools() {
        push_value(bytes, tool);
    }
    bytes.extend_from_slice(b"],");
}
