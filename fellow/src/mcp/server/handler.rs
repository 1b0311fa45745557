//! Answers a client's requests.

use std::sync::Arc;

use http::request::Parts;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, ElicitRequest,
        ErrorCode, InputRequest, InputRequiredResult, ListToolsResult, PaginatedRequestParams,
        ProgressNotificationParam, ServerConfig, Tool, ToolAnnotations,
    },
    service::RequestContext,
};

use super::{
    asked::AskedInSessions,
    call::{Question, RunningCall, Step, ToolRequest},
    caller::Sender,
    incoming::{TOO_MANY_VALUES, take_arguments},
    parked::Parked,
    result::{announced_schema, lost, result},
};
use crate::{
    Progress,
    call::{Context, ContextBuilder},
    command::{Command, Registry},
};

/// The key of the one question in an `input_required` result.
const QUESTION: &str = "approval";
const NOT_WAITING: &str = "no such call is waiting: it has expired or was answered, or it had other \
                           arguments or another user's credentials";

/// What all of a server's clients share.
pub(super) struct Offer {
    pub(super) registry: Registry,
    pub(super) context: ContextBuilder,
    pub(super) info: ServerConfig,
    pub(super) parked: Parked,
    pub(super) asked: AskedInSessions,
}

/// Serves one connection or session; over HTTP without sessions, one request.
pub(super) struct Handler {
    offer: Arc<Offer>,
    context: Context,
}

impl Handler {
    pub(super) fn new(offer: Arc<Offer>) -> Self {
        Self {
            context: offer.context.clone().build(),
            offer,
        }
    }

    fn start(
        &self,
        request: ToolRequest,
        from: &RequestContext<RoleServer>,
    ) -> Result<RunningCall, ErrorData> {
        let registry = &self.offer.registry;
        if registry.get(&request.name).is_none_or(Command::is_internal) {
            let unknown = registry.unknown(&request.name);
            return Err(ErrorData::invalid_params(unknown, None));
        }
        let http = from.extensions.get::<Parts>();
        let own = http.and_then(|http| http.extensions.get::<ContextBuilder>());
        let context = own.map_or_else(|| self.context.clone(), |own| own.clone().build());
        let elicitation = from
            .client_capabilities()
            .and_then(|client| client.elicitation);
        let can_ask = elicitation.is_some_and(|modes| modes.supports_form());
        Ok(RunningCall::start(registry, request, &context, can_ask))
    }

    /// Keeps a call until its client comes back with the answer. If there is no room, the call is
    /// given back, denied.
    fn park(&self, call: RunningCall, question: Question) -> Result<CallToolResponse, RunningCall> {
        let form = InputRequest::Elicitation(ElicitRequest::new(question.form()));
        let handle = self.offer.parked.put(call, question)?;
        let questions = [(QUESTION.to_owned(), form)].into();
        Ok(InputRequiredResult::new(Some(questions), Some(handle)).into())
    }

    /// Runs a call to its result or, from revision 2026-07-28 on, where a server makes no requests,
    /// up to its next question.
    async fn advance(
        &self,
        mut call: RunningCall,
        mut unanswered: Option<Question>,
        from: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let takes_requests = from
            .protocol_version()
            .is_none_or(|version| version.has_initialize());
        let mut last_reported = f64::NEG_INFINITY;
        loop {
            let step = match unanswered.take() {
                Some(question) => Step::Asks(question),
                None => call.next().await,
            };
            let question = match step {
                Step::Done(output) => {
                    let command = self.offer.registry.get(call.name());
                    return result(&output, command.and_then(Command::output_schema)).into();
                }
                Step::Progressed(progress) => {
                    report(progress, &mut last_reported, from).await;
                    continue;
                }
                Step::Asks(question) => question,
            };
            if takes_requests {
                let http = from.extensions.get::<Parts>();
                let _asked = http.map(|http| self.offer.asked.open(http));
                ask(question, from).await;
                continue;
            }
            match self.park(call, question) {
                Ok(response) => return response,
                Err(unparked) => call = unparked,
            }
        }
    }
}

/// The protocol wants progress only for a request that asks for it, and only as it increases.
async fn report(progress: Progress, last_reported: &mut f64, from: &RequestContext<RoleServer>) {
    let Some(token) = from.meta.get_progress_token() else {
        return;
    };
    if !progress.done.is_finite() || progress.done <= *last_reported {
        return;
    }
    *last_reported = progress.done;
    let mut notification = ProgressNotificationParam::new(token, progress.done);
    notification.total = progress.total.filter(|total| total.is_finite());
    if !progress.message.is_empty() {
        notification.message = Some(progress.message);
    }
    // The result is what matters, and its sending will tell of a client that is gone.
    let _ = from.peer.notify_progress(notification).await;
}

async fn ask(mut question: Question, from: &RequestContext<RoleServer>) {
    let asking = from.peer.create_elicitation(question.form());
    tokio::select! {
        answer = asking => question.answer(answer.ok()),
        () = question.lapse() => {}
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        self.offer.info.clone()
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if page.is_some_and(|page| page.cursor.is_some()) {
            return Err(ErrorData::invalid_params(
                "there is only one page of tools",
                None,
            ));
        }
        let commands = self.offer.registry.iter();
        let offered = commands.filter(|command| !command.is_internal());
        Ok(ListToolsResult::with_all_items(offered.map(tool).collect()))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        from: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let wanted = ToolRequest {
            arguments: take_arguments(&mut request),
            name: request.name,
            sender: from.extensions.get().map_or(Sender::Local, Sender::of),
        };
        let mut unanswered = None;
        let call = match request.request_state {
            None => self.start(wanted, &from)?,
            Some(handle) => {
                let parked = self.offer.parked.take(&handle, &wanted);
                let (call, question) =
                    parked.ok_or(ErrorData::invalid_params(NOT_WAITING, None))?;
                match request
                    .input_responses
                    .and_then(|mut all| all.remove(QUESTION))
                {
                    Some(answer) => question.answer(serde_json::from_value(answer).ok()),
                    None if question.has_lapsed() => {}
                    None => unanswered = Some(question),
                }
                call
            }
        };
        let advancing = self.advance(call, unanswered, &from);
        let response = from.ct.run_until_cancelled(advancing).await;
        Ok(response.unwrap_or_else(|| result(&lost("cancelled"), None).into()))
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        if request.method == TOO_MANY_VALUES {
            return Err(ErrorData::invalid_request(
                "the request holds too many values",
                None,
            ));
        }
        Err(ErrorData::new(
            ErrorCode::METHOD_NOT_FOUND,
            request.method,
            None,
        ))
    }
}

fn tool(command: &Command) -> Tool {
    let schema = command
        .spec()
        .parameters()
        .as_object()
        .cloned()
        .unwrap_or_default();
    let hints = ToolAnnotations::new()
        .read_only(command.is_read_only())
        .idempotent(command.is_idempotent());
    let mut tool = Tool::new(
        command.name().to_owned(),
        command.description().to_owned(),
        schema,
    );
    tool.output_schema = command.output_schema().map(announced_schema).map(Arc::new);
    tool.annotate(hints)
}
