//! Spans, named and attributed by OpenTelemetry's conventions for generative AI.

use serde_json::{Value, json};
use tracing::{Span, field::Empty, info_span};

use crate::{
    client::{Client, Finish, Reply, Request, Usage},
    error::Error,
    message::{Call, Message, Part, Role},
    text::excerpt,
};

pub(crate) fn run_span(
    name: Option<&str>,
    client: &dyn Client,
    conversation: Option<&str>,
) -> Span {
    info_span!(
        target: "fellow",
        "invoke_agent",
        otel.name = name.map(|name| format!("invoke_agent {name}")),
        otel.kind = "internal",
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = name,
        gen_ai.provider.name = client.provider(),
        gen_ai.request.model = client.model(),
        gen_ai.conversation.id = conversation,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_write.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
    )
}

pub(crate) fn request_span(
    client: &dyn Client,
    request: Request<'_>,
    conversation: Option<&str>,
    content: bool,
) -> Span {
    let settings = request.settings();
    let instructions = if content {
        request.instructions()
    } else {
        None
    };
    info_span!(
        target: "fellow",
        "chat",
        otel.name = format!("chat {}", client.model()),
        otel.kind = "client",
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = client.provider(),
        gen_ai.request.model = client.model(),
        gen_ai.conversation.id = conversation,
        gen_ai.request.temperature = settings.temperature(),
        gen_ai.request.max_tokens = settings.max_reply_tokens().map(i64::from),
        gen_ai.response.id = Empty,
        gen_ai.response.model = Empty,
        gen_ai.response.finish_reasons = Empty,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_write.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        gen_ai.system_instructions = instructions.map(|message| parts(message).to_string()),
        gen_ai.input.messages = if content { Some(messages(request.messages()).to_string()) } else { None },
        gen_ai.output.messages = Empty,
    )
}

pub(crate) fn call_span<'a>(
    call: &Call,
    description: impl Fn() -> Option<&'a str>,
    content: bool,
) -> Span {
    info_span!(
        target: "fellow",
        "execute_tool",
        otel.name = format!("execute_tool {}", call.name()),
        otel.kind = "internal",
        otel.status_code = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = call.name(),
        "gen_ai.tool.type" = "function",
        gen_ai.tool.description = description(),
        gen_ai.tool.call.id = call.id(),
        gen_ai.tool.call.arguments = if content { Some(call.arguments()) } else { None },
        gen_ai.tool.call.result = Empty,
    )
}

pub(crate) fn record_result(span: &Span, text: &str, is_error: bool, content: bool) {
    if content {
        span.record("gen_ai.tool.call.result", text);
    }
    if is_error {
        record_failure(span, "command_error");
    }
}

pub(crate) fn record_reply(span: &Span, reply: &Reply, content: bool) {
    if span.is_disabled() {
        return;
    }
    let finish = match reply.finish() {
        Finish::Length | Finish::WindowFull => "length",
        Finish::BadCall | Finish::Unknown => "error",
        Finish::Paused => "pause",
        Finish::ContentFilter | Finish::Refusal => "content_filter",
        Finish::Complete if reply.message().calls().is_empty() => "stop",
        Finish::Complete => "tool_call",
    };
    // tracing has no lists, so the convention's lists are recorded as JSON text.
    span.record(
        "gen_ai.response.finish_reasons",
        json!([finish]).to_string(),
    );
    span.record("gen_ai.response.id", reply.response_id());
    span.record("gen_ai.response.model", reply.response_model());
    record_usage(span, reply.usage());
    if content {
        let output = json!([{ "role": "assistant", "parts": parts(reply.message()) }]);
        span.record("gen_ai.output.messages", output.to_string());
    }
}

pub(crate) fn record_usage(span: &Span, usage: Usage) {
    // OpenTelemetry has only signed integers.
    let signed = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
    span.record("gen_ai.usage.input_tokens", signed(usage.input_tokens()));
    span.record("gen_ai.usage.output_tokens", signed(usage.output_tokens()));
    span.record(
        "gen_ai.usage.cache_read.input_tokens",
        signed(usage.cached_tokens()),
    );
    if usage.cache_write_tokens() > 0 {
        span.record(
            "gen_ai.usage.cache_write.input_tokens",
            signed(usage.cache_write_tokens()),
        );
    }
    span.record(
        "gen_ai.usage.reasoning.output_tokens",
        signed(usage.reasoning_tokens()),
    );
}

/// Only the kind is recorded: a provider's message may quote the prompt.
pub(crate) fn record_error(span: &Span, error: &Error) {
    record_failure(span, &error_type(error));
}

pub(crate) fn error_type(error: &Error) -> String {
    json!(error.kind()).as_str().unwrap_or("_OTHER").to_owned()
}

fn record_failure(span: &Span, kind: &str) {
    span.record("error.type", kind)
        .record("otel.status_code", "error");
}

fn messages(messages: &[Message]) -> Value {
    messages
        .iter()
        .map(|message| json!({ "role": message.role(), "parts": parts(message) }))
        .collect()
}

fn parts(message: &Message) -> Value {
    if message.role() == Role::Tool {
        return json!([{ "type": "tool_call_response", "id": message.call_id(), "response": message.text() }]);
    }
    let content = message.parts().iter().map(|part| match part {
        Part::Text(text) => json!({ "type": "text", "content": text }),
        Part::Image(image) => {
            json!({ "type": "uri", "modality": "image", "uri": excerpt(image.url(), 200) })
        }
        Part::Document(document) => {
            json!({ "type": "document", "mime_type": document.media_type(), "name": document.name() })
        }
    });
    let calls = message.calls().iter().map(|call| {
        let arguments = serde_json::from_str::<Value>(call.arguments()).ok();
        json!({ "type": "tool_call", "id": call.id(), "name": call.name(), "arguments": arguments })
    });
    content.chain(calls).collect()
}
