//! The providers' list prices, from the crate `genai-prices`.

use std::{sync::Once, thread};

use genai_prices::{Calculator, PriceRequest, UsageKey};

use super::Usage;

/// Each provider by the name that its client gives, and by that in the list.
const PROVIDERS: [(&str, &str); 15] = [
    ("anthropic", "anthropic"),
    ("aws.bedrock", "aws"),
    ("azure.ai.openai", "azure"),
    ("cerebras", "cerebras"),
    ("deepseek", "deepseek"),
    ("doubleword", "doubleword"),
    ("gcp.gemini", "google"),
    ("gcp.vertex_ai", "google"),
    ("groq", "groq"),
    ("mistral_ai", "mistral"),
    ("openai", "openai"),
    ("openrouter", "openrouter"),
    ("perplexity", "perplexity"),
    ("x_ai", "x-ai"),
    ("zai", "zai"),
];

/// Begins to read the list, if it has this provider. That takes tens of milliseconds, which would
/// otherwise hold up a thread of the runtime when the first reply comes.
pub(crate) fn prepare_prices(provider: &str) {
    static BEGUN: Once = Once::new();
    if PROVIDERS.iter().any(|(name, _)| *name == provider) {
        // If no thread can be had, the first reply reads it.
        BEGUN.call_once(|| drop(thread::Builder::new().spawn(Calculator::bundled)));
    }
}

/// What one request costs today, if the list has its model. Without a provider, the model's maker
/// is taken for it.
pub(crate) fn listed_cost(provider: Option<&str>, model: &str, usage: Usage) -> Option<f64> {
    let provider = match provider {
        Some(own) => Some(PROVIDERS.iter().find(|(name, _)| *name == own)?.1),
        None => None,
    };
    let cost = calculate(provider, model, usage)?;
    // The list charges a write that it has no rate for as a cheaper kind.
    let lacks_rate = usage.cache_write_1h_tokens() > 0
        && calculate(provider, model, usage.with_cache_write_1h_tokens(0)) == Some(cost);
    if lacks_rate { None } else { Some(cost) }
}

fn calculate(provider: Option<&str>, model: &str, usage: Usage) -> Option<f64> {
    let mut counts = genai_prices::Usage::new();
    for (key, tokens) in [
        (UsageKey::INPUT_TOKENS, usage.input_tokens()),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens()),
        (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens()),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens()),
        (
            UsageKey::CACHE_WRITE_1H_TOKENS,
            usage.cache_write_1h_tokens(),
        ),
    ] {
        if tokens > 0 {
            counts.insert(key, tokens as f64);
        }
    }
    // Google's own list names each model with its folder.
    let mut request = PriceRequest::new(model.trim_start_matches("models/"), &counts);
    request.provider_id = provider;
    Some(genai_prices::calculate(&request).ok()?.total_price)
}
