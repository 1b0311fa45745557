//! The questions that are open in HTTP sessions, where the answer comes as a message of its own.

use std::sync::{Arc, Mutex, Weak};

use http::{HeaderValue, request::Parts};

use super::caller::Sender;
use crate::sync::lock;

const SESSION: &str = "mcp-session-id";

#[derive(Default)]
pub(super) struct AskedInSessions(Mutex<Vec<Weak<Asked>>>);

/// The question is open for as long as this lives.
pub(super) struct Asked {
    session: Option<HeaderValue>,
    sender: Sender,
}

impl AskedInSessions {
    /// Notes that the sender of this request is being asked.
    pub(super) fn open(&self, request: &Parts) -> Arc<Asked> {
        let asked = Arc::new(Asked {
            session: request.headers.get(SESSION).cloned(),
            sender: Sender::of(request),
        });
        let mut open = lock(&self.0);
        open.retain(|asked| asked.strong_count() > 0);
        open.push(Arc::downgrade(&asked));
        asked
    }

    /// Whether someone else than its sender is being asked in this request's session.
    pub(super) fn waits_for_another(&self, request: &Parts) -> bool {
        let session = request.headers.get(SESSION);
        let sender = Sender::of(request);
        let open = lock(&self.0);
        let mut open = open.iter().filter_map(Weak::upgrade);
        open.any(|asked| asked.session.as_ref() == session && asked.sender != sender)
    }
}
