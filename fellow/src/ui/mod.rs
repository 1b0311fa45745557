//! Puts an agent behind a chat page that speaks the protocol of Vercel's AI SDK, from version 7.0.163.
//!
//! A [`View`] turns a conversation into the SDK's UI messages, and a run into their stream. A
//! [`Request`] reads what `useChat` posts. [`Chats`] joins the two to a store, as a page's whole
//! back end. None of them depends on a web framework.
//!
//! ```
//! use fellow::{Agent, Conversation, serde_json, testing::ScriptedClient, ui};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let agent = Agent::builder(ScriptedClient::new().text("Hello.")).build()?;
//! # let chat = Conversation::new();
//! let body = r#"{"id": "chat-1", "messages": [
//!     {"id": "a", "role": "user", "parts": [{"type": "text", "text": "Hi."}]}
//! ]}"#;
//! let request: ui::Request = serde_json::from_str(body)?;
//! if let Some(prompt) = request.prompt() {
//!     chat.push(prompt).await?;
//! }
//! let run = agent.resume(&chat).spawn();
//!
//! // Send this as the response's body, with `ui::HEADERS`.
//! let view = ui::View::new();
//! let mut body = view.respond(&request, run.events());
//! while let Some(Ok(frame)) = body.next().await {
//!     print!("{frame}");
//! }
//!
//! // A page that loads later starts from these.
//! let messages = serde_json::json!(view.messages(&chat));
//! assert_eq!(messages[1]["parts"][1]["text"], "Hello.");
//! # Ok(()) }
//! ```

mod attendant;
mod body;
mod chats;
mod chunk;
mod draft;
mod encoder;
mod message;
mod page_copy;
mod placement;
mod request;
mod runs;
mod sending;
mod shown;
mod source;
mod transcript;
mod view;

pub use body::{Body, HEADERS};
pub use chats::{Chats, Snapshot};
pub use message::UiMessage;
pub use request::{CallResponse, Request};
pub use view::View;
