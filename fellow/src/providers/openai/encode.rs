//! Writes a request in one of OpenAI's protocols, adapted to the server's habits.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use fellow_openai::{self as wire, Dialect};
use serde_json::Value;

use super::habits::{Documents, Habits};
use crate::{
    client::{CommandSpec, ReasoningEffort, Reply, Request, ToolChoice},
    error::Error,
    message::{Call, Document, Message, Part, Role, arguments::without_optional_nulls},
    providers::{
        options::Options,
        wire::{
            CONTINUE, NO_OUTPUT, NO_REPLY, PDF, Round, SchemaForm, adapt_schema, cannot_take,
            dialect_hash, media_type_of, name_for_gemini, push_fields, push_item, settings_for,
            write_body,
        },
    },
};

/// Servers refuse these in a request without tools.
const TOOL_FIELDS: [&str; 2] = ["tool_choice", "parallel_tool_calls"];

pub(super) struct Encoder {
    /// The protocol, endpoint and model: those who may see the opaque data of a reply.
    pub(super) origin: String,
    provider: &'static str,
    dialect: Dialect,
    habits: Habits,
    /// Everything up to the first message.
    head: Vec<u8>,
    cache_keys: CacheKeys,
}

/// What each kind of encoding is cached under.
struct CacheKeys {
    command: u64,
    message: u64,
    media: u64,
}

/// Who spoke last, for a server that demands that roles alternate.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Speaker {
    Nobody,
    User,
    Model,
}

/// The list of messages, while a round is added to it.
struct List<'a> {
    encoder: &'a Encoder,
    body: &'a mut Vec<u8>,
    last: Speaker,
}

impl Encoder {
    pub(super) fn new(
        model: &str,
        origin: String,
        provider: &'static str,
        dialect: Dialect,
        habits: Habits,
    ) -> Self {
        let list = dialect.protocol.list_name();
        let message = dialect_hash((dialect, habits, &origin));
        Self {
            origin,
            provider,
            dialect,
            habits,
            head: format!("{{\"model\":{},\"{list}\":[", Value::from(model)).into(),
            cache_keys: CacheKeys {
                command: dialect_hash((dialect, habits)),
                message,
                media: !message,
            },
        }
    }

