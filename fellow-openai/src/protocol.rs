//! The two protocols.

/// One of the two wire protocols.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// Chat Completions.
    Chat,
    /// Responses.
    Responses,
}

impl Protocol {
    /// The path of a request, under the base URL.
    pub fn route(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
        }
    }

    /// The field of a request that lists the messages.
    pub fn list_name(self) -> &'static str {
        match self {
            Self::Chat => "messages",
            Self::Responses => "input",
        }
    }
}
