//! What an approver answers.

use std::fmt;

/// What an [approver](crate::AgentBuilder::approver) answers. A `bool` converts into it.
///
/// ```
/// use fellow::{policy::Approval, serde_json::json};
///
/// let less = Approval::with_arguments(json!({"amount": 50})).by("sam");
/// let no = Approval::deny("too much").by("sam");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// The call may run.
    Approve,
    /// The call must not run. The model is told this reason.
    Deny(String),
    /// The call may run with this JSON as its arguments, if it is valid and the policies agree.
    WithArguments(String),
    /// The call stays pending, as it would with no approver.
    Later,
    /// An answer, with who gave it.
    #[non_exhaustive]
    Signed {
        /// Who gave it.
        by: String,
        /// The answer.
        answer: Box<Approval>,
    },
}

impl Approval {
    /// [`Approval::Deny`], from any text.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny(reason.into())
    }

    /// [`Approval::WithArguments`], from text or a `serde_json::Value`.
    pub fn with_arguments(arguments: impl fmt::Display) -> Self {
        Self::WithArguments(arguments.to_string())
    }

    /// Names who answered, for the [record](crate::Conversation::decisions).
    #[must_use]
    pub fn by(self, name: impl Into<String>) -> Self {
        Self::Signed {
            by: name.into(),
            answer: Box::new(self.split().0),
        }
    }

    /// The answer itself, and who gave it.
    pub(crate) fn split(self) -> (Self, Option<String>) {
        match self {
            Self::Signed { by, answer } => (*answer, Some(by)),
            answer => (answer, None),
        }
    }
}

impl From<bool> for Approval {
    fn from(approved: bool) -> Self {
        if approved {
            Self::Approve
        } else {
            Self::deny("the user declined")
        }
    }
}
