//! The SDK's `UIMessage` and its parts.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use crate::{
    journal::{PendingCall, Stop},
    message::Message,
};

/// All that a browser is told about why a call failed.
pub(super) const CALL_FAILED: &str = "The call failed.";

/// A message of a conversation, which serializes as the AI SDK's `UIMessage`.
///
/// All that the agent says and does after one prompt is one message. Once a run has ended, its
/// `metadata.stop` is the [`Stop`], or `"failed"`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UiMessage {
    pub(super) id: String,
    pub(super) role: Speaker,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) metadata: Option<Metadata>,
    pub(super) parts: Vec<Part>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Speaker {
    User,
    Assistant,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) struct Metadata {
    pub(super) stop: Ending,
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
    /// The SDK shows a call as denied only with an approval that was refused.
    pub(super) fn deny(&mut self) {
        let approval = self.approval.get_or_insert_with(|| Approval {
            id: self.id.clone(),
            request_reason: None,
            is_automatic: true,
            approved: None,
        });
        approval.approved = Some(false);
        self.result = Some(CallResult::Denied);
    }

    fn state(&self) -> &'static str {
        match (&self.result, &self.approval) {
            (Some(CallResult::Output(_)), _) => "output-available",
            (Some(CallResult::Failed), _) => "output-error",
            (Some(CallResult::Denied), _) => "output-denied",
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
        match &self.result {
            Some(CallResult::Output(output)) => part.serialize_entry("output", output)?,
            Some(CallResult::Failed) => part.serialize_entry("errorText", CALL_FAILED)?,
            Some(CallResult::Denied) | None => {}
        }
        if let Some(approval) = &self.approval {
            part.serialize_entry("approval", approval)?;
        }
        part.end()
    }
}
