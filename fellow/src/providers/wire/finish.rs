//! What providers' reasons for the end of a reply mean.

use crate::{
    client::{Finish, Reply},
    error::{Error, ErrorKind},
    text::excerpt,
};

/// Stands for the reason in a protocol that must give one and did not.
pub(crate) const MISSING_REASON: &str = "none";
const MAX_REASON_BYTES: usize = 100;

#[derive(Clone, Copy)]
enum Meaning {
    Ended(Finish),
    /// The reply is complete if it has calls.
    Called,
    /// The server failed, and another attempt may pass.
    GaveUp,
}

/// Each meaning, and its words in lowercase. Gateways pass on those of the provider behind them, so
/// one table serves all protocols. They are from the providers' SDKs and from recorded replies.
const MEANINGS: &[(Meaning, &[&str])] = &[
    (
        Meaning::Ended(Finish::Complete),
        &[
            "stop",          // OpenAI, Gemini
            "end_turn",      // Anthropic, Bedrock
            "stop_sequence", // Anthropic, Text Generation Inference
            "eos",           // Together
            "eos_token",     // Text Generation Inference
            "complete",      // Cohere
            "completed",     // Responses
        ],
    ),
    (
        Meaning::Called,
        &["tool_calls", "function_call", "tool_use", "tool_call"],
    ),
    (
        Meaning::Ended(Finish::Length),
        &["length", "max_tokens", "max_output_tokens", "incomplete"],
    ),
    (
        Meaning::Ended(Finish::WindowFull),
        &[
            "model_context_window_exceeded", // Anthropic, Z.ai
            "model_length",                  // Mistral
        ],
    ),
    (
        Meaning::Ended(Finish::ContentFilter),
        &[
            "content_filter",       // OpenAI
            "refusal",              // Anthropic
            "sensitive",            // Z.ai
            "content_filtered",     // Bedrock
            "guardrail_intervened", // Bedrock
            "error_toxic",          // Cohere
            // The rest are Gemini's.
            "safety",
            "recitation",
            "language",
            "blocklist",
            "prohibited_content",
            "spii",
            "model_armor",
            "escalation",
            "pup_limited_disabled",
            "image_safety",
            "image_prohibited_content",
            "image_recitation",
        ],
    ),
    (
        Meaning::Ended(Finish::BadCall),
        &[
            "malformed_function_call",   // Gemini
            "unexpected_tool_call",      // Gemini
            "function_call_filter",      // Gemini's compatible endpoint
            "schema_enforcement_failed", // Anthropic
            "malformed_tool_use",        // Bedrock
            "malformed_model_output",    // Bedrock
        ],
    ),
    (
        Meaning::Ended(Finish::Paused),
        &["pause_turn", "compaction"],
    ),
    (
        Meaning::GaveUp,
        &[
            "error",                        // OpenRouter, Mistral
            "network_error",                // Z.ai
            "insufficient_system_resource", // DeepSeek
            "abort",                        // vLLM
            // The rest are statuses of Responses.
            "failed",
            "cancelled",
            "queued",
            "in_progress",
        ],
    ),
];

/// When a server gives several reasons, the last in this list counts.
const BY_GRAVITY: [Finish; 8] = [
    Finish::Complete,
    Finish::Unknown,
    Finish::Paused,
    Finish::BadCall,
    Finish::Refusal,
    Finish::Length,
    Finish::WindowFull,
    Finish::ContentFilter,
];

/// The reply with the gravest of the server's `reasons`.
///
/// `upstream` is the reason that a router passes on beside its own. Since the router has already
/// judged it, it counts only if it is known.
pub(crate) fn finished<'a>(
    mut reply: Reply,
    reasons: impl IntoIterator<Item = &'a str>,
    upstream: &str,
) -> Result<Reply, Error> {
    for reason in reasons {
        let finish = match meaning(reason) {
            Some(Meaning::Ended(finish)) => finish,
            Some(Meaning::Called) if reply.message().calls().is_empty() => Finish::BadCall,
            Some(Meaning::Called) => Finish::Complete,
            Some(Meaning::GaveUp) => {
                let word = first_word(reason);
                let why = format!("the server gave up, with the finish reason `{word}`");
                return Err(Error::new(ErrorKind::Server, why));
            }
            None => Finish::Unknown,
        };
        reply = with_graver(reply, finish, reason);
    }
    if !upstream.is_empty()
        && let Some(Meaning::Ended(finish)) = meaning(upstream)
    {
        reply = with_graver(reply, finish, upstream);
    }
    Ok(reply)
}

fn with_graver(reply: Reply, finish: Finish, reason: &str) -> Reply {
    let gravity = |finish| BY_GRAVITY.iter().position(|known| *known == finish);
    if gravity(finish) <= gravity(reply.finish()) {
        return reply;
    }
    reply
        .with_finish(finish)
        .with_finish_reason(excerpt(reason, MAX_REASON_BYTES))
}

fn meaning(reason: &str) -> Option<Meaning> {
    let word = first_word(reason);
    let is_among = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
    let (meaning, _) = MEANINGS.iter().find(|(_, words)| is_among(words))?;
    Some(*meaning)
}

/// Gemini's compatible endpoint adds a detail, as in `content_filter: OTHER`.
fn first_word(reason: &str) -> &str {
    reason.split(':').next().unwrap_or(reason).trim()
}
