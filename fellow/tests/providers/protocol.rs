//! The four protocols side by side: a client for each, and the same replies in each.

use std::sync::Arc;

use fellow::{
    Anthropic, AnthropicBuilder, Api, Client, Command, CommandOutput, Error, Gemini, GeminiBuilder,
    Image, Message, Registry, Reply, Request,
};
use serde_json::{Value, json};

use crate::{
    rules,
    server::{Script, Server},
    wire::{DONE, deltas, events, listen, message_item, whole_response},
};

pub(crate) const CLAUDE: &str = "claude-sonnet-5-5";
pub(crate) const GEMINI: &str = "gemini-3.8-flash";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Chat,
    Responses,
    Messages,
    Generate,
}

pub(crate) use Protocol::{Chat, Generate, Messages, Responses};

pub(crate) const PROTOCOLS: [Protocol; 4] = [Chat, Responses, Messages, Generate];

pub(crate) fn claude(server: &Server) -> AnthropicBuilder {
    Anthropic::builder(CLAUDE).base_url(&server.url).api_key("")
}

pub(crate) fn gemini(server: &Server) -> GeminiBuilder {
    Gemini::builder(GEMINI).base_url(&server.url).api_key("")
}

impl Protocol {
    pub(crate) fn client(self, server: &Server) -> Arc<dyn Client> {
        match self {
            Chat => Arc::new(server.builder().api(Api::Chat).build().unwrap()),
            Responses => Arc::new(server.builder().api(Api::Responses).build().unwrap()),
            Messages => Arc::new(claude(server).build().unwrap()),
            Generate => Arc::new(gemini(server).build().unwrap()),
        }
    }

    /// What the client makes of one response.
    pub(crate) async fn read(self, script: Script) -> Result<Reply, Error> {
        let server = Server::start([script]).await;
        listen(&self.client(&server)).await.0
    }

    /// The body that the client sends, which must follow the protocol's rules.
    pub(crate) async fn sent(self, request: Request<'_>) -> Value {
        let server = Server::start([self.says("hi")]).await;
        self.client(&server).complete(request).await.unwrap();
        let body = server.last().body;
        rules::check(self, &body);
        body
    }

    pub(crate) fn says(self, text: &str) -> Script {
        Script::ok(self.stream_of(&[text]))
    }

