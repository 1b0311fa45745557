//! The SDK's `UIMessage` and its parts.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use super::shown::Shown;
use crate::{
    journal::{DecisionRecord, PendingCall, Stop, WaitingFor},
    message::Message,
    output::CommandOutput,
};

/// All that a browser is told about why a call failed.
pub(super) const CALL_FAILED: &str = "The call failed.";

/// A message of a conversation, which serializes as the AI SDK's `UIMessage`.
///
/// All that the agent says and does after one prompt is one message. Once a run has ended, its
/// `metadata.stop` is the [`Stop`], or `"failed"`. `metadata.deadlines` has the time until which a call
/// waits, by its `toolCallId`, in milliseconds since 1970.
///
/// Each call is a `tool-NAME` part, and a command's wait for a time or a signal is a
/// `tool-ctx.sleep` or `tool-ctx.wait_for` part. A part's `providerExecuted` is false only while
/// its call waits for a result. So the SDK's `onToolCall` gets a call after its approval, and not
/// again once it is answered.
///
/// A message that a page sends during a reply stands where the model has read it, and its stream is
/// the answer to it. Steering from the host's own code, if it has no key, is a `steering-message`
/// part.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UiMessage {
    pub(super) id: String,
    pub(super) role: Speaker,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub(super) metadata: Metadata,
    pub(super) parts: Vec<Part>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Speaker {
    User,
    Assistant,
}

impl UiMessage {
    pub(super) fn new(id: String, role: Speaker, parts: Vec<Part>) -> Self {
        Self {
            id,
            role,
            metadata: Metadata::default(),
            parts,
        }
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &CallPart> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub(super) struct Metadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stop: Option<Ending>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) deadlines: BTreeMap<String, u64>,
}

impl Metadata {
    pub(super) fn is_empty(&self) -> bool {
        self.stop.is_none() && self.deadlines.is_empty()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Failed,
    #[serde(untagged)]
    Stopped(Stop),
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Part {
    StepStart,
    Text {
        text: String,
    },
    File {
        media_type: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        filename: Option<String>,
        url: String,
    },
    SteeringMessage {
        id: String,
        parts: Vec<Part>,
    },
    #[serde(untagged)]
    Call(CallPart),
}

impl Part {
    /// The files and the text of a message that the host added.
    pub(super) fn all_of(message: &Message) -> Vec<Self> {
        let images = message.images().map(|image| Self::File {
            media_type: image
                .base64()
                .map_or("image/*", |(media_type, _)| media_type)
                .to_owned(),
            filename: None,
            url: image.url().to_owned(),
        });
        let documents = message.documents().map(|document| Self::File {
            media_type: document.media_type().to_owned(),
            filename: document.name().map(String::from),
            url: format!(
                "data:{};base64,{}",
                document.media_type(),
                document.base64()
            ),
        });
        let mut parts: Vec<Self> = images.chain(documents).collect();
        let text = message.text().into_owned();
        // The SDK refuses a user's message that has no part.
        if !text.is_empty() || parts.is_empty() {
            parts.push(Self::Text { text });
        }
        parts
    }
}

/// A call, with only what may be shown of it.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct CallPart {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) input: Value,
    pub(super) approval: Option<Approval>,
    pub(super) result: Option<CallResult>,
    /// Whether it waits for a result. The SDK is told that the server carries out every other call,
    /// so that it hands none to `onToolCall` before its approval, or again after its answer.
    pub(super) is_for_the_page: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum CallResult {
    Output(Value),
    Failed,
    Denied,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Approval {
    pub(super) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) request_reason: Option<String>,
    /// Set if nobody was asked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_automatic: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) approved: Option<bool>,
}

/// It changes when the call has to wait again, so that an old answer fits no new question.
pub(super) fn approval_id(call: &PendingCall) -> String {
    format!("{}:{}", call.revision(), call.call_id())
}

impl CallPart {
    pub(super) fn ask(&mut self, call: &PendingCall, shown: &Shown) {
        self.input = shown.input(&self.name, call.arguments());
        self.is_for_the_page = call.waiting_for() == WaitingFor::Result;
        if call.waiting_for() == WaitingFor::Approval {
            self.approval = Some(Approval {
                id: approval_id(call),
                request_reason: shown.question(call),
                is_automatic: false,
                approved: None,
            });
        }
    }

    pub(super) fn decide(&mut self, decision: &DecisionRecord, shown: &Shown) {
        self.is_for_the_page = false;
        if let Some(arguments) = decision.edited_arguments() {
            self.input = shown.input(&self.name, arguments);
        }
        if let Some(approval) = &mut self.approval {
            approval.approved = Some(decision.is_approved());
        }
    }

    pub(super) fn finish(&mut self, output: &CommandOutput, shown: &Shown) {
        self.is_for_the_page = false;
        if output.is_denied() || self.lacks_its_approval() {
            self.deny();
        } else if output.is_error() {
            self.result = Some(CallResult::Failed);
        } else {
            self.result = Some(CallResult::Output(shown.output(&self.name, output)));
        }
    }

    /// Ends a nested call whose parent has ended.
    pub(super) fn withdraw(&mut self) {
        self.is_for_the_page = false;
        if self.lacks_its_approval() {
            self.deny();
        } else {
            self.result = Some(CallResult::Failed);
        }
    }

    fn lacks_its_approval(&self) -> bool {
        let approval = self.approval.as_ref();
        approval.is_some_and(|approval| approval.approved != Some(true))
    }

    /// Whether it waits for something that a page can give.
    pub(super) fn is_asked(&self) -> bool {
        self.is_for_the_page || self.state() == "approval-requested"
    }

    /// The SDK shows a call as denied only with an approval that was refused.
    fn deny(&mut self) {
        let approval = self.approval.get_or_insert_with(|| Approval {
            id: self.id.clone(),
            request_reason: None,
            is_automatic: true,
            approved: None,
        });
        approval.approved = Some(false);
        self.result = Some(CallResult::Denied);
    }

    pub(super) fn state(&self) -> &'static str {
        match (&self.result, &self.approval) {
            (Some(CallResult::Output(_)), _) => "output-available",
            (Some(CallResult::Failed), _) => "output-error",
            (Some(CallResult::Denied), _) => "output-denied",
            (None, _) if self.is_for_the_page => "input-available",
            (None, Some(Approval { approved: None, .. })) => "approval-requested",
            (None, Some(_)) => "approval-responded",
            (None, None) => "input-available",
        }
    }
}

impl Serialize for CallPart {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut part = serializer.serialize_map(None)?;
        part.serialize_entry("type", &format!("tool-{}", self.name))?;
        part.serialize_entry("toolCallId", &self.id)?;
        part.serialize_entry("state", self.state())?;
        part.serialize_entry("input", &self.input)?;
        part.serialize_entry("providerExecuted", &!self.is_for_the_page)?;
        match &self.result {
            Some(CallResult::Output(output)) => part.serialize_entry("output", output)?,
            Some(CallResult::Failed) => part.serialize_entry("errorText", CALL_FAILED)?,
            Some(CallResult::Denied) | None => {}
        }
        if let Some(approval) = &self.approval
            && !self.is_for_the_page
        {
            part.serialize_entry("approval", approval)?;
        }
        part.end()
    }
}
