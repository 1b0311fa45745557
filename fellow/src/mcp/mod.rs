//! The Model Context Protocol, as a client and as a server.
//!
//! [`Remote`] gives a server's tools as commands, and [`Server`] gives commands as a server's tools.
//! Both speak stdio and streamable HTTP. This program does both, and so stands between a client and
//! a server, with a policy of its own:
//!
//! ```no_run
//! use fellow::{Registry, mcp::{Remote, Server}, policy::RequireUserConfirmation};
//!
//! # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
//! let mut tools = Remote::stdio("uvx").args(["mcp-server-git"]).connect(&Registry::new()).await?;
//! tools.policy_for("git_commit", RequireUserConfirmation::default());
//! Server::new(tools).stdio().await
//! # }
//! ```

mod client;
mod identity;
mod lines;
mod loopback;
mod outcome;
mod server;

#[cfg(feature = "mcp-oauth")]
pub use client::{MemoryTokenStore, OAuth, SignIn, TokenStore};
pub use client::{Notice, Remote, Tools};
pub use server::{Caller, HttpBody, HttpService, Server};
