//! What the readers of both protocols gather in the same way.

use std::borrow::Cow;

use fellow_openai::{Counts, Voice};
use serde_json::{Value, value::RawValue};

use crate::{
    client::{Finish, Reply, Usage},
    message::{Call, Message},
    providers::transport::Fault,
};

/// The text, the tokens and the cost of a reply so far.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) text: String,
    is_refusal: bool,
    pub(super) usage: Usage,
    pub(super) cost: Option<f64>,
}

impl Tally {
    /// Adds a piece of content to the text, unless it is thinking.
    pub(super) fn say(&mut self, voice: Voice, piece: &str) {
        if voice != Voice::Thinking {
            self.is_refusal |= voice == Voice::Refusal;
            self.text.push_str(piece);
        }
    }

    /// Replaces each count that was reported. They are running totals, never increments.
    pub(super) fn count(&mut self, counts: &Counts) {
        let old = self.usage;
        let mut input = counts.input().unwrap_or(old.input_tokens());
        let mut output = counts.output().unwrap_or(old.output_tokens());
        let mut reasoning = counts.reasoning().unwrap_or(old.reasoning_tokens());
        let cached = counts.cached().unwrap_or(old.cached_tokens());
        let written = counts.cache_writes().unwrap_or(old.cache_write_tokens());

        // Gemini and xAI leave reasoning out of the output, and some gateways leave the cache out
        // of the input. Only the total shows it.
        let total = counts.total().unwrap_or_default();
        let uncounted = total.saturating_sub(input).saturating_sub(output);
        if counts.input().is_some() && uncounted > 0 {
            if uncounted == cached.saturating_add(written) && uncounted != reasoning {
                input += uncounted;
            } else {
                output += uncounted;
                reasoning = reasoning.max(uncounted);
            }
        }
        self.usage = Usage::new(input, output)
            .with_cached_tokens(cached)
            .with_cache_write_tokens(written)
            .with_reasoning_tokens(reasoning);
        self.cost = counts.dollars().or(self.cost);
    }

    /// The reply, with `opaque` attached unless it is null.
    pub(super) fn into_reply(self, calls: Vec<Call>, origin: &str, opaque: Value) -> Reply {
        let mut message = Message::assistant(self.text).with_calls(calls);
        if !opaque.is_null() {
            message = message.with_opaque(origin, opaque);
        }
        let mut reply = Reply::new(message).with_usage(self.usage);
        if let Some(dollars) = self.cost {
            reply = reply.with_cost(dollars);
        }
        if self.is_refusal {
            reply = reply.with_finish(Finish::Refusal);
        }
        reply
    }
}

/// The text of a call's arguments.
pub(super) fn arguments(field: Option<&RawValue>) -> Result<Cow<'_, str>, Fault> {
    let unreadable = |error| Fault::Unreadable(format!("{error}, in the arguments of a call"));
    fellow_openai::arguments(field).map_err(unreadable)
}
