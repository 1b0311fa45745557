//! Words a request for a model whose chat template knows nothing of commands.

use serde_json::{Value, json};

use crate::{
    client::{CommandSpec, Request},
    error::{Error, ErrorKind, RefusedInput},
    message::{Call, Message, Role},
};

/// SmolLM2 was trained to write its calls as a JSON list between these tags.
pub(super) const CALLS_OPEN: &str = "<tool_call>";
pub(super) const CALLS_CLOSE: &str = "</tool_call>";

/// Without this, a small model answers a result by making the same call again.
const AFTER_RESULTS: &str = "Now answer my question in a plain sentence, from this result. \
    Call a function only if something is still missing.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Speaker {
    System,
    User,
    Assistant,
}

pub(super) struct Turn {
    pub(super) speaker: Speaker,
    pub(super) text: String,
}

/// Fails if the request has a document that is not text.
pub(super) fn check_documents(request: &Request<'_>) -> Result<(), Error> {
    let messages = request.instructions().into_iter().chain(request.messages());
    let mut documents = messages.flat_map(Message::documents);
    if documents.all(|document| document.text().is_some()) {
        return Ok(());
    }
    let why = "the embedded model cannot take a document that is not text in UTF-8";
    Err(Error::new(ErrorKind::BadRequest, why).with_refused_input(RefusedInput::Media))
}

/// The request as turns of plain text. Adding messages to a request never rewords what the model
/// has already answered, so its cached keys and values stay valid.
pub(super) fn turns(request: &Request<'_>) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    // Many templates refuse two turns in a row from one speaker.
    let mut say = |speaker, text: String| match turns.last_mut() {
        Some(last) if last.speaker == speaker => last.text.extend(["\n\n", &text]),
        _ => turns.push(Turn { speaker, text }),
    };
    if let Some(instructions) = request.instructions() {
        say(Speaker::System, content(instructions));
    }
    if !request.commands().is_empty() {
        say(Speaker::System, offer(request.commands()));
    }
    let mut messages = request.messages().iter().peekable();
    while let Some(message) = messages.next() {
        let text = content(message);
        match message.role() {
            Role::System => say(Speaker::System, text),
            Role::User => say(Speaker::User, text),
            Role::Assistant => say(Speaker::Assistant, text + &written_calls(message.calls())),
            Role::Tool => {
                say(Speaker::User, format!("Function result: {text}"));
                if messages.peek().is_none_or(|next| next.role() != Role::Tool) {
                    say(Speaker::User, AFTER_RESULTS.to_owned());
                }
            }
        }
    }
    turns
}

/// A call up to its arguments. The grammar and the history must spell it alike.
pub(super) fn call_head(name: &str) -> String {
    format!(r#"{{"name": {}, "arguments": "#, Value::from(name))
}

fn content(message: &Message) -> String {
    let images = message
        .images()
        .map(|_| "\n[An image, which you cannot see.]");
    let documents = message
        .documents()
        .filter_map(|document| Some(format!("\n[Document]\n{}", document.text()?)));
    message.text().into_owned() + &images.collect::<String>() + &documents.collect::<String>()
}

fn written_calls(calls: &[Call]) -> String {
    if calls.is_empty() {
        return String::new();
    }
    let calls = calls
        .iter()
        .map(|call| call_head(call.name()) + call.arguments() + "}");
    format!(
        "{CALLS_OPEN}[{}]{CALLS_CLOSE}",
        calls.collect::<Vec<_>>().join(", ")
    )
}

fn offer(commands: &[CommandSpec]) -> String {
    let tools = commands.iter().map(|command| {
        json!({"type": "function", "function": {
            "name": command.name(),
            "description": command.description(),
            "parameters": command.parameters(),
        }})
    });
    let tools: Value = tools.collect();
    let example = call_head("function_name") + r#"{"parameter": "value"}}"#;
    format!(
        "You answer questions by calling functions. These are your tools:\n\
         <tools>{tools}</tools>\n\n\
         To call functions, reply in exactly this format, with no other text:\n\
         {CALLS_OPEN}[{example}]{CALLS_CLOSE}\n\
         Copy names and paths exactly from the question. If no function fits, leave the list empty."
    )
}
