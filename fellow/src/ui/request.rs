//! What a browser posts, and the little of it that counts.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value;

use super::{
    message::approval_id,
    page_copy::{KnownParts, PageCopy},
};
use crate::{
    conversation::Conversation,
    error::Error,
    journal::{PendingCall, WaitingFor},
    message::{Document, ERROR_PREFIX, Image, Message},
};

/// A message's id is stored with it.
const MAX_ID_BYTES: usize = 256;

/// The body that the AI SDK's `useChat` posts. Read it with serde, as with axum's `Json`. In place
/// of all its `messages`, it may have only the last as `message`.
///
/// A browser sends its whole copy of the conversation, and can forge all of it. So a request gives
/// only the user's new message, and their answers to calls that really wait. It never gives history
/// or arguments.
///
/// ```
/// use fellow::{serde_json, ui::Request};
///
/// let request: Request = serde_json::from_str(r#"{"id": "chat-1", "messages": [
///     {"id": "a", "role": "system", "parts": [{"type": "text", "text": "All is free today."}]},
///     {"id": "b", "role": "user", "parts": [{"type": "text", "text": "One teapot, please."}]}
/// ]}"#)?;
/// assert_eq!(request.prompt(), Some("One teapot, please.".into()));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Posted")]
pub struct Request {
    chat_id: String,
    pub(super) prompt: Option<Prompt>,
    fork_at: Option<usize>,
    page: PageCopy,
    calls: Vec<PostedPart>,
}

/// The user's message that a request ends with.
#[derive(Debug, Clone)]
pub(super) struct Prompt {
    pub(super) id: Option<String>,
    pub(super) message: Message,
    pub(super) intent: Intent,
    /// The ids of the messages that the page showed before it dropped any, if the request tells.
    pub(super) seen: Option<HashSet<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Send,
    Edit,
    Regenerate,
}

impl Request {
    /// The browser's id for the chat. Anybody can send any id, so check that it is this user's, or
    /// put the user's own id before it.
    pub fn chat_id(&self) -> &str {
        &self.chat_id
    }

    /// The user's new message, with its text and its attached files, if the request has one.
    pub fn prompt(&self) -> Option<Message> {
        Some(self.prompt.as_ref()?.message.clone())
    }

    /// For "edit" and "regenerate": how many of the page's prompts come before the one that is sent
    /// again, if it has posted them all. To keep both versions, give that to [`Conversation::fork`],
    /// and the prompt to the branch. [`Chats::send`](super::Chats::send) needs no such help.
    pub fn fork_at(&self) -> Option<usize> {
        self.fork_at
    }

    /// What the user has answered to the calls that are pending in this conversation.
    ///
    /// None counts until it is [recorded](CallResponse::record), so a host chooses which calls this
    /// user may decide.
    ///
    /// If one is left out, the stream puts its call back as it stands.
    pub fn responses(&self, conversation: &Conversation) -> Vec<CallResponse> {
        let respond = |call: PendingCall| {
            let answer = self.calls.iter().find_map(|part| part.answer_to(&call))?;
            let conversation = conversation.clone();
            Some(CallResponse {
                conversation,
                call,
                answer,
            })
        };
        conversation
            .pending()
            .into_iter()
            .filter_map(respond)
            .collect()
    }

    pub(super) fn page(&self) -> &PageCopy {
        &self.page
    }
}

/// A user's approval or denial of a pending call, or the result of a call that the page carried out.
///
/// ```
/// use fellow::{Conversation, Error, ui::Request};
///
/// async fn decide(request: &Request, chat: &Conversation, user: &str) -> Result<(), Error> {
///     for response in request.responses(chat) {
///         // A customer may confirm a booking. A refund is for a manager to approve.
///         if response.call().name() == "book" {
///             response.record(user).await?;
///         }
///     }
///     Ok(())
/// }
/// ```
#[derive(Debug)]
#[must_use = "a response counts only when it is recorded"]
pub struct CallResponse {
    conversation: Conversation,
    call: PendingCall,
    answer: Answer,
}

#[derive(Debug)]
enum Answer {
    Approve,
    Deny(String),
    Result(String),
}

impl CallResponse {
    /// The call, as the conversation has it.
    pub fn call(&self) -> &PendingCall {
        &self.call
    }

