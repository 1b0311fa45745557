//! What the codecs share in encoding a message's content.

use serde_json::Value;

use super::media::cannot_take;
use crate::{
    client::Request,
    error::Error,
    message::{Message, Role},
};

/// What is sent where a provider refuses an empty result.
pub(crate) const NO_OUTPUT: &str = "[no output]";
/// What is sent where a provider demands a message from the model, and there is none.
pub(crate) const NO_REPLY: &str = "[no reply]";
/// What is sent where a provider demands a message from the user, and there is none.
pub(crate) const CONTINUE: &str = "Go on.";

/// The instructions that are not blank, with the system messages at the start of the conversation,
/// and the messages after them. It is for a protocol that has a field of text for instructions.
pub(crate) fn split_instructions<'a>(
    request: Request<'a>,
    provider: &str,
) -> Result<(Vec<&'a Message>, &'a [Message]), Error> {
    let messages = request.messages();
    let count = messages
        .iter()
        .take_while(|message| message.role() == Role::System)
        .count();
    let (leading, rest) = messages.split_at(count);
    let mut instructions: Vec<_> = request.instructions().into_iter().chain(leading).collect();
    if instructions.iter().any(|message| message.has_media()) {
        return Err(cannot_take(
            provider,
            "media in its instructions",
            "put it in a prompt",
        ));
    }
    instructions.retain(|message| !message.is_blank());
    Ok((instructions, rest))
}

/// Splits off as many bytes as stored data says. If that is damaged, it takes all the text.
pub(crate) fn split_at_count<'a>(text: &'a str, bytes: &Value) -> (&'a str, &'a str) {
    let bytes = bytes.as_u64().and_then(|bytes| usize::try_from(bytes).ok());
    bytes
        .and_then(|bytes| text.split_at_checked(bytes))
        .unwrap_or((text, ""))
}

/// A buffer that the message's JSON most likely fits in.
pub(crate) fn with_room_for(message: &Message) -> Vec<u8> {
    let size = message.size();
    let room_for_escapes_and_keys = size / 8 + 192;
    Vec::with_capacity(size + room_for_escapes_and_keys)
}
