//! A client's call while it runs, and the questions that its policies raise.

use std::{borrow::Cow, sync::Arc, time::Duration};

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_util::sync::DropGuard;
use tracing::Instrument;

use super::{caller::Sender, result::lost};
use crate::{
    Progress,
    call::Context,
    command::{Registry, policy::Approval},
    journal::PendingCall,
    message::arguments::parse_arguments,
    output::CommandOutput,
};

const MAX_UNSENT_PROGRESS: usize = 256;
const TIME_TO_ANSWER: Duration = Duration::from_secs(30 * 60);

/// What a client asks for.
pub(super) struct ToolRequest {
    pub(super) name: Cow<'static, str>,
    pub(super) arguments: String,
    pub(super) sender: Sender,
}

impl ToolRequest {
    /// A client may spell the same arguments in another way when it repeats a request.
    fn is_repeated_by(&self, other: &Self) -> bool {
        let tree = |request: &Self| Some(parse_arguments(&request.arguments).ok()?.tree);
        self.name == other.name && self.sender == other.sender && tree(self) == tree(other)
    }
}

/// It has a task of its own, since it can outlive the request that began it. Dropping it cancels it.
pub(super) struct RunningCall {
    request: Box<ToolRequest>,
    task: JoinHandle<CommandOutput>,
    questions: mpsc::UnboundedReceiver<Question>,
    progress: mpsc::Receiver<Progress>,
    _cancel: DropGuard,
}

pub(super) enum Step {
    Done(CommandOutput),
    Asks(Question),
    Progressed(Progress),
}

impl RunningCall {
    pub(super) fn start(
        registry: &Registry,
        request: ToolRequest,
        context: &Context,
        can_ask: bool,
    ) -> Self {
        let (asker, questions) = mpsc::unbounded_channel();
        let mut rules = context.rules().clone();
        if can_ask && rules.approver.is_none() {
            rules.set_approver(move |call| seek_answer(call, asker.clone()));
        }
        let (reporter, progress) = mpsc::channel(MAX_UNSENT_PROGRESS);
        let hosts_listener = rules.on_progress.take();
        rules.on_progress = Some(Arc::new(move |progress: &Progress| {
            // A client that is this far behind does without.
            let _ = reporter.try_send(progress.clone());
            if let Some(listener) = &hosts_listener {
                listener(progress);
            }
        }));
        let context = context.for_request(rules);
        let calling = registry.call(&request.name, request.arguments.clone(), &context);
        let task = tokio::spawn(calling.in_current_span());
        Self {
            request: Box::new(request),
            task,
            questions,
            progress,
            _cancel: context.token().clone().drop_guard(),
        }
    }

    pub(super) async fn next(&mut self) -> Step {
        tokio::select! {
            biased;
            Some(progress) = self.progress.recv() => Step::Progressed(progress),
            output = &mut self.task => {
                Step::Done(output.unwrap_or_else(|_| lost("the server is stopping")))
            }
            Some(question) = self.questions.recv() => Step::Asks(question),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.request.name
    }

    pub(super) fn is_for(&self, request: &ToolRequest) -> bool {
        self.request.is_repeated_by(request)
    }
}

async fn seek_answer(call: PendingCall, asker: mpsc::UnboundedSender<Question>) -> Approval {
    let (reply, answer) = oneshot::channel();
    // If the question is dropped, here or later, the answer below says so.
    let _ = asker.send(Question { call, reply });
    match tokio::time::timeout(TIME_TO_ANSWER, answer).await {
        Ok(Ok(approval)) => approval,
        Ok(Err(_)) => {
            Approval::Deny("it needs approval, and the user could not be asked".to_owned())
        }
        Err(_) => Approval::Deny("the user did not answer in time".to_owned()),
    }
}

/// A policy's ask. Dropping it denies the call.
pub(super) struct Question {
    call: PendingCall,
    reply: oneshot::Sender<Approval>,
}

impl Question {
    /// A form without fields: to accept it is to approve.
    pub(super) fn form(&self) -> ElicitRequestParams {
        let name = self.call.name();
        let arguments = self.call.arguments().to_string();
        let mut message = self.call.reason().to_owned();
        // The client knows neither a nested call nor the arguments as they were repaired.
        if !(message.contains(name) && message.contains(&arguments)) {
            message += &format!("\n\n{name} {arguments}");
        }
        let requested_schema = ElicitationSchema::new(Default::default());
        ElicitRequestParams::FormElicitationParams {
            meta: None,
            message,
            requested_schema,
        }
    }

    pub(super) fn answer(self, answer: Option<ElicitResult>) {
        if let Some(answer) = answer {
            // This fails if the call has stopped waiting.
            let _ = self
                .reply
                .send((answer.action == ElicitationAction::Accept).into());
        }
    }

    /// Whether the call has stopped waiting for the answer.
    pub(super) fn has_lapsed(&self) -> bool {
        self.reply.is_closed()
    }

    pub(super) async fn lapse(&mut self) {
        self.reply.closed().await;
    }
}
