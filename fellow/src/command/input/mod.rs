//! What a command takes, and how a model's text becomes that.

mod answer;
mod describe;
mod kinds;
mod reader;
mod refusal;

pub(crate) use answer::AnswerReader;
pub(crate) use describe::Input;
pub use describe::{CallArguments, CommandInput};
pub(crate) use reader::{Accepted, Reader};
pub(crate) use refusal::Refusal;
