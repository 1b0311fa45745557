//! Token counts and cost, under all the names that servers give them.

use serde::Deserialize;
use serde_json::Value;

/// xAI counts cost in these units.
const TICKS_PER_DOLLAR: f64 = 1e10;

/// The `usage` of a response. The counts are floats so that `12.0` or `-1` fails no reply.
#[derive(Deserialize)]
pub struct Counts {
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
    /// The tokens that were read.
    pub fn input(&self) -> Option<u64> {
        whole(self.prompt_tokens.or(self.input_tokens))
    }

    /// The tokens that were written.
    pub fn output(&self) -> Option<u64> {
        whole(self.completion_tokens.or(self.output_tokens))
    }

    /// All tokens. At some servers this is more than the input and the output together.
    pub fn total(&self) -> Option<u64> {
        whole(self.total_tokens)
    }

    /// The tokens that came from the prompt cache.
    pub fn cached(&self) -> Option<u64> {
        let in_details = self.input_details().cached_tokens;
        whole(
            in_details
                .or(self.cached_tokens)
                .or(self.num_cached_tokens)
                .or(self.prompt_cache_hit_tokens),
        )
    }

    /// The tokens that were written to the prompt cache.
    pub fn cache_writes(&self) -> Option<u64> {
        let in_details = self.input_details().cache_write_tokens;
        whole(in_details.or(self.cache_creation_input_tokens))
    }

    /// The tokens that were spent on reasoning.
    pub fn reasoning(&self) -> Option<u64> {
        let details = self
            .completion_tokens_details
            .or(self.output_tokens_details);
        let in_details = details.unwrap_or_default().reasoning_tokens;
        whole(in_details.or(self.reasoning_tokens))
    }

    fn input_details(&self) -> Details {
        let details = self.prompt_tokens_details.or(self.input_tokens_details);
        details.unwrap_or_default()
    }

    /// The cost, if the server reports one.
    pub fn dollars(&self) -> Option<f64> {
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
pub fn dollars_at_venice(cost: &Value) -> Option<f64> {
    if cost["diem"].as_f64().is_some_and(|diem| diem > 0.0) {
        return None;
    }
    cost["usd"].as_f64()
}

fn whole(count: Option<f64>) -> Option<u64> {
    count.map(|count| count as u64)
}
