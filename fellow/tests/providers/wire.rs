//! Ways to write what a server says, and to see what the client makes of it.

use std::sync::Mutex;

use fellow::{
    Api, Client, CommandSpec, Delta, Error, Message, OpenAiBuilder, Reply, Request, Usage,
};
use serde_json::{Value, json};

use crate::server::{Script, Server};

pub(crate) const DONE: &str = "data: [DONE]\n\n";

pub(crate) fn events(events: impl IntoIterator<Item = Value>) -> String {
    events
        .into_iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}

/// Chat chunks with these deltas, and nothing that ends the stream.
pub(crate) fn deltas(deltas: impl IntoIterator<Item = Value>) -> String {
    events(
        deltas
            .into_iter()
            .map(|delta| json!({"choices": [{"index": 0, "delta": delta}]})),
    )
}

pub(crate) fn whole_chat(message: Value) -> Script {
    Script::ok(json!({"choices": [{"message": message, "finish_reason": "stop"}]}))
}

pub(crate) fn whole_response(output: Value) -> Script {
    Script::ok(json!({"status": "completed", "output": output}))
}

pub(crate) fn message_item(text: &str) -> Value {
    json!({"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": text}]})
}

pub(crate) fn call_item(id: &str) -> Value {
    json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "look", "arguments": "{}"})
}

/// An answer that is whole in both protocols.
pub(crate) fn hello() -> Script {
    Script::ok(json!({"choices": [{"message": {"content": "hi"}}], "output": [message_item("hi")]}))
}

pub(crate) fn look() -> CommandSpec {
    CommandSpec::new(
        "look",
        "Looks.",
        json!({"type": "object", "properties": {}}),
    )
}

pub(crate) fn calls(reply: &Reply) -> Vec<[&str; 3]> {
    reply
        .message()
        .calls()
        .iter()
        .map(|c| [c.id(), c.name(), c.raw_arguments()])
        .collect()
}

#[derive(Debug, Default)]
pub(crate) struct Heard {
    pub(crate) text: String,
    pub(crate) reasoning: String,
    /// The name and the pieces of each call.
    pub(crate) calls: Vec<(String, Vec<String>)>,
    pub(crate) usage: Vec<Usage>,
}

pub(crate) async fn listen(client: &impl Client) -> (Result<Reply, Error>, Heard) {
    let heard = Mutex::new(Heard::default());
    let listener = |delta: Delta<'_>| match delta {
        Delta::Text(text) => heard.lock().unwrap().text.push_str(text),
        Delta::Reasoning(text) => heard.lock().unwrap().reasoning.push_str(text),
        Delta::Arguments {
            index, name, text, ..
        } => {
            let calls = &mut heard.lock().unwrap().calls;
            if index == calls.len() {
                calls.push(Default::default());
            }
            calls[index].0 = name.to_owned();
            calls[index].1.push(text.to_owned());
        }
        Delta::Usage(usage) => heard.lock().unwrap().usage.push(usage),
        other => panic!("unexpected {other:?}"),
    };
    let prompt = [Message::user("hello")];
    let result = client
        .complete(Request::new(&prompt).with_listener(&listener))
        .await;
    (result, heard.into_inner().unwrap())
}

pub(crate) async fn ask(builder: OpenAiBuilder) -> Result<Reply, Error> {
    listen(&builder.build().unwrap()).await.0
}

/// What the client makes of one response.
pub(crate) async fn read(api: Api, script: Script) -> Result<Reply, Error> {
    let server = Server::start([script]).await;
    ask(server.builder().api(api)).await
}

/// The body that a client with these settings sends.
pub(crate) async fn sent(
    settings: impl FnOnce(OpenAiBuilder) -> OpenAiBuilder,
    request: Request<'_>,
) -> Value {
    let server = Server::start([hello()]).await;
    settings(server.builder())
        .build()
        .unwrap()
        .complete(request)
        .await
        .unwrap();
    server.last().body
}
