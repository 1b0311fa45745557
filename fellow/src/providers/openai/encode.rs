//! Writes a request in one of OpenAI's protocols, adapted to the server's habits.

use std::borrow::Cow;

use fellow_openai::{chat::StreamOptions, strict_form};
use serde_json::{Value, json};

use super::{
    api::Api,
    chat::ChatDecoder,
    habits::Habits,
    messages::{List, Speaker},
    models::Model,
    responses::ResponsesDecoder,
};
use crate::{
    client::{CommandSpec, Finish, ReasoningEffort, Reply, ToolChoice},
    error::Error,
    message::{Call, arguments::without_optional_nulls},
    providers::{
        preset::Provider,
        protocol::{Asked, Protocol},
        transport::{Decoder, Extras},
        wire::{Body, Fields, Round, name_for_gemini, push_json, push_value},
    },
    schema::forms::{SchemaForm, adapt_schema},
};

/// One of the two protocols, as one server speaks it.
pub(super) struct Dialect {
    pub(super) api: Api,
    pub(super) provider: Provider,
    pub(super) habits: Habits,
    /// It is known only where the server is known to run OpenAI's own models.
    pub(super) model: Option<Model>,
    /// Whether to claim strict mode for the commands that can meet its rules.
    pub(super) strict: bool,
}

