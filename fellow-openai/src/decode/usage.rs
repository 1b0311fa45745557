//! Token counts and cost, under all the names that servers give them.

use serde::Deserialize;
use serde_json::Value;

use crate::reply::Reply;

/// xAI counts cost in these units.
const TICKS_PER_DOLLAR: f64 = 1e10;

/// The counts are floats so that `12.0` or `-1` fails no reply.
#[derive(Deserialize)]
pub(super) struct Counts {
    prompt_tokens: Option<f64>,
    input_tokens: Option<f64>,
    completion_tokens: Option<f64>,
    output_tokens: Option<f64>,
    total_tokens: Option<f64>,
    prompt_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
    cached_tokens: Option<f64>,
    num_cached_tokens: Option<f64>,
    prompt_cache_hit_tokens: Option<f64>,
    cache_creation_input_tokens: Option<f64>,
    reasoning_tokens: Option<f64>,
    #[serde(default)]
    cost: Value,
    #[serde(default)]
    cost_details: Value,
    #[serde(default)]
    is_byok: Value,
    cost_in_usd_ticks: Option<f64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Option<f64>,
    cache_write_tokens: Option<f64>,
    reasoning_tokens: Option<f64>,
}

impl Counts {
    /// Replaces each count that was reported. They are running totals, never increments.
    pub(super) fn update(&self, reply: &mut Reply) {
        let read = self.prompt_tokens_details.or(self.input_tokens_details);
        let read = read.unwrap_or_default();
        let written = self
            .completion_tokens_details
            .or(self.output_tokens_details);
        let written = written.unwrap_or_default();

        let usage = &mut reply.usage;
        let input = self.prompt_tokens.or(self.input_tokens);
        replace(&mut usage.input, input);
        replace(
            &mut usage.output,
            self.completion_tokens.or(self.output_tokens),
        );
        let cached = read
            .cached_tokens
            .or(self.cached_tokens)
            .or(self.num_cached_tokens)
            .or(self.prompt_cache_hit_tokens);
        replace(&mut usage.cached, cached);
        let cache_writes = read.cache_write_tokens.or(self.cache_creation_input_tokens);
        replace(&mut usage.cache_writes, cache_writes);
        replace(
            &mut usage.reasoning,
            written.reasoning_tokens.or(self.reasoning_tokens),
        );

        // Gemini and xAI leave reasoning out of the output, and some gateways leave the cache out
        // of the input. Only the total shows it.
        let total = self.total_tokens.unwrap_or_default() as u64;
        let uncounted = total
            .saturating_sub(usage.input)
            .saturating_sub(usage.output);
        if input.is_some() && uncounted > 0 {
            let from_cache = usage.cached.saturating_add(usage.cache_writes);
            if uncounted == from_cache && uncounted != usage.reasoning {
                usage.input += uncounted;
            } else {
                usage.output += uncounted;
                usage.reasoning = usage.reasoning.max(uncounted);
            }
        }
        reply.cost = self.dollars().or(reply.cost);
    }

    fn dollars(&self) -> Option<f64> {
        if let Some(ticks) = self.cost_in_usd_ticks {
            return Some(ticks / TICKS_PER_DOLLAR);
        }
        let cost = self.cost.as_f64().or(self.cost["total_cost"].as_f64())?;
        // With the host's own key, OpenRouter's `cost` is only its fee.
        if self.is_byok == true {
            return Some(cost + self.cost_details["upstream_inference_cost"].as_f64()?);
        }
        Some(cost)
    }
}

/// The dollars in Venice's `cost`, unless a part was paid in its own currency.
pub(super) fn dollars_at_venice(cost: &Value) -> Option<f64> {
    if cost["diem"].as_f64().is_some_and(|diem| diem > 0.0) {
        return None;
    }
    cost["usd"].as_f64()
}

fn replace(count: &mut u64, reported: Option<f64>) {
    if let Some(reported) = reported {
        *count = reported as u64;
    }
}
