//! Writes a request in the Messages protocol, and places the marks for the prompt cache.

use serde_json::{Value, json};

use super::{blocks, decode::MessagesDecoder, models::Model};
use crate::{
    client::{ReasoningEffort, ToolChoice},
    error::Error,
    message::Role,
    providers::{
        protocol::{Asked, Protocol},
        transport::{Decoder, Extras},
        wire::{Body, CONTINUE, Fields, Round, Turns, insert_field, push_value},
    },
    schema::forms::{SchemaForm, adapt_schema},
};

const USER_TURN: &str = r#"{"role":"user","content":["#;
const ASSISTANT_TURN: &str = r#"{"role":"assistant","content":["#;
const CACHE_MARK: &[u8] = br#","cache_control":{"type":"ephemeral"}"#;

pub(super) struct Messages {
    /// It names the model or, where the URL does that, the protocol's version.
    pub(super) first_field: String,
    pub(super) model: Model,
    pub(super) caches: bool,
}

impl Protocol for Messages {
    fn write_head(&self, body: &mut Body, asked: &Asked<'_>) -> Result<(), Error> {
        let instructions = asked.text_instructions("Anthropic's protocol")?;
        let bytes = &mut body.bytes;
        bytes.push(b'{');
        bytes.extend_from_slice(self.first_field.as_bytes());
        // The server reads tools, then instructions, then messages. A mark at the end of the first
        // two lets every conversation of an agent share them.
        let mut shared_ends_at = None;
        if asked.has_tools() {
            bytes.extend_from_slice(br#","tools":["#);
            for tool in asked.server_tools() {
                push_value(bytes, tool);
            }
            for tool in tools(asked) {
                push_value(bytes, &tool);
                shared_ends_at = Some(bytes.len());
            }
            bytes.push(b']');
        }
        if !instructions.is_empty() {
            bytes.extend_from_slice(br#","system":["#);
            for message in instructions {
                blocks::push_prompt(bytes, message);
            }
            shared_ends_at = Some(bytes.len());
            bytes.push(b']');
        }
        if let Some(end) = shared_ends_at.filter(|_| self.marks(asked)) {
            insert_field(bytes, end, CACHE_MARK);
        }
        bytes.extend_from_slice(br#","messages":["#);
        Ok(())
    }

    /// Marks the end of this request, and the end of the one before it. The server looks for a
    /// cached prefix only 20 blocks back from a mark, and a reply with many calls is longer.
    fn write_round(
        &self,
        body: &mut Body,
        round: Round<'_>,
        asked: &Asked<'_>,
    ) -> Result<(), Error> {
        let mut turns = Turns::new(&mut body.bytes);
        let mut input_ends_at = None;
        for message in round.messages {
            blocks::check_media(message)?;
            if message.role() != Role::Assistant {
                let list = turns.list_of(Role::User, USER_TURN);
                if message.role() == Role::Tool {
                    blocks::push_result(list, message);
                } else {
                    blocks::push_prompt(list, message);
                }
                input_ends_at = Some(list.len());
                continue;
            }
            // The token limit can cut thinking off before its signature.
            let is_sent = |block: &&Value| !(self.model.is_claude && blocks::is_unsigned(block));
            let outline = asked.outline(message).iter().filter(is_sent);
            if message.is_blank() && !outline.clone().any(blocks::is_sent_as_it_came) {
                continue;
            }
            if round.is_first && turns.is_empty() {
                blocks::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE);
            }
            let list = turns.list_of(Role::Assistant, ASSISTANT_TURN);
            blocks::push_reply(list, message, outline);
        }
        if round.ends_with_foreign_reply {
            blocks::push_text(turns.list_of(Role::User, USER_TURN), CONTINUE);
        }
        turns.close();
        if self.marks(asked) {
            body.mark_round(input_ends_at);
        }
        Ok(())
    }

    fn write_fields(&self, fields: &mut Fields<'_>, asked: &Asked<'_>) -> Result<(), Error> {
        let settings = &asked.settings;
        let max_tokens = settings
            .max_reply_tokens()
            .unwrap_or(self.model.default_max_tokens);
        fields.set("max_tokens", max_tokens);
        fields.set("stream", asked.options.stream);
        fields.set_if_some("temperature", settings.temperature());
        let is_forced = matches!(
            asked.tool_choice,
            Some(ToolChoice::Required | ToolChoice::Command(_))
        );
        if let Some(mut effort) = settings.reasoning_effort() {
            if self.model.thinks_on_a_budget() && (is_forced || turn_began_without_thinking(asked))
            {
                effort = ReasoningEffort::None;
            }
            self.model.ask_for(effort, max_tokens, fields)?;
        }
        fields.set_if_some("tool_choice", asked.tool_choice.as_ref().map(tool_choice));
        if !asked.has_tools() {
            fields.leave_out("tool_choice");
        }
        Ok(())
    }

    fn decoder<'a>(&'a self, asked: &Asked<'a>) -> Box<dyn Decoder + 'a> {
        Box::new(MessagesDecoder::new(asked.origin))
    }

    fn cache_mark(&self) -> &'static [u8] {
        CACHE_MARK
    }
}

impl Messages {
    /// What is written to the cache costs more, and nothing would read a one-off request there.
    fn marks(&self, asked: &Asked<'_>) -> bool {
        self.caches && !asked.request.is_one_off()
    }
}

fn tools(asked: &Asked<'_>) -> impl Iterator<Item = Value> {
    asked.request.commands().iter().map(|spec| {
        let mut tool = json!({"name": spec.name(), "description": spec.description()});
        tool["input_schema"] = adapt_schema(spec.parameters(), SchemaForm::Anthropic);
        // Without this, the server holds each argument back until it is whole.
        if asked.extras.contains(Extras::EAGER_ARGUMENTS) {
            tool["eager_input_streaming"] = true.into();
        }
        tool
    })
}

fn tool_choice(choice: &ToolChoice) -> Value {
    match choice {
        ToolChoice::Auto => json!({"type": "auto"}),
        ToolChoice::None => json!({"type": "none"}),
        ToolChoice::Required => json!({"type": "any"}),
        ToolChoice::Command(name) => json!({"type": "tool", "name": name}),
    }
}

/// A model with a budget cannot start to think in the middle of a turn of calls, such as one that
/// another provider began: "Expected `thinking` or `redacted_thinking`, but found `tool_use`".
fn turn_began_without_thinking(asked: &Asked<'_>) -> bool {
    let messages = asked.messages.iter().rev();
    let replies = messages.filter(|message| message.role() == Role::Assistant);
    let first = replies.take_while(|reply| !reply.calls().is_empty()).last();
    first.is_some_and(|first| !asked.outline(first).iter().any(blocks::is_thinking))
}
