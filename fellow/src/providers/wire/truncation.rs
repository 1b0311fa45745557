//! Notices when Ollama has left a part of a request out.
//!
//! When a conversation is larger than its window, Ollama drops the oldest messages and answers as
//! if nothing had happened. Only its count of input tokens shows it.

use crate::{
    client::{Request, Usage},
    error::{Error, ErrorKind},
    message::Message,
};

pub(crate) const OLLAMA_PORT: u16 = 11434;
/// Few tokens hold more bytes of one word than this.
const MOST_BYTES_PER_TOKEN: usize = 8;
/// No window is smaller.
const SMALLEST_WINDOW: u64 = 1024;

/// Fails if the server read far fewer tokens than the request must have had.
pub(crate) fn check_nothing_was_dropped(request: Request<'_>, usage: Usage) -> Result<(), Error> {
    // Some versions count cached tokens apart from the others.
    let read = usage.input_tokens().saturating_add(usage.cached_tokens());
    let sent = fewest_tokens_of(request);
    let is_far_below = read < sent / 4 * 3;
    if read == 0 || sent < SMALLEST_WINDOW || !is_far_below {
        return Ok(());
    }
    let why = format!(
        "Ollama read {read} tokens of at least {sent}, and dropped the rest: give it a larger \
         window with OLLAMA_CONTEXT_LENGTH"
    );
    Err(Error::new(ErrorKind::ContextOverflow, why))
}

fn fewest_tokens_of(request: Request<'_>) -> u64 {
    let in_message = |message: &Message| {
        let calls = message.calls().iter();
        let in_calls: u64 = calls.map(|call| fewest_tokens(call.arguments())).sum();
        fewest_tokens(&message.text()) + in_calls
    };
    let messages = request.instructions().into_iter().chain(request.messages());
    let commands = request.commands().iter();
    let in_commands: u64 = commands.map(|spec| fewest_tokens(spec.description())).sum();
    messages.map(in_message).sum::<u64>() + in_commands
}

/// Space and punctuation are not counted, since one token can hold a long run of them.
fn fewest_tokens(text: &str) -> u64 {
    text.split(|character: char| !character.is_alphanumeric())
        .map(|word| word.len().div_ceil(MOST_BYTES_PER_TOKEN) as u64)
        .sum()
}
