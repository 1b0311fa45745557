//! Calls that wait for a client to come back with an answer.
//!
//! The call itself is kept, rather than run again with the answer, since a command may have had
//! effects before a call that it made raised the question.

use std::{collections::HashMap, sync::Mutex};

use uuid::Uuid;

use super::call::{Question, RunningCall, ToolRequest};
use crate::sync::lock;

const MAX_PARKED: usize = 1_000;

#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (RunningCall, Question)>>);

impl Parked {
    /// The handle, which cannot be guessed. If there is no room, the call is given back, denied.
    pub(super) fn put(&self, call: RunningCall, question: Question) -> Result<String, RunningCall> {
        let mut parked = lock(&self.0);
        parked.retain(|_, (_, question)| !question.has_lapsed());
        if parked.len() >= MAX_PARKED {
            return Err(call);
        }
        let handle = Uuid::new_v4().to_string();
        parked.insert(handle.clone(), (call, question));
        Ok(handle)
    }

    /// A handle works once, and only with the request and the user that it was given for.
    pub(super) fn take(
        &self,
        handle: &str,
        request: &ToolRequest,
    ) -> Option<(RunningCall, Question)> {
        let mut parked = lock(&self.0);
        let (call, _) = parked.get(handle)?;
        if call.is_for(request) {
            parked.remove(handle)
        } else {
            None
        }
    }
}
