//! Chooses a client by a string.

use std::sync::Arc;

use super::{options::Options, preset::Provider};
use crate::{client::Client, error::Error};

/// The client for `provider:model`, with its key from the environment.
///
/// The provider is any [`Provider`]'s name. `anthropic` and `gemini` speak their own protocols, and
/// need the features of those names. Every other provider needs the feature `openai`. All three are
/// on by default.
///
/// ```
/// let client = fellow::client_for("ollama:qwen3:8b")?;
/// assert_eq!(client.model(), "qwen3:8b");
/// # Ok::<(), fellow::Error>(())
/// ```
///
/// # Errors
///
/// [`ErrorKind::Setup`](crate::ErrorKind::Setup) if the provider is unknown or not in this build,
/// or if the model, the key or the URL is missing.
pub fn client_for(name: &str) -> Result<Arc<dyn Client>, Error> {
    match name.split_once(':') {
        Some((provider, model)) if !model.trim().is_empty() => {
            let mut options = Options::new(model.trim().to_owned());
            options.advice.model = "name another after the colon in `provider:model`";
            options.advice.key = "use the client's builder and its `api_key`";
            native_client(provider.parse()?, options)
        }
        _ => Err(Error::setup(format!(
            "`{name}` is not of the form `provider:model`, such as `anthropic:claude-sonnet-5-5`"
        ))),
    }
}

/// The client that speaks the provider's own protocol.
fn native_client(provider: Provider, options: Options) -> Result<Arc<dyn Client>, Error> {
    let feature = match provider {
        Provider::Anthropic => "anthropic",
        Provider::Gemini => "gemini",
        _ => "openai",
    };
    match feature {
        #[cfg(feature = "anthropic")]
        "anthropic" => Ok(Arc::new(
            super::anthropic::AnthropicBuilder::new(options).build()?,
        )),
        #[cfg(feature = "gemini")]
        "gemini" => Ok(Arc::new(
            super::gemini::GeminiBuilder::new(options).build()?,
        )),
        #[cfg(feature = "openai")]
        "openai" => {
            let builder = super::openai::OpenAiBuilder::new(options).provider(provider);
            Ok(Arc::new(builder.build()?))
        }
        _ => Err(Error::setup(format!(
            "`{provider}` is not in this build: turn on Fellow's feature `{feature}`"
        ))),
    }
}