impl Protocol for Dialect {
    fn write_head(&self, body: &mut Body, asked: &Asked<'_>) -> Result<(), Error> {
        let bytes = &mut body.bytes;
        bytes.extend_from_slice(br#"{"model":"#);
        push_json(bytes, &asked.options.model);
        if asked.has_tools() {
            bytes.extend_from_slice(br#","tools":["#);
            for spec in asked.request.commands() {
                push_value(bytes, &self.tool(spec));
            }
            for tool in asked.server_tools() {
                push_value(bytes, tool);
            }
            bytes.push(b']');
        }
        bytes.extend_from_slice(match self.api {
            Api::Chat => br#","messages":["#,
            Api::Responses => br#","input":["#,
        });
        List::new(self, asked.origin, bytes, Speaker::Host).add(asked.instructions())
    }

    fn write_round(
        &self,
        body: &mut Body,
        round: Round<'_>,
        asked: &Asked<'_>,
    ) -> Result<(), Error> {
        let last = if round.is_first {
            Speaker::Nobody
        } else {
            Speaker::User
        };
        let mut list = List::new(self, asked.origin, &mut body.bytes, last);
        list.add(round.messages)?;
        if round.ends_with_foreign_reply {
            list.make_way_for(Speaker::Model);
        }
        Ok(())
    }

    fn write_fields(&self, fields: &mut Fields<'_>, asked: &Asked<'_>) -> Result<(), Error> {
        let settings = &asked.settings;
        let effort = settings
            .reasoning_effort()
            .and_then(|effort| self.effort(effort));
        fields.set("stream", asked.options.stream);
        if self
            .model
            .is_none_or(|model| model.takes_temperature(effort))
        {
            fields.set_if_some("temperature", settings.temperature());
        }
        let limit = match self.api {
            Api::Chat if self.habits.wants_max_completion_tokens => "max_completion_tokens",
            Api::Chat => "max_tokens",
            Api::Responses => "max_output_tokens",
        };
        fields.set_if_some(limit, settings.max_reply_tokens());
        let format = asked.output().map(|output| self.format(output));
        match self.api {
            Api::Chat => {
                fields.set_if_some("reasoning_effort", effort);
                fields.set_if_some("response_format", format);
                if asked.options.stream && self.habits.takes_stream_options {
                    fields.set(
                        "stream_options",
                        StreamOptions {
                            include_usage: true,
                        },
                    );
                }
            }
            Api::Responses => {
                fields.set("store", false);
                fields.set_unless_null("reasoning", self.reasoning(effort, asked));
                fields.set_if_some("text", format.map(|format| json!({"format": format})));
                if asked.extras.contains(Extras::ENCRYPTED_REASONING) {
                    fields.set("include", ["reasoning.encrypted_content"]);
                }
            }
        }
        if let Some(choice) = &asked.tool_choice {
            fields.set("tool_choice", self.tool_choice(choice));
        }
        // Servers refuse these in a request without tools.
        if !asked.has_tools() {
            fields.leave_out("tool_choice");
            fields.leave_out("parallel_tool_calls");
        }
        Ok(())
    }

    fn decoder<'a>(&'a self, asked: &Asked<'a>, _: Option<u64>) -> Box<dyn Decoder + 'a> {
        let renamed = match self.habits.schemas {
            SchemaForm::Gemini => asked.request.commands(),
            _ => &[],
        };
        match self.api {
            Api::Chat => Box::new(ChatDecoder::new(asked.origin, renamed)),
            Api::Responses => Box::new(ResponsesDecoder::new(asked.origin)),
        }
    }

    /// Other servers put the whole reply under the schema's grammar, so no call can be written.
    fn takes_output(&self, output: &CommandSpec, asked: &Asked<'_>) -> bool {
        self.habits.takes_output_schemas
            && (self.model.is_some() || !asked.has_tools())
            && strict_form(&self.schema(output)).is_some()
    }

    /// A strict model must write null for each field that it leaves out. This takes those nulls
    /// away again, so that the fields get their defaults.
    fn as_meant(&self, mut reply: Reply, asked: &Asked<'_>) -> Reply {
        if let Some(output) = asked.output()
            && reply.finish() == Finish::Complete
            && let Some(answer) = self.without_forced_nulls(&reply.message().text(), output)
        {
            reply = reply.map_message(|message| message.with_text(answer));
        }
        if !self.strict {
            return reply;
        }
        let as_meant = |call: &Call| {
            let mut commands = asked.request.commands().iter();
            let spec = commands.find(|spec| spec.name() == call.name())?;
            let arguments = self.without_forced_nulls(call.raw_arguments(), spec)?;
            Some(Call::new(call.id(), call.name(), arguments))
        };
        let calls = reply.message().calls().iter();
        let calls = calls
            .map(|call| as_meant(call).unwrap_or_else(|| call.clone()))
            .collect();
        reply.map_message(|message| message.with_calls(calls))
    }
}

impl Dialect {
    /// The name by which the server knows a command. Gemini's endpoint speaks only Chat.
    pub(super) fn name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        match (self.habits.schemas, self.api) {
            (SchemaForm::Gemini, Api::Chat) => name_for_gemini(name),
            _ => name.into(),
        }
    }

    fn effort(&self, wanted: ReasoningEffort) -> Option<ReasoningEffort> {
        match (self.model, self.api, wanted) {
            (None, ..) => Some(wanted),
            // OpenAI's Chat refuses this with every model.
            (Some(model), Api::Chat, ReasoningEffort::Max) => model.effort(ReasoningEffort::XHigh),
            (Some(model), ..) => model.effort(wanted),
        }
    }

    fn reasoning(&self, effort: Option<ReasoningEffort>, asked: &Asked<'_>) -> Value {
        let mut reasoning = Value::Null;
        if let Some(effort) = effort {
            reasoning["effort"] = json!(effort);
        }
        if asked.settings.reasoning_summaries() == Some(true)
            && self.model.is_none_or(Model::can_reason)
        {
            reasoning["summary"] = "auto".into();
        }
        reasoning
    }

    fn format(&self, output: &CommandSpec) -> Value {
        let schema = self.schema(output);
        let strict = strict_form(&schema);
        let mut format = json!({"name": output.name(), "strict": strict.is_some()});
        format["schema"] = strict.unwrap_or(schema);
        self.typed("json_schema", format)
    }

    fn schema(&self, spec: &CommandSpec) -> Value {
        adapt_schema(spec.parameters(), self.habits.schemas)
    }

    fn without_forced_nulls(&self, json: &str, spec: &CommandSpec) -> Option<String> {
        let without = without_optional_nulls(json, spec.parameters())?;
        strict_form(&self.schema(spec)).map(|_| without)
    }

    fn tool(&self, spec: &CommandSpec) -> Value {
        let schema = self.schema(spec);
        let strict = if self.strict {
            strict_form(&schema)
        } else {
            None
        };
        let is_strict = strict.is_some();
        let mut tool = json!({"name": self.name(spec.name()), "description": spec.description()});
        tool["parameters"] = strict.unwrap_or(schema);
        // Responses may turn strict mode on unless it is told not to.
        if is_strict || self.api == Api::Responses {
            tool["strict"] = is_strict.into();
        }
        self.typed("function", tool)
    }

    fn tool_choice(&self, choice: &ToolChoice) -> Value {
        match choice {
            ToolChoice::Auto => "auto".into(),
            ToolChoice::None => "none".into(),
            ToolChoice::Required => "required".into(),
            ToolChoice::Command(name) => self.typed("function", json!({"name": self.name(name)})),
        }
    }

    /// Responses has the type among the other fields. Chat has those under the type's name.
    fn typed(&self, kind: &str, fields: Value) -> Value {
        let mut typed = match self.api {
            Api::Chat => Value::from_iter([(kind, fields)]),
            Api::Responses => fields,
        };
        typed["type"] = kind.into();
        typed
    }
}
