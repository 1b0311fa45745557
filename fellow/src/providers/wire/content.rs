//! What the protocols share in encoding a message's content.

use serde_json::Value;

/// What is sent where a provider refuses an empty result.
pub(crate) const NO_OUTPUT: &str = "[no output]";
/// What is sent where a provider demands a message from the model, and there is none.
pub(crate) const NO_REPLY: &str = "[no reply]";
/// What is sent where a provider demands a message from the user, and there is none.
pub(crate) const CONTINUE: &str = "Go on.";

/// Splits off as many bytes as stored data says. If that is damaged, it takes all the text.
pub(crate) fn split_at_count<'a>(text: &'a str, bytes: &Value) -> (&'a str, &'a str) {
    let bytes = bytes.as_u64().and_then(|bytes| usize::try_from(bytes).ok());
    bytes
        .and_then(|bytes| text.split_at_checked(bytes))
        .unwrap_or((text, ""))
}