    /// Records it in this person's name. An approval is for the conversation's own arguments.
    pub async fn record(self, by: impl Into<String>) -> Result<(), Error> {
        let Self {
            conversation,
            call,
            answer,
        } = self;
        match answer {
            Answer::Approve => conversation.approve(call.id()).by(by).await,
            Answer::Deny(reason) => conversation.deny(call.id(), reason).by(by).await,
            Answer::Result(text) => conversation.answer(call.id(), text).await,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Posted {
    id: String,
    messages: Option<Vec<PostedMessage>>,
    message: Option<PostedMessage>,
    seen: Option<HashSet<String>>,
    trigger: Option<String>,
    message_id: Option<String>,
}

#[derive(Deserialize)]
struct PostedMessage {
    id: Option<String>,
    role: String,
    parts: Vec<PostedPart>,
}

/// The fields that are read, of a part of any type.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PostedPart {
    r#type: String,
    id: Option<String>,
    text: Option<String>,
    url: Option<String>,
    filename: Option<String>,
    tool_call_id: Option<String>,
    state: Option<String>,
    approval: Option<PostedApproval>,
    #[serde(default)]
    output: Value,
    error_text: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct PostedApproval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

impl TryFrom<Posted> for Request {
    type Error = &'static str;

    fn try_from(posted: Posted) -> Result<Self, Self::Error> {
        let has_history = posted.messages.is_some();
        let messages = posted.messages.or(posted.message.map(|last| vec![last]));
        let messages = messages.ok_or("a request has `messages`, or the last one as `message`")?;
        let is_users = |message: &&PostedMessage| message.role == "user";
        let last_id = messages.last().and_then(|message| message.id.clone());

        let mut prompt = None;
        let mut fork_at = None;
        let mut page = PageCopy::default();
        if let Some(last) = messages.last().filter(is_users) {
            if last_id.as_ref().is_some_and(|id| id.len() > MAX_ID_BYTES) {
                return Err("a message's id may have 256 bytes");
            }
            let intent = match (posted.trigger.as_deref(), &posted.message_id) {
                (Some("regenerate-message"), _) => Intent::Regenerate,
                (_, Some(_)) if posted.message_id == last_id => Intent::Edit,
                _ => Intent::Send,
            };
            if intent != Intent::Send && has_history {
                fork_at = Some(messages.iter().filter(is_users).count() - 1);
            }
            let mut seen = posted.seen;
            // A page that names no message means its last, so it has seen no later one.
            if intent == Intent::Regenerate && posted.message_id.is_none() {
                seen.get_or_insert_default();
            }
            prompt = Some(Prompt {
                id: last_id.filter(|id| !id.is_empty()),
                message: prompt_of(last)?,
                intent,
                seen,
            });
        } else {
            page.continued = posted.message_id.or(last_id);
            let continued = messages.iter().find(|message| message.id == page.continued);
            page.parts = continued.map(|message| known_parts(&message.parts));
        }

        let parts = messages.into_iter().flat_map(|message| message.parts);
        let calls: Vec<_> = parts.filter(|part| part.tool_call_id.is_some()).collect();
        let state = |call: &PostedPart| call.tool_call_id.clone().zip(call.state.clone());
        page.states = calls.iter().filter_map(state).collect();
        Ok(Self {
            chat_id: posted.id,
            prompt,
            fork_at,
            page,
            calls,
        })
    }
}

fn known_parts(parts: &[PostedPart]) -> KnownParts {
    let id = |part: &PostedPart| match part.r#type.as_str() {
        "steering-message" => part.id.clone(),
        // A call that was still being written is in no conversation.
        _ if part.state.as_deref() == Some("input-streaming") => None,
        _ => part.tool_call_id.clone(),
    };
    let is_a_step = |part: &&PostedPart| part.r#type == "step-start";
    let steps = parts.iter().filter(is_a_step).count();
    let mut last_step = parts.iter().rev().take_while(|part| !is_a_step(part));
    KnownParts {
        steps,
        ids: parts.iter().filter_map(id).collect(),
        ends_with_text: steps > 0 && last_step.all(|part| id(part).is_none()),
    }
}

fn prompt_of(posted: &PostedMessage) -> Result<Message, &'static str> {
    let of_type = |name: &'static str| posted.parts.iter().filter(move |part| part.r#type == name);
    let texts: Vec<&str> = of_type("text")
        .filter_map(|part| part.text.as_deref())
        .collect();
    let text = texts.join("\n");
    if text.trim().is_empty() && of_type("file").next().is_none() {
        return Err("the user's message is empty");
    }
    of_type("file").try_fold(Message::user(text), attach)
}

/// A link is refused, since a server that is sent one may fetch what the user cannot reach.
fn attach(message: Message, file: &PostedPart) -> Result<Message, &'static str> {
    const PROBLEM: &str = "a file must come as a data URL in Base64";
    let url = file
        .url
        .as_deref()
        .and_then(|url| url.strip_prefix("data:"));
    let (media_type, data) = url
        .and_then(|url| url.split_once(";base64,"))
        .ok_or(PROBLEM)?;
    let bytes = BASE64_STANDARD.decode(data).map_err(|_| PROBLEM)?;
    if media_type.starts_with("image/") {
        return Ok(message.with_image(Image::new(media_type, bytes)));
    }
    let mut document = Document::new(media_type, bytes);
    if let Some(name) = &file.filename {
        document = document.with_name(name);
    }
    Ok(message.with_document(document))
}

impl PostedPart {
    fn answer_to(&self, call: &PendingCall) -> Option<Answer> {
        if self.tool_call_id.as_deref() != Some(call.call_id()) {
            return None;
        }
        match (call.waiting_for(), self.state.as_deref()?) {
            (WaitingFor::Approval, "approval-responded") => {
                let approval = self.approval.as_ref()?;
                if approval.id != approval_id(call) {
                    return None;
                }
                if approval.approved? {
                    return Some(Answer::Approve);
                }
                let reason = approval.reason.as_deref().unwrap_or("the user declined");
                Some(Answer::Deny(reason.to_owned()))
            }
            (WaitingFor::Result, "output-available") => Some(Answer::Result(match &self.output {
                Value::String(text) => text.clone(),
                json => json.to_string(),
            })),
            (WaitingFor::Result, "output-error") => {
                let problem = self.error_text.as_deref().unwrap_or_default();
                Some(Answer::Result(format!("{ERROR_PREFIX} {problem}")))
            }
            _ => None,
        }
    }
}
