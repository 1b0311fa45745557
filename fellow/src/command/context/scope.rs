//! What all calls of one run share.

use std::{
    any::Any,
    sync::{Arc, Mutex, atomic::AtomicU64},
    time::Duration,
};

use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::{
    client::Client,
    command::{Clock, CommandOutput, Registry, States, policy::Approval},
    config::Config,
    conversation::{Conversation, PendingCall},
    error::{Error, ErrorKind},
    message::Message,
    sync::lock,
};

type Approver = dyn Fn(PendingCall) -> BoxFuture<'static, Approval> + Send + Sync;
type MapOutput = dyn Fn(&str, CommandOutput) -> CommandOutput + Send + Sync;

/// What a context needs from whoever runs its commands.
#[async_trait]
pub(crate) trait Host: Any + Send + Sync {
    fn client(&self) -> Option<Arc<dyn Client>>;
    async fn ask(&self, question: Message) -> Result<String, Error>;
    fn log(&self, call_id: &str, text: String);
}

/// The host's settings for calls.
#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) registry: Registry,
    pub(crate) states: States,
    pub(crate) config: Arc<Config>,
    pub(crate) approver: Option<Arc<Approver>>,
    pub(crate) map_output: Option<Arc<MapOutput>>,
    pub(crate) max_output: usize,
    pub(crate) timeout: Duration,
    pub(crate) trace_content: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            registry: Registry::new(),
            states: States::default(),
            config: Arc::default(),
            approver: None,
            map_output: None,
            max_output: 32 << 10,
            timeout: Duration::from_secs(600),
            trace_content: false,
        }
    }
}

impl Rules {
    pub(crate) fn set_approver<F, Fut>(&mut self, approver: F)
    where
        F: Fn(PendingCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: Into<Approval>> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |call| {
            let answer = approver(call);
            Box::pin(async move { answer.await.into() })
        }));
    }
}

#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) rules: Rules,
    pub(crate) conversation: Conversation,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) clock: Arc<Clock>,
    /// The uid of the outermost conversation, which a sub-agent shares with its parent.
    pub(crate) lineage: Arc<str>,
    /// Numbers the calls that are made outside any run.
    pub(super) direct_calls: Arc<AtomicU64>,
    fatal: Arc<Mutex<Option<Error>>>,
}

impl Scope {
    pub(crate) fn new(rules: Rules, conversation: Conversation, host: Arc<dyn Host>) -> Self {
        Self {
            lineage: conversation.read(|facts| facts.uid.as_str().into()),
            clock: Arc::new(Clock::new()),
            direct_calls: Arc::default(),
            fatal: Arc::default(),
            rules,
            conversation,
            host,
        }
    }

    /// Notes a fatal error, which ends the run even if the command that made the call ignores it.
    pub(crate) fn end_with(&self, command: &str, output: &CommandOutput) {
        let text = output
            .text()
            .trim_start_matches(crate::message::ERROR_PREFIX)
            .trim_start();
        let error = Error::new(
            ErrorKind::Command,
            format!("the command `{command}` ended the run: {text}"),
        );
        let error = output
            .source
            .clone()
            .into_iter()
            .fold(error, Error::with_source);
        lock(&self.fatal).get_or_insert(error);
    }

    pub(crate) fn take_fatal(&self) -> Result<(), Error> {
        lock(&self.fatal).take().map_or(Ok(()), Err)
    }
}
