//! What all calls of one agent in one run share.

use std::sync::{Arc, Mutex, atomic::AtomicU64};

use async_trait::async_trait;

use super::{ledger::Ledger, meter::Meter, rules::Rules};
use crate::{
    call::clock::Clock,
    client::{Client, Finish, Reply},
    conversation::Conversation,
    error::{Error, ErrorKind},
    event::{Event, nest},
    journal::{CallNode, Entry, Thread},
    message::Message,
    output::Cause,
    sync::lock,
};

/// The model that a context can ask.
#[async_trait]
pub(crate) trait Host: Send + Sync {
    fn client(&self) -> Option<Arc<dyn Client>>;
    async fn ask(&self, question: Message, scope: &Scope) -> Result<String, Error>;
}

/// The text of the reply to a side question, if the model finished it.
pub(crate) fn whole_answer(reply: &Reply) -> Result<String, Error> {
    let problem = match reply.finish() {
        Finish::Complete => return Ok(reply.message().text().into_owned()),
        Finish::Refusal | Finish::ContentFilter => "the model refused to answer",
        _ => "the model's answer was cut off",
    };
    Err(Error::new(ErrorKind::Unfinished, problem))
}

#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) rules: Rules,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) meter: Arc<Meter>,
    /// The call that the agent serves, if it is a sub-agent.
    pub(crate) agent: Option<Arc<CallNode>>,
    pub(crate) clock: Arc<Clock>,
    /// The uid of the outermost conversation.
    pub(crate) lineage: Arc<str>,
    /// Numbers the calls that are made from outside any call.
    pub(in crate::call) direct_calls: Arc<AtomicU64>,
    fatal: Arc<Mutex<Option<Error>>>,
}

impl Scope {
    pub(crate) fn new(
        rules: Rules,
        ledger: Arc<Ledger>,
        host: Arc<dyn Host>,
        meter: Arc<Meter>,
    ) -> Self {
        // A conversation has many runs, and a number must not come up in two of them.
        let first_direct_call = if ledger.keeps_calls {
            fastrand::u64(..1 << 62)
        } else {
            1
        };
        Self {
            lineage: ledger.writer.conversation().read(|facts| facts.uid.clone()),
            agent: None,
            clock: Arc::new(Clock::new()),
            direct_calls: Arc::new(AtomicU64::new(first_direct_call)),
            fatal: Arc::default(),
            rules,
            ledger,
            host,
            meter,
        }
    }

    pub(crate) fn conversation(&self) -> &Conversation {
        self.ledger.writer.conversation()
    }

    pub(crate) fn agent_id(&self) -> Option<&str> {
        self.agent.as_ref().map(|call| call.id.as_str())
    }

    /// Reads what this agent has said and been told.
    pub(crate) fn thread<T>(&self, read: impl FnOnce(&Thread) -> T) -> T {
        let agent = self.agent_id();
        self.conversation().read(|facts| read(facts.thread(agent)))
    }

    /// Adds an entry to this agent's thread.
    pub(crate) fn add(&self, entry: Entry) -> Result<(), Error> {
        self.ledger.writer.add(self.agent_id(), entry)
    }

    /// Reports a live event of this agent, which is made only if somebody can read it.
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(feed) = &self.ledger.feed {
            feed.emit(nest(event(), self.agent.as_deref()));
        }
    }

    /// Notes a fatal error, which ends the run even if the command that made the call ignores it.
    pub(crate) fn end_with(&self, command: &str, text: &str, cause: Cause) {
        let message = format!("the command `{command}` ended the run: {text}");
        let mut error = Error::new(ErrorKind::Command, message);
        if let Some(source) = cause.0 {
            error = error.with_source(source);
        }
        lock(&self.fatal).get_or_insert(error);
    }

    pub(crate) fn take_fatal(&self) -> Result<(), Error> {
        lock(&self.fatal).take().map_or(Ok(()), Err)
    }
}