    /// The commands that the server knows by other names.
    pub(super) fn renamed<'a>(&self, request: Request<'a>) -> &'a [CommandSpec] {
        if self.habits.schemas == SchemaForm::Gemini {
            request.commands()
        } else {
            &[]
        }
    }

    pub(super) fn body(
        &self,
        request: Request<'_>,
        options: &Options,
        ask_for_encrypted_reasoning: bool,
    ) -> Result<Bytes, Error> {
        let (settings, choice) = settings_for(request, &options.settings)?;
        let chosen_name = match &choice {
            Some(ToolChoice::Command(name)) => self.name(name),
            _ => Cow::default(),
        };
        let settings = wire::Settings {
            stream: options.stream,
            ask_for_usage: self.habits.takes_stream_options,
            ask_for_encrypted_reasoning,
            temperature: settings.temperature(),
            max_tokens: settings.max_reply_tokens(),
            max_completion_tokens: self.habits.wants_max_completion_tokens,
            reasoning_effort: settings.reasoning_effort().map(effort_name),
            tool_choice: choice.as_ref().map(|choice| match choice {
                ToolChoice::Auto => wire::ToolChoice::Auto,
                ToolChoice::None => wire::ToolChoice::None,
                ToolChoice::Required => wire::ToolChoice::Required,
                ToolChoice::Command(_) => wire::ToolChoice::Named(&chosen_name),
            }),
        };

        let mut head = self.head.clone();
        let instructions = request.instructions().map_or(&[][..], std::slice::from_ref);
        List::new(self, &mut head, Speaker::Nobody).add(instructions)?;
        let write_round = |body: &mut Vec<u8>, round: Round<'_>| {
            let last = if round.is_first {
                Speaker::Nobody
            } else {
                Speaker::User
            };
            let mut list = List::new(self, body, last);
            list.add(round.messages)?;
            if round.ends_with_foreign_reply(&self.origin) {
                list.make_way_for(Speaker::Model);
            }
            Ok(())
        };
        let write_rest = |body: &mut Vec<u8>| {
            let fields = settings.fields(self.dialect.protocol);
            if request.commands().is_empty() {
                return push_fields(body, fields, &options.body_fields, &TOOL_FIELDS);
            }
            body.extend_from_slice(br#","tools":["#);
            for spec in request.commands() {
                push_item(body, self.command(spec));
            }
            body.push(b']');
            push_fields(body, fields, &options.body_fields, &[]);
        };
        write_body(
            request,
            request.messages(),
            self.cache_keys.message,
            &head,
            write_round,
            write_rest,
        )
    }

    /// A strict model must write null for each field that it leaves out. This takes those nulls
    /// away again, so that the fields get their defaults.
    pub(super) fn without_forced_nulls(&self, reply: Reply, commands: &[CommandSpec]) -> Reply {
        if !self.dialect.strict {
            return reply;
        }
        let as_meant = |call: &Call| {
            let spec = commands.iter().find(|spec| spec.name() == call.name())?;
            let arguments = without_optional_nulls(call.raw_arguments(), spec.parameters())?;
            if !self
                .dialect
                .is_strict(&adapt_schema(spec.parameters(), self.habits.schemas))
            {
                return None;
            }
            Some(Call::new(call.id(), call.name(), arguments))
        };
        let calls = reply.message().calls().iter();
        let calls = calls
            .map(|call| as_meant(call).unwrap_or_else(|| call.clone()))
            .collect();
        reply.map_message(|message| message.with_calls(calls))
    }

    fn name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.habits.schemas == SchemaForm::Gemini {
            name_for_gemini(name)
        } else {
            name.into()
        }
    }

    fn command<'a>(&self, spec: &'a CommandSpec) -> &'a [u8] {
        spec.encodings().get_or_encode(self.cache_keys.command, || {
            let parameters = adapt_schema(spec.parameters(), self.habits.schemas);
            self.dialect
                .tool(&self.name(spec.name()), spec.description(), &parameters)
        })
    }

    /// Encodes the message as the wire crate sees it, said by `role`.
    fn encode(
        &self,
        message: &Message,
        role: Role,
        encode: impl Fn(&wire::Message<'_>) -> Vec<u8>,
    ) -> Vec<u8> {
        let texts: Vec<_> = message.documents().map(as_text).collect();
        let mut texts = texts.iter();
        let mut parts = Vec::with_capacity(message.parts().len());
        for part in message.parts() {
            parts.push(match part {
                Part::Text(text) => wire::Part::Text(text),
                Part::Image(image) => wire::Part::Image(image.url()),
                Part::Document(document) => match texts.next() {
                    Some(Some(text)) => wire::Part::Text(text),
                    _ => as_file(document),
                },
            });
        }
        if role == Role::Tool && !self.habits.takes_empty_results && message.is_blank() {
            parts = vec![wire::Part::Text(NO_OUTPUT)];
        }

        let ids_and_names: Vec<_> = message
            .calls()
            .iter()
            .map(|call| (self.habits.ids.adapt(call.id()), self.name(call.name())))
            .collect();
        let calls = message.calls().iter().zip(&ids_and_names);
        let calls = calls.map(|(call, (id, name))| wire::Call {
            id,
            name,
            arguments: call.arguments(),
        });
        let call_id = self.habits.ids.adapt(message.call_id().unwrap_or_default());
        encode(&wire::Message {
            role: wire_role(role, &call_id),
            parts,
            calls: calls.collect(),
            opaque: message.opaque(&self.origin),
        })
    }

    fn check_documents(&self, message: &Message) -> Result<(), Error> {
        if self.habits.documents != Documents::NotAtAll {
            return Ok(());
        }
        match message
            .documents()
            .find(|document| document.text().is_none())
        {
            Some(document) => Err(cannot_take(
                &format!("`{}` in this protocol", self.provider),
                &format!("a document of the type `{}`", document.media_type()),
                "send its text, or use another provider",
            )),
            None => Ok(()),
        }
    }
}

