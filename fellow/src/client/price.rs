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
    usual: Rates,
    /// How many input tokens a request may have at the usual rates, and the rates above that.
    long: Option<(u64, Rates)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Rates {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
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
        let usual = Rates {
            input,
            output,
            cache_read: None,
            cache_write: None,
            cache_write_1h: None,
        };
        Self { usual, long: None }
    }

    /// Sets the rate for input that is read from the provider's prompt cache.
    #[must_use]
    pub fn cache_read(mut self, rate: f64) -> Self {
        self.usual.cache_read = Some(rate);
        self
    }

    /// Sets the rate for input that is written to the provider's prompt cache. It is paid in place
    /// of the rate for input.
    #[must_use]
    pub fn cache_write(mut self, rate: f64) -> Self {
        self.usual.cache_write = Some(rate);
        self
    }

    /// Sets the rate for input that the cache keeps for an hour, in place of the rate for other
    /// writes.
    #[must_use]
    pub fn cache_write_1h(mut self, rate: f64) -> Self {
        self.usual.cache_write_1h = Some(rate);
        self
    }

    /// Sets the price of long prompts. A request with more than `input_tokens` pays `price` for all
    /// its tokens, in and out. There is one such tier, so a second call replaces the first.
    ///
    /// ```
    /// use fellow::{Price, Usage};
    ///
    /// let price = Price::per_million(1.0, 5.0).above(200_000, Price::per_million(2.0, 7.5));
    /// assert_eq!(price.cost_of(Usage::new(200_000, 0)), Some(0.2));
    /// assert_eq!(price.cost_of(Usage::new(250_000, 0)), Some(0.5));
    /// ```
    #[must_use]
    pub fn above(mut self, input_tokens: u64, price: Price) -> Self {
        self.long = Some((input_tokens, price.usual));
        self
    }

    /// The cost in dollars of one request's `usage`. It is `None` if a rate that the usage needs is
    /// missing, negative or not a finite number.
    pub fn cost_of(&self, usage: Usage) -> Option<f64> {
        match self.long {
            Some((limit, rates)) if usage.input_tokens() > limit => rates.cost_of(usage),
            _ => self.usual.cost_of(usage),
        }
    }

    /// The name of the first rate that such a client needs, and that is missing or not valid.
    pub(crate) fn missing_rate(&self, cache_use: CacheUse) -> Option<&'static str> {
        let of_long_prompts = || self.long?.1.missing(cache_use);
        self.usual.missing(cache_use).or_else(of_long_prompts)
    }
}

impl Rates {
    fn cost_of(&self, usage: Usage) -> Option<f64> {
        let for_an_hour = usage.cache_write_1h_tokens();
        let other_writes = usage.cache_write_tokens().saturating_sub(for_an_hour);
        let uncached = usage
            .input_tokens()
            .saturating_sub(usage.cached_tokens())
            .saturating_sub(usage.cache_write_tokens());
        let charges = [
            (uncached, Some(self.input)),
            (usage.output_tokens(), Some(self.output)),
            (usage.cached_tokens(), self.cache_read),
            (other_writes, self.cache_write),
            (for_an_hour, self.cache_write_1h),
        ];
        let mut total = 0.0;
        for (tokens, rate) in charges {
            if tokens > 0 {
                total += tokens as f64 * rate.filter(|rate| is_amount(*rate))?;
            }
        }
        Some(total / MILLION)
    }

    fn missing(&self, cache_use: CacheUse) -> Option<&'static str> {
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
