//! The seam between the agent and a model.

mod price;
#[cfg(feature = "prices")]
mod price_list;
mod reply;
mod request;
mod scratch;
mod settings;
mod spent;
mod thought;
mod usage;

use std::sync::Arc;

use async_trait::async_trait;

use crate::error::Error;

pub use price::{CacheUse, Price};
#[cfg(feature = "prices")]
pub(crate) use price_list::{listed_cost, prepare_prices};
pub use reply::{Finish, Reply};
pub use request::{CommandSpec, Delta, Request};
pub(crate) use scratch::Scratch;
pub use settings::{ModelSettings, OutputMode, ReasoningEffort, ToolChoice};
pub use spent::Spent;
pub(crate) use thought::{ThoughtSplitter, split_thought};
pub use usage::Usage;

/// The model that the config, the binary and the examples use where none is named. It is OpenAI's.
pub const DEFAULT_MODEL: &str = "gpt-6-luna";

/// Without the feature `prices`, no model has a list price.
#[cfg(not(feature = "prices"))]
pub(crate) fn listed_cost(_provider: Option<&str>, _model: &str, _usage: Usage) -> Option<f64> {
    None
}

/// A model that the agent can ask.
///
/// A client makes one attempt. Retries, fallback and compaction belong to the agent, which goes by
/// the [`ErrorKind`](crate::ErrorKind) that the client returns. To cancel a request, the agent
/// drops its future.
///
/// ```
/// use fellow::{Client, Delta, Error, Message, Reply, Request};
///
/// struct Echo;
///
/// #[fellow::async_trait]
/// impl Client for Echo {
///     async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
///         let text = request.messages().last().map(Message::text).unwrap_or_default();
///         request.emit(Delta::Text(&text)); // Only a client that streams needs this.
///         Ok(Reply::new(Message::assistant(text)))
///     }
/// }
/// ```
#[async_trait]
pub trait Client: Send + Sync + 'static {
    /// Asks the model for its next message.
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error>;

    /// The model's name, for traces and for looking up its [`Price`].
    fn model(&self) -> &str {
        "unknown"
    }

    /// The provider's name, for traces and for looking up its list prices.
    fn provider(&self) -> &str {
        "custom"
    }

    /// Which counts of a prompt cache the replies are known to have. An agent with a limit on cost
    /// checks before its first request that it has a rate for each.
    fn cache_use(&self) -> CacheUse {
        CacheUse::None
    }

    /// Whether the model can be held to the [`output`](Request::output) of this request, and can
    /// still call its commands. If not, the agent asks for a typed output as a call.
    fn takes_output_schema(&self, _request: Request<'_>) -> bool {
        false
    }
}

#[async_trait]
impl<C: Client + ?Sized> Client for Arc<C> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        C::complete(self, request).await
    }

    fn model(&self) -> &str {
        C::model(self)
    }

    fn provider(&self) -> &str {
        C::provider(self)
    }

    fn cache_use(&self) -> CacheUse {
        C::cache_use(self)
    }

    fn takes_output_schema(&self, request: Request<'_>) -> bool {
        C::takes_output_schema(self, request)
    }
}
