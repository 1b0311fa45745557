//! Signing in to a server with OAuth. rmcp speaks the protocol, and this keeps what it obtains.

mod account;
mod record;
mod settings;
mod sign_in;
mod store;

pub(super) use account::Account;
pub use settings::OAuth;
pub use sign_in::SignIn;
pub use store::{MemoryTokenStore, TokenStore};
