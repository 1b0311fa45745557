//! Guards a client's message before rmcp parses it.
//!
//! rmcp would round a call's large numbers, keep the last of two equal keys, and take hundreds of
//! megabytes for one of nested lists. So the arguments pass through it as a string.

use std::borrow::Cow;

use rmcp::model::{CallToolRequestParams, RequestId};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::message::arguments::is_sparse_enough;

/// The one key of arguments that hold the text of the real ones.
const ARGUMENTS_AS_TEXT: &str = "fellow/arguments";
/// The method that stands in for a request which is refused unread.
pub(super) const TOO_MANY_VALUES: &str = "fellow/too-many-values";

#[derive(Default, Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    fn of(text: &'a str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    fn arguments(&self) -> Option<&'a str> {
        #[derive(Deserialize)]
        struct Params<'a> {
            #[serde(borrow)]
            arguments: &'a RawValue,
        }
        if self.method.as_deref() != Some("tools/call") {
            return None;
        }
        let params: Params<'a> = serde_json::from_str(self.params?.get()).ok()?;
        let arguments = params.arguments.get();
        // Anything else is a protocol error, which rmcp reports.
        if !arguments.starts_with('{') {
            return None;
        }
        Some(arguments)
    }
}

/// The message for rmcp, or `None` if it holds too many values to be parsed.
pub(super) fn guard(text: &str) -> Option<Cow<'_, str>> {
    let mut guarded = Cow::Borrowed(text);
    if let Some(arguments) = Envelope::of(text).arguments() {
        let start = arguments.as_ptr().addr() - text.as_ptr().addr();
        let as_text = json!({ ARGUMENTS_AS_TEXT: arguments }).to_string();
        let range = start..start + arguments.len();
        guarded.to_mut().replace_range(range, &as_text);
    }
    if !is_sparse_enough(&guarded) {
        return None;
    }
    Some(guarded)
}

/// Like [`guard`], where only a request that reaches the handler can get an answer.
pub(super) fn guard_line(text: &str) -> Cow<'_, str> {
    guard(text).unwrap_or_else(|| {
        let envelope = Envelope::of(text);
        let id = envelope
            .id
            .map(|id| serde_json::from_str::<RequestId>(id.get()));
        match (id, envelope.method) {
            (Some(Ok(id)), Some(_)) => {
                let stand_in = json!({"jsonrpc": "2.0", "id": id, "method": TOO_MANY_VALUES});
                stand_in.to_string().into()
            }
            _ => Cow::Borrowed(""),
        }
    })
}

/// Whether a message is not a request or a notification, and so may answer a question.
pub(super) fn may_be_answer(text: &str) -> bool {
    Envelope::of(text).method.is_none()
}

/// A call's arguments, as the client wrote them.
pub(super) fn take_arguments(request: &mut CallToolRequestParams) -> String {
    let mut arguments = request.arguments.take().unwrap_or_default();
    match arguments.get_mut(ARGUMENTS_AS_TEXT) {
        Some(Value::String(text)) => std::mem::take(text),
        _ => Value::Object(arguments).to_string(),
    }
}
