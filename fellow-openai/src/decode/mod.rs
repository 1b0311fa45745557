//! Turns the JSON of a successful response into a reply.

mod assembler;
mod calls;
mod chat;
mod json;
mod responses;
mod usage;

pub use assembler::Assembler;
pub use chat::Chat;
pub use responses::Responses;
