//! Token counts.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

/// Tokens used, as the provider reported them. What it did not report is zero.
///
/// ```
/// use fellow::Usage;
///
/// let both = Usage::new(1000, 50).with_cached_tokens(800) + Usage::new(200, 10);
/// assert_eq!(both.total_tokens(), 1260);
/// assert_eq!(both.cached_tokens(), 800);
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    cache_write_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    cache_write_1h_tokens: u64,
    reasoning_tokens: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// Usage with these totals.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..Self::default()
        }
    }

    /// Sets how many of the input tokens came from the provider's prompt cache.
    #[must_use]
    pub fn with_cached_tokens(self, cached_tokens: u64) -> Self {
        Self {
            cached_tokens,
            ..self
        }
    }

    /// Sets how many of the input tokens were written to the provider's prompt cache.
    #[must_use]
    pub fn with_cache_write_tokens(self, cache_write_tokens: u64) -> Self {
        Self {
            cache_write_tokens,
            ..self
        }
    }

    /// Sets how many of the tokens that were written to the cache are kept there for an hour.
    #[must_use]
    pub fn with_cache_write_1h_tokens(self, cache_write_1h_tokens: u64) -> Self {
        Self {
            cache_write_1h_tokens,
            ..self
        }
    }

    /// Sets how many of the output tokens were reasoning.
    #[must_use]
    pub fn with_reasoning_tokens(self, reasoning_tokens: u64) -> Self {
        Self {
            reasoning_tokens,
            ..self
        }
    }

    /// Tokens that the model read, with those read from the cache and written to it.
    pub fn input_tokens(&self) -> u64 {
        self.input_tokens
    }

    /// Tokens that the model wrote, reasoning included.
    pub fn output_tokens(&self) -> u64 {
        self.output_tokens
    }

    /// Input tokens that came from the provider's prompt cache.
    pub fn cached_tokens(&self) -> u64 {
        self.cached_tokens
    }

    /// Input tokens that were written to the provider's prompt cache.
    pub fn cache_write_tokens(&self) -> u64 {
        self.cache_write_tokens
    }

    /// Those of [`cache_write_tokens`](Self::cache_write_tokens) that the cache keeps for an hour,
    /// at a higher price.
    pub fn cache_write_1h_tokens(&self) -> u64 {
        self.cache_write_1h_tokens
    }

    /// Tokens that the model spent on reasoning.
    pub fn reasoning_tokens(&self) -> u64 {
        self.reasoning_tokens
    }

    /// Input and output tokens together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl Add for Usage {
    type Output = Self;

    // The numbers come from a server, so they must not be able to overflow.
    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            cache_write_tokens: self
                .cache_write_tokens
                .saturating_add(other.cache_write_tokens),
            cache_write_1h_tokens: self
                .cache_write_1h_tokens
                .saturating_add(other.cache_write_1h_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(other.reasoning_tokens),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
