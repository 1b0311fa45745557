//! A server's tools, as commands.

mod address;
mod bearer;
mod child;
mod connection;
mod endpoint;
mod events;
mod http;
mod incoming;
mod listing;
mod names;
#[cfg(feature = "mcp-oauth")]
mod oauth;
mod process;
mod progress;
mod remote;
mod result;
mod session;
mod tools;

#[cfg(feature = "mcp-oauth")]
pub use oauth::{MemoryTokenStore, OAuth, SignIn, TokenStore};
pub use remote::Remote;
pub use tools::{Notice, Tools};
