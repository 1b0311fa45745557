//! What a command gives back.

mod convert;
mod error;
mod result;
mod shape;
mod unknown;

pub use convert::{IntoOutput, Json};
pub use error::CommandError;
pub use result::CommandOutput;
pub(crate) use result::{Cause, Failure, NOTHING_TO_SAY};
pub(crate) use shape::Shape;
pub use unknown::OutcomeUnknown;
pub(crate) use unknown::Uncertainty;