impl<'a> List<'a> {
    fn new(encoder: &'a Encoder, body: &'a mut Vec<u8>, last: Speaker) -> Self {
        Self {
            encoder,
            body,
            last,
        }
    }

    fn add(&mut self, messages: &[Message]) -> Result<(), Error> {
        let encoder = self.encoder;
        let dialect = encoder.dialect;
        // Nothing may come between the results of one turn, so their media wait until after them.
        let mut waiting_media = Vec::new();
        for message in messages {
            encoder.check_documents(message)?;
            let role = message.role();
            if role != Role::Tool {
                self.add_as_user(&mut waiting_media);
            }
            let alternates = encoder.habits.alternates_roles;
            if alternates && role == Role::System && self.last != Speaker::Nobody {
                let encoded = encoder.encode(message, Role::User, |said| dialect.message(said));
                self.add_as_user(&mut vec![encoded.into()]);
                continue;
            }
            match role {
                Role::Assistant if alternates && message.is_blank() => continue,
                Role::Assistant => self.make_way_for(Speaker::Model),
                Role::User => self.make_way_for(Speaker::User),
                Role::Tool => self.last = Speaker::User,
                Role::System => {}
            }

            let cache = message.encodings();
            let whole = || encoder.encode(message, role, |said| dialect.message(said));
            push_item(
                self.body,
                &cache.get_or_encode(encoder.cache_keys.message, whole),
            );
            if message.has_media() && !dialect.carries_media(wire_role(role, "")) {
                let media = || encoder.encode(message, role, |said| dialect.media(said));
                waiting_media.push(cache.get_or_encode(encoder.cache_keys.media, media));
            }
        }
        self.add_as_user(&mut waiting_media);
        Ok(())
    }

    fn add_as_user(&mut self, encoded: &mut Vec<Arc<[u8]>>) {
        for message in encoded.drain(..).filter(|message| !message.is_empty()) {
            self.make_way_for(Speaker::User);
            push_item(self.body, &message);
        }
    }

    /// Lets the other side say something first, if the server would not let `next` speak now.
    fn make_way_for(&mut self, next: Speaker) {
        let last = std::mem::replace(&mut self.last, next);
        if !self.encoder.habits.alternates_roles {
            return;
        }
        let stand_in = match (last, next) {
            (Speaker::User, Speaker::User) => wire::Message::plain(wire::Role::Assistant, NO_REPLY),
            (Speaker::Nobody | Speaker::Model, Speaker::Model) => {
                wire::Message::plain(wire::Role::User, CONTINUE)
            }
            _ => return,
        };
        push_item(self.body, &self.encoder.dialect.message(&stand_in));
    }
}

fn wire_role(role: Role, call_id: &str) -> wire::Role<'_> {
    match role {
        Role::System => wire::Role::System,
        Role::User => wire::Role::User,
        Role::Assistant => wire::Role::Assistant,
        Role::Tool => wire::Role::Tool(call_id),
    }
}

/// Chat takes no file but a PDF, so a document of text goes as text.
fn as_text(document: &Document) -> Option<String> {
    let text = document.text()?;
    Some(match document.name() {
        Some(name) => format!("[Document {name}]\n{text}"),
        None => format!("[Document]\n{text}"),
    })
}

fn as_file(document: &Document) -> wire::Part<'_> {
    // OpenAI demands a name, and goes by its ending.
    let is_pdf = media_type_of(document.media_type()) == PDF;
    wire::Part::Document {
        name: document
            .name()
            .unwrap_or(if is_pdf { "document.pdf" } else { "document" }),
        media_type: document.media_type(),
        data: document.base64(),
    }
}

fn effort_name(effort: ReasoningEffort) -> &'static str {
    match effort {
        ReasoningEffort::None => "none",
        ReasoningEffort::Minimal => "minimal",
        ReasoningEffort::Low => "low",
        ReasoningEffort::Medium => "medium",
        ReasoningEffort::High => "high",
        ReasoningEffort::XHigh => "xhigh",
        ReasoningEffort::Max => "max",
    }
}