    /// A stream of text in these pieces, with 10 tokens in and 5 out.
    pub(crate) fn stream_of(self, pieces: &[&str]) -> String {
        let pieces = pieces.iter();
        match self {
            Chat => {
                let end = json!({"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
                deltas(pieces.map(|piece| json!({"content": piece}))) + &events([end]) + DONE
            }
            Responses => {
                let end = json!({"type": "response.completed", "response": {"usage": {"input_tokens": 10, "output_tokens": 5}}});
                let pieces = pieces
                    .map(|piece| json!({"type": "response.output_text.delta", "delta": piece}));
                events(pieces.chain([end]))
            }
            Messages => {
                let pieces = pieces.map(|piece| json!({"type": "text_delta", "text": piece}));
                message_stream(
                    [(json!({"type": "text", "text": ""}), pieces.collect())],
                    "end_turn",
                )
            }
            Generate => {
                let pieces = pieces.map(
                    |piece| json!({"candidates": [{"content": {"parts": [{"text": piece}]}}]}),
                );
                events(pieces.chain([candidate(json!([]), "STOP")]))
            }
        }
    }

    /// A whole reply of text that ends for this reason.
    pub(crate) fn ends_with(self, reason: &str) -> Script {
        Script::ok(match self {
            Chat => json!({"choices": [{"message": {"content": "So"}, "finish_reason": reason}]}),
            Responses => {
                json!({"status": "incomplete", "incomplete_details": {"reason": reason}, "output": [message_item("So")]})
            }
            Messages => message(json!([{"type": "text", "text": "So"}]), reason),
            Generate => candidate(json!([{"text": "So"}]), reason),
        })
    }

    /// A reply with signed thinking, a text, and calls of `look` and `fail`.
    pub(crate) fn thinks_and_calls(self) -> Script {
        let signature = self.signature();
        match self {
            Chat => {
                let call =
                    |id, name| json!({"id": id, "function": {"name": name, "arguments": "{}"}});
                let message = json!({
                    "content": "Looking.",
                    "reasoning_details": [{"type": "reasoning.encrypted", "data": signature}],
                    "tool_calls": [call("functions.look:0", "look"), call("functions.fail:1", "fail")],
                });
                Script::ok(
                    json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}),
                )
            }
            Responses => {
                let call = |id, name| json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": "{}"});
                let thought = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature});
                whole_response(json!([
                    thought,
                    message_item("Looking."),
                    call("call_a", "look"),
                    call("call_b", "fail")
                ]))
            }
            Messages => {
                let call =
                    |id, name| json!({"type": "tool_use", "id": id, "name": name, "input": {}});
                let thought =
                    json!({"type": "thinking", "thinking": "Hm.", "signature": signature});
                let text = json!({"type": "text", "text": "Looking."});
                Script::ok(message(
                    json!([
                        thought,
                        text,
                        call("toolu_a", "look"),
                        call("toolu_b", "fail")
                    ]),
                    "tool_use",
                ))
            }
            Generate => {
                let parts = json!([
                    {"text": "Hm.", "thought": true},
                    {"text": "Looking."},
                    {"functionCall": {"name": "look", "args": {}}, "thoughtSignature": signature},
                    {"functionCall": {"name": "fail", "args": {}}},
                ]);
                Script::ok(candidate(parts, "STOP"))
            }
        }
    }

    pub(crate) fn signature(self) -> String {
        format!("SignedBy{self:?}")
    }
}

/// A whole reply in Anthropic's protocol, with 10 tokens in and 5 out.
pub(crate) fn message(content: Value, reason: &str) -> Value {
    json!({"type": "message", "content": content, "stop_reason": reason, "usage": {"input_tokens": 10, "output_tokens": 5}})
}

/// A stream in Anthropic's protocol, of these blocks with their deltas.
pub(crate) fn message_stream(
    blocks: impl IntoIterator<Item = (Value, Vec<Value>)>,
    reason: &str,
) -> String {
    let opening = json!({"content": [], "usage": {"input_tokens": 10, "output_tokens": 1}});
    let mut all = vec![
        json!({"type": "message_start", "message": opening}),
        json!({"type": "ping"}),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        all.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        all.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        all.push(json!({"type": "content_block_stop", "index": index}));
    }
    all.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}));
    all.push(json!({"type": "message_stop"}));
    let named = |event: &Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    };
    all.iter().map(named).collect()
}

/// A whole reply or a last chunk in Gemini's protocol, with 10 tokens in and 5 out.
pub(crate) fn candidate(parts: Value, reason: &str) -> Value {
    json!({
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
    })
}

pub(crate) fn image() -> Image {
    Image::new("image/png", "a picture")
}

/// `look`, which gives an image, and `fail`.
pub(crate) fn look_and_fail() -> Registry {
    let look = async |_, _| CommandOutput::new("A cat.").with_image(image());
    let fail = async |_, _| CommandOutput::error("No.");
    Registry::from_iter([
        Command::from_schema("look", "Looks.", json!({}), look).read_only(),
        Command::from_schema("fail", "Fails.", json!({}), fail).read_only(),
    ])
}

/// A prompt, a reply as a store gives it back, and a result for each of its calls.
pub(crate) fn turn_with(reply: &Reply) -> Vec<Message> {
    let stored = serde_json::to_string(reply.message()).unwrap();
    let said: Message = serde_json::from_str(&stored).unwrap();
    let results: Vec<_> = said
        .calls()
        .iter()
        .map(|call| Message::result(call.id(), "done"))
        .collect();
    [vec![Message::user("hello"), said], results].concat()
}
