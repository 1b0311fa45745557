//! What tokens cost.

use super::Usage;

const MILLION: f64 = 1_000_000.0;

/// What a model's tokens cost, in dollars for a million.
///
/// ```
/// use fellow::{Price, Usage};
///
/// let price = Price::per_million(3.0, 15.0).cache_read(0.3);
/// let usage = Usage::new(2_000_000, 100_000).with_cached_tokens(1_000_000);
/// assert_eq!(price.cost_of(usage), Some(4.8));
///
/// // A rate is never guessed.
/// assert_eq!(price.cost_of(usage.with_cache_write_tokens(500)), None);
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

/// Which counts of a provider's prompt cache a client is known to report. A [`Price`] needs a rate
/// for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CacheUse {
    /// None is known.
    None,
    /// Tokens read from the cache.
    Reads,
    /// Tokens read from the cache, and tokens written to it.
    ReadsAndWrites,
}

impl Price {
    /// The rates for input and for output. Reasoning is output.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self {
            input,
            output,
            cache_read: None,
            cache_write: None,
        }
    }

    /// Sets the rate for input that is read from the provider's prompt cache.
    #[must_use]
    pub fn cache_read(mut self, rate: f64) -> Self {
        self.cache_read = Some(rate);
        self
    }

    /// Sets the rate for input that is written to the provider's prompt cache. It is paid in place
    /// of the rate for input.
    #[must_use]
    pub fn cache_write(mut self, rate: f64) -> Self {
        self.cache_write = Some(rate);
        self
    }

    /// The cost of `usage` in dollars. It is `None` if a rate that the usage needs is missing,
    /// negative or not a finite number.
    pub fn cost_of(&self, usage: Usage) -> Option<f64> {
        let uncached = usage
            .input_tokens()
            .saturating_sub(usage.cached_tokens())
            .saturating_sub(usage.cache_write_tokens());
        let charges = [
            (uncached, Some(self.input)),
            (usage.output_tokens(), Some(self.output)),
            (usage.cached_tokens(), self.cache_read),
            (usage.cache_write_tokens(), self.cache_write),
        ];
        let mut total = 0.0;
        for (tokens, rate) in charges {
            if tokens > 0 {
                total += tokens as f64 * rate.filter(|rate| is_amount(*rate))?;
            }
        }
        Some(total / MILLION)
    }

    /// The name of the first rate that such a client needs, and that is missing or not valid.
    pub(crate) fn missing_rate(&self, cache_use: CacheUse) -> Option<&'static str> {
        let mut needed = vec![("input", Some(self.input)), ("output", Some(self.output))];
        if cache_use != CacheUse::None {
            needed.push(("cache_read", self.cache_read));
        }
        if cache_use == CacheUse::ReadsAndWrites {
            needed.push(("cache_write", self.cache_write));
        }
        let (name, _) = needed
            .into_iter()
            .find(|(_, rate)| !rate.is_some_and(is_amount))?;
        Some(name)
    }
}

/// Whether a number can be an amount of money that is paid.
pub(super) fn is_amount(dollars: f64) -> bool {
    dollars.is_finite() && dollars >= 0.0
}
