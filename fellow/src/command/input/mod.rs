//! What a command takes, and how a model's text becomes that.

mod answer;
mod describe;
mod kinds;
mod reader;
mod refusal;

pub(crate) use answer::AnswerReader;
pub use describe::CommandInput;
pub(crate) use describe::Input;
pub(crate) use reader::{Accepted, Reader};
pub(crate) use refusal::Refusal;
