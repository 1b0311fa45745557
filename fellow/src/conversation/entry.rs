//! The entries of a journal. Their serialized form is the stored format: see `docs/storage.md`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    client::{Reply, Usage},
    error::{Error, ErrorKind},
    message::Message,
};

const FORMAT_VERSION: u64 = 1;

/// One fact about a conversation. Every prefix of a journal is a valid journal, since a crash can
/// fall between any two entries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Entry {
    Conversation {
        version: u64,
        uid: String,
    },
    Prompt {
        message: Message,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    Reply(Reply),
    Notice {
        cause: NoticeCause,
        text: String,
    },
    CallStarted {
        id: String,
    },
    CallFinished {
        message: Message,
    },
    ApprovalAsked {
        id: String,
        arguments: Value,
        reason: String,
    },
    ApprovalGiven {
        id: String,
    },
    ApprovalDenied {
        id: String,
        reason: String,
    },
    ResultAsked {
        id: String,
        arguments: Value,
    },
    ResultSupplied {
        message: Message,
    },
    Plan {
        text: String,
    },
    Note {
        key: String,
        value: Value,
    },
    Summary {
        text: String,
        first_kept: usize,
    },
    Usage {
        usage: Usage,
    },
    /// A run gave up on the model; the next one counts its faults afresh.
    GaveUp,
}

/// Why Fellow itself spoke to the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoticeCause {
    UnusableReply,
    RepeatedCalls,
}

impl Entry {
    pub(super) fn header() -> Self {
        // `RandomState` is seeded by the operating system, and no host can reseed it.
        let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let uid = format!("{:016x}{:016x}", random(), random());
        Self::Conversation {
            version: FORMAT_VERSION,
            uid,
        }
    }

    pub(super) fn to_record(&self) -> Result<String, Error> {
        serde_json::to_string(self).map_err(|error| {
            Error::new(ErrorKind::Store, "cannot encode an entry").with_source(error)
        })
    }

    pub(super) fn from_record(record: &str, position: usize) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        // The version is read apart, since a newer header may have any shape.
        if position == 0
            && let Ok(Versioned { version }) = serde_json::from_str(record)
            && version != FORMAT_VERSION
        {
            return Err(format!(
                "it has format version {version}, and this Fellow reads version {FORMAT_VERSION}; \
                 a newer Fellow is needed"
            ));
        }
        serde_json::from_str(record).map_err(|error| format!("it is damaged: {error}"))
    }
}
