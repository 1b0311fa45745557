//! The tokens and the cost of a reply.

use serde::Deserialize;

use crate::client::Usage;

/// The counts are floats so that `12.0` or `-1` fails no reply.
#[derive(Default, Deserialize)]
pub(super) struct Counts {
    input_tokens: Option<f64>,
    output_tokens: Option<f64>,
    cache_read_input_tokens: Option<f64>,
    cache_creation_input_tokens: Option<f64>,
    cache_creation: Option<CacheLifetimes>,
    output_tokens_details: Option<OutputDetails>,
    /// These three are OpenRouter's.
    cost: Option<f64>,
    is_byok: Option<bool>,
    cost_details: Option<CostDetails>,
}

#[derive(Clone, Copy, Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<f64>,
}

#[derive(Clone, Copy, Deserialize)]
struct CostDetails {
    upstream_inference_cost: Option<f64>,
}

#[derive(Clone, Copy, Deserialize)]
struct CacheLifetimes {
    ephemeral_1h_input_tokens: Option<f64>,
}

impl Counts {
    /// These counts, and the `old` ones where these have none. They are running totals, never
    /// increments.
    pub(super) fn or(self, old: &Self) -> Self {
        Self {
            input_tokens: self.input_tokens.or(old.input_tokens),
            output_tokens: self.output_tokens.or(old.output_tokens),
            cache_read_input_tokens: self.cache_read_input_tokens.or(old.cache_read_input_tokens),
            cache_creation_input_tokens: self
                .cache_creation_input_tokens
                .or(old.cache_creation_input_tokens),
            cache_creation: self.cache_creation.or(old.cache_creation),
            output_tokens_details: self.output_tokens_details.or(old.output_tokens_details),
            ..self
        }
    }

    pub(super) fn usage(&self) -> Usage {
        let whole = |count: Option<f64>| count.unwrap_or_default() as u64;
        let read = whole(self.cache_read_input_tokens);
        let written = whole(self.cache_creation_input_tokens);
        let input = whole(self.input_tokens)
            .saturating_add(read)
            .saturating_add(written);
        let for_an_hour = self
            .cache_creation
            .and_then(|cache| cache.ephemeral_1h_input_tokens);
        let thinking = self
            .output_tokens_details
            .and_then(|details| details.thinking_tokens);
        Usage::new(input, whole(self.output_tokens))
            .with_cached_tokens(read)
            .with_cache_write_tokens(written)
            .with_cache_write_1h_tokens(whole(for_an_hour).min(written))
            .with_reasoning_tokens(whole(thinking))
    }

    /// With the host's own key, OpenRouter's `cost` is only its fee.
    pub(super) fn dollars(&self) -> Option<f64> {
        if self.is_byok == Some(true) {
            return Some(self.cost? + self.cost_details?.upstream_inference_cost?);
        }
        self.cost
    }
}
