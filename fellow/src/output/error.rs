//! A command's failure.

use std::fmt;

use crate::error::{BoxError, Error, ErrorKind, cause_chain};

/// A command's failure: a message for the model, and perhaps a source for the operator alone.
///
/// Any error converts into it with `?`, and the model then sees the whole chain of causes. For that
/// to work it does not itself implement [`Error`](std::error::Error).
///
/// ```
/// use fellow::CommandError;
///
/// fn load() -> Result<String, CommandError> {
///     std::fs::read_to_string("/srv/private/orders.csv")
///         .map_err(|cause| CommandError::new("the orders are unavailable").with_source(cause))
/// }
/// ```
pub struct CommandError {
    pub(crate) message: String,
    pub(crate) source: Option<BoxError>,
    pub(crate) fatal: bool,
    pub(crate) may_have_taken_effect: bool,
}

impl CommandError {
    /// A failure that goes back to the model as `[ERROR] message`. The run goes on.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            source: None,
            fatal: false,
            may_have_taken_effect: false,
        }
    }

    /// A failure that is recorded as the call's result, and then ends the run with `Err`.
    pub fn fatal(message: impl Into<String>) -> Self {
        Self {
            fatal: true,
            ..Self::new(message)
        }
    }

    /// A failure after which the call may have taken effect, as when a service's reply is lost.
    ///
    /// The command's `reconcile` is then asked. Without one, the call is in doubt, and is not
    /// repeated unasked. An error that has a timeout, a broken connection or
    /// [`OutcomeUnknown`](crate::OutcomeUnknown) among its causes counts in the same way.
    pub fn outcome_unknown(message: impl Into<String>) -> Self {
        Self {
            may_have_taken_effect: true,
            ..Self::new(message)
        }
    }

    /// Adds a cause that the model never sees. The host gets it from
    /// [`CommandOutput::source`](crate::CommandOutput::source). Its words are stored for the
    /// [timeline](crate::Conversation::timeline), once they have passed
    /// [`map_output`](crate::AgentBuilder::map_output).
    #[must_use]
    pub fn with_source(self, source: impl Into<BoxError>) -> Self {
        Self {
            source: Some(source.into()),
            ..self
        }
    }

    /// The error of a run that this failure has ended.
    pub(crate) fn into_error(self, heading: &str) -> Error {
        let error = Error::new(ErrorKind::Command, format!("{heading}: {self}"));
        match self.source {
            Some(source) => error.with_source(source),
            None => error,
        }
    }
}

impl<E: Into<BoxError>> From<E> for CommandError {
    fn from(error: E) -> Self {
        let error = error.into();
        Self::new(cause_chain(&*error)).with_source(error)
    }
}

impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandError")
            .field("message", &self.message)
            .field("source", &self.source)
            .field("fatal", &self.fatal)
            .field("may_have_taken_effect", &self.may_have_taken_effect)
            .finish()
    }
}
