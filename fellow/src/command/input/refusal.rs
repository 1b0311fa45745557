//! Why a call's arguments were not accepted.

use crate::{message::arguments::Unreadable, schema::Problems};

/// Why a call's arguments were not accepted.
pub(crate) enum Refusal {
    Unreadable(Unreadable),
    Invalid(Problems),
    /// The input type's own code panicked, with this message.
    Panicked(String),
}

impl Refusal {
    /// For arguments that the token limit cut off before they began.
    pub(crate) fn cut_off() -> Self {
        Self::Unreadable(Unreadable::CutOff)
    }

    /// Whether the text held no JSON at all, so that the schema had no say.
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable(_))
    }

    /// What the model is told.
    pub(crate) fn message(&self, command_name: &str) -> String {
        match self {
            Self::Unreadable(fault) => {
                format!("not run: the arguments for `{command_name}` {fault}")
            }
            Self::Invalid(problems) => format!("invalid arguments for `{command_name}`:{problems}"),
            Self::Panicked(panic) => {
                format!("invalid arguments for `{command_name}`: reading them panicked: {panic}")
            }
        }
    }
}
