//! A server that commands call, which is started again when it has died.

use std::{borrow::Cow, sync::Arc, time::Duration};

use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, ErrorData},
};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{
    address::Address,
    incoming::UNREADABLE,
    listing::Listing,
    result,
    session::{Session, is_unreachable, why_turned_away},
};
use crate::{
    CommandError, CommandOutput, Context, IntoOutput,
    call::script_of,
    error::{Error, ErrorKind},
    text::excerpt,
};

const MAX_QUOTED_DATA: usize = 4_000;

pub(super) struct Connection {
    server: ServerToOpen,
    session: Mutex<Arc<Session>>,
}

pub(super) struct ServerToOpen {
    pub(super) address: Address,
    pub(super) label: String,
    pub(super) shakes_hands: bool,
    pub(super) timeout: Duration,
}

impl ServerToOpen {
    async fn open(&self) -> Result<(Session, Listing), Error> {
        let opening = Session::open(&self.address, &self.label, self.shakes_hands);
        let opened = tokio::time::timeout(self.timeout, opening).await;
        opened.map_err(|_| {
            let Self { label, timeout, .. } = self;
            let late = format!("{label} did not list its tools within {timeout:?}");
            Error::new(ErrorKind::Timeout, late)
        })?
    }
}

impl Connection {
    pub(super) async fn open(server: ServerToOpen) -> Result<(Self, Listing), Error> {
        let (session, listing) = server.open().await?;
        let session = Mutex::new(Arc::new(session));
        Ok((Self { server, session }, listing))
    }

    /// rmcp tells the server when a request is dropped, which covers timeouts and cancellation.
    pub(super) async fn call(
        &self,
        tool: Cow<'static, str>,
        arguments: Value,
        context: &Context,
    ) -> CommandOutput {
        let mut request = CallToolRequestParams::new(tool);
        if let Value::Object(arguments) = arguments {
            request.arguments = Some(arguments);
        }
        let sending = context
            .token()
            .run_until_cancelled(self.send(request, context));
        match sending.await {
            Some(sent) => sent.into_output(),
            None => {
                let lost =
                    CommandError::outcome_unknown("cancelled: the call's outcome is unknown");
                Err::<(), _>(lost).into_output()
            }
        }
    }

    async fn send(
        &self,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CommandOutput, CommandError> {
        let mut session = self.live_session().await?;
        let mut answer = session.call(request.clone(), context).await;
        // A request that could not be written to a program has not reached it.
        if let (Err(ServiceError::TransportSend(_)), Address::Stdio(_)) =
            (&answer, &self.server.address)
        {
            session.give_up();
            session = self.live_session().await?;
            answer = session.call(request, context).await;
        }
        let error = match answer {
            Ok(result) if script_of(context).is_some() => return Ok(result::value(result)),
            Ok(result) => return Ok(result::output(result)),
            Err(error) => error,
        };
        let failure = self.describe(&error);
        Err(failure.with_source(session.cause(error).await))
    }

    async fn live_session(&self) -> Result<Arc<Session>, CommandError> {
        let mut session = self.session.lock().await;
        if session.has_ended() {
            let label = &self.server.label;
            tracing::warn!("{label} has ended, and is started again");
            let (fresh, _) = self.server.open().await.map_err(|cause| {
                CommandError::new(format!(
                    "not run: {label} has ended, and did not start again"
                ))
                .with_source(cause)
            })?;
            *session = Arc::new(fresh);
        }
        Ok(session.clone())
    }

    fn describe(&self, error: &ServiceError) -> CommandError {
        let label = &self.server.label;
        if let Some(why) = why_turned_away(error) {
            return CommandError::new(match why.kind() {
                ErrorKind::Authentication => format!("not run: {label} needs a valid token"),
                ErrorKind::BadRequest | ErrorKind::RateLimit => {
                    format!("not run: {label} answered {}", why.message())
                }
                _ => format!("not run: the token for {label} cannot be had at present"),
            });
        }
        let what_happened = match error {
            ServiceError::McpError(error) if has_lost_its_answer(error) => {
                let words = excerpt(&error.message, MAX_QUOTED_DATA);
                format!("the call to {label} failed: {words}")
            }
            ServiceError::McpError(error) if error.code != UNREADABLE => {
                let mut message = format!("the call to {label} failed: {}", error.message);
                if let Some(data) = error.data.as_ref().filter(|data| !data.is_null()) {
                    message.extend(["\n", &excerpt(&data.to_string(), MAX_QUOTED_DATA)]);
                }
                return CommandError::new(message);
            }
            ServiceError::ResponseTooLarge { max_line_length } => {
                let message = format!("{label} sent a result of more than {max_line_length} bytes");
                return CommandError::outcome_unknown(message);
            }
            _ if is_unreachable(error) => {
                return CommandError::new(format!("not run: {label} cannot be reached"));
            }
            ServiceError::TransportClosed | ServiceError::TransportSend(_) => {
                format!("the connection to {label} failed")
            }
            _ => format!("{label} sent no usable result"),
        };
        CommandError::outcome_unknown(format!("{what_happened}, so the call's outcome is unknown"))
    }
}

/// Whether a server that passes calls on says that the one behind it has not answered. The official
/// SDKs have these codes for that, but other servers use two of them for any failure.
fn has_lost_its_answer(error: &ErrorData) -> bool {
    let message = error.message.to_lowercase();
    let signs = ["timed out", "timeout", "connection closed"];
    matches!(error.code.0, -32001 | -32000 | 408) && signs.iter().any(|sign| message.contains(sign))
}
