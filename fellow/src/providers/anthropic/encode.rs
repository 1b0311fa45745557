//! Writes a request in the Messages protocol, and places the marks for the prompt cache.

use std::hash::Hasher;

use fnv::FnvHasher;
use serde_json::{Value, json};

use super::{blocks, decode::MessagesDecoder, models::Model, strict::Allowance};
use crate::{
    client::{CommandSpec, ReasoningEffort, ToolChoice},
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
        if self.model.binds_thinking {
            body.digest = Some(0);
            absorb(&mut body.digest, &body.bytes);
        }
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
        let digest = &mut body.digest;
        let mut turns = Turns::new(&mut body.bytes);
        let mut input_ends_at = None;
        let go_on = |list: &mut Vec<u8>| blocks::push_text(list, CONTINUE);
        for message in round.messages {
            blocks::check_media(message)?;
            if message.role() != Role::Assistant {
                let input = |list: &mut Vec<u8>| match message.role() {
                    Role::Tool => blocks::push_result(list, message),
                    _ => blocks::push_prompt(list, message),
                };
                input_ends_at = Some(add(&mut turns, Role::User, digest, input));
                continue;
            }
            let outline = self.sound_blocks(asked.outline(message), *digest);
            if message.is_blank() && !outline.clone().any(blocks::is_sent_as_it_came) {
                continue;
            }
            if round.is_first && turns.is_empty() {
                add(&mut turns, Role::User, digest, go_on);
            }
            let reply = |list: &mut Vec<u8>| blocks::push_reply(list, message, outline);
            add(&mut turns, Role::Assistant, digest, reply);
        }
        if round.ends_with_foreign_reply {
            add(&mut turns, Role::User, digest, go_on);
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

        let is_forced = asked
            .tool_choice
            .as_ref()
            .is_some_and(ToolChoice::forces_a_call);
        if is_forced && !self.model.takes_forced_calls {
            return Err(Error::setup(format!(
                "`{}` cannot be made to call a command: leave the tool choice out, and ask for the \
                 call in the instructions",
                asked.options.model
            )));
        }
        let mut effort = settings.reasoning_effort();
        if self.model.thinks_on_a_budget() && (is_forced || turn_began_without_thinking(asked)) {
            effort = effort.and(Some(ReasoningEffort::None));
        }
        let (thinking, level) =
            self.model
                .thinking(effort, settings.reasoning_summaries(), max_tokens)?;
        let thinks = effort.is_some_and(|effort| effort != ReasoningEffort::None);
        if self.model.takes_temperature && !(thinks && self.model.is_claude) {
            fields.set_if_some("temperature", settings.temperature());
        }
        fields.set_unless_null("thinking", thinking);
        fields.set_unless_null("output_config", output_config(level, asked)?);
        if asked.extras.contains(Extras::CONTAINER) {
            fields.set_if_some("container", last_container(asked));
        }
        fields.set_if_some("tool_choice", asked.tool_choice.as_ref().map(tool_choice));
        if !asked.has_tools() {
            fields.leave_out("tool_choice");
        }
        Ok(())
    }

    fn decoder<'a>(&'a self, asked: &Asked<'a>, digest: Option<u64>) -> Box<dyn Decoder + 'a> {
        Box::new(MessagesDecoder::new(asked.origin, digest))
    }

    /// The server's own tools cite their sources, which does not go with a schema.
    fn takes_output(&self, output: &CommandSpec, asked: &Asked<'_>) -> bool {
        self.model.takes_schemas
            && asked.server_tools().is_empty()
            && output_schema(output).is_some()
    }

    fn cache_mark(&self) -> &'static [u8] {
        CACHE_MARK
    }
}

impl Messages {
    /// The blocks of a reply's outline, less the thinking that would be refused: that which the
    /// token limit cut off before its signature, and that which followed something else than it
    /// does now, as after a summary or a change of the tools.
    fn sound_blocks<'a>(
        &self,
        outline: &'a [Value],
        digest: Option<u64>,
    ) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
        let written_after = blocks::noted(outline, blocks::PREFIX);
        let is_stale = written_after
            .zip(digest)
            .is_some_and(|(then, now)| then != format!("{now:x}"));
        let is_claude = self.model.is_claude;
        let is_refused = move |block: &Value| {
            (is_stale && blocks::is_thinking(block)) || (is_claude && blocks::is_unsigned(block))
        };
        outline.iter().filter(move |block| !is_refused(block))
    }

    /// What is written to the cache costs more, and nothing would read a one-off request there.
    fn marks(&self, asked: &Asked<'_>) -> bool {
        self.caches && !asked.request.is_one_off()
    }
}

/// Adds blocks to a turn of this role, and to the digest. It gives the place where they end.
fn add(
    turns: &mut Turns<'_, Role>,
    role: Role,
    digest: &mut Option<u64>,
    write: impl FnOnce(&mut Vec<u8>),
) -> usize {
    let opening = if role == Role::User {
        USER_TURN
    } else {
        ASSISTANT_TURN
    };
    let list = turns.list_of(role, opening);
    let start = list.len();
    write(list);
    absorb(digest, &list[start..]);
    list.len()
}

/// The digest is stored, so this hash must stay the same from one release to the next.
fn absorb(digest: &mut Option<u64>, bytes: &[u8]) {
    if let Some(digest) = digest {
        let mut hasher = FnvHasher::with_key(*digest);
        hasher.write(bytes);
        *digest = hasher.finish();
    }
}

/// The first commands that fit what the output leaves of the server's limits are strict.
fn tools(asked: &Asked<'_>) -> impl Iterator<Item = Value> {
    let mut allowance = Allowance::FULL;
    if let Some(output) = asked.output() {
        allowance.take(output.parameters());
    }
    asked.request.commands().iter().map(move |spec| {
        let mut tool = json!({"name": spec.name(), "description": spec.description()});
        if asked.extras.contains(Extras::STRICT_TOOLS)
            && let Some(strict) = allowance.take_tool(spec.parameters())
        {
            tool["input_schema"] = strict;
            tool["strict"] = true.into();
        } else {
            tool["input_schema"] = adapt_schema(spec.parameters(), SchemaForm::Anthropic);
        }
        // Without this, the server holds each argument back until it is whole.
        if asked.extras.contains(Extras::EAGER_ARGUMENTS) {
            tool["eager_input_streaming"] = true.into();
        }
        tool
    })
}

fn output_schema(output: &CommandSpec) -> Option<Value> {
    let mut allowance = Allowance::FULL;
    allowance.take(output.parameters())
}

fn output_config(effort: Option<ReasoningEffort>, asked: &Asked<'_>) -> Result<Value, Error> {
    let mut config = Value::Null;
    if let Some(effort) = effort {
        config["effort"] = json!(effort);
    }
    if let Some(output) = asked.output() {
        let why = "Claude cannot be held to the schema of this output: use `OutputMode::Call`";
        let schema = output_schema(output).ok_or_else(|| Error::setup(why))?;
        config["format"] = json!({"type": "json_schema", "schema": schema});
    }
    Ok(config)
}

fn last_container<'a>(asked: &Asked<'a>) -> Option<&'a str> {
    let mut messages = asked.messages.iter().rev();
    messages.find_map(|message| blocks::noted(asked.outline(message), blocks::CONTAINER))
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
