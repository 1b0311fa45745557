//! The SDK's `UIMessageChunk`: one step in the making of a message.

use serde::Serialize;
use serde_json::Value;

use super::message::{CALL_FAILED, CallPart, CallResult, Metadata, Part};

/// A step has one text, and one of reasoning, so their ids need not differ from step to step.
pub(super) const TEXT_ID: &str = "text";
pub(super) const REASONING_ID: &str = "reasoning";

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Chunk {
    Start {
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
    },
    StartStep,
    ResetStep,
    FinishStep,
    TextStart {
        id: &'static str,
    },
    TextDelta {
        id: &'static str,
        delta: String,
    },
    TextEnd {
        id: &'static str,
    },
    ReasoningStart {
        id: &'static str,
    },
    ReasoningDelta {
        id: &'static str,
        delta: String,
    },
    ReasoningEnd {
        id: &'static str,
    },
    SteeringMessage {
        id: String,
        parts: Vec<Part>,
    },
    ToolInputStart {
        tool_call_id: String,
        tool_name: String,
        provider_executed: bool,
    },
    ToolInputDelta {
        tool_call_id: String,
        input_text_delta: String,
    },
    ToolInputAvailable {
        tool_call_id: String,
        tool_name: String,
        input: Value,
        provider_executed: bool,
    },
    ToolApprovalRequest {
        tool_call_id: String,
        approval_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        is_automatic: bool,
    },
    ToolApprovalResponse {
        approval_id: String,
        approved: bool,
        provider_executed: bool,
    },
    ToolOutputAvailable {
        tool_call_id: String,
        output: Value,
        provider_executed: bool,
    },
    ToolOutputError {
        tool_call_id: String,
        error_text: &'static str,
        provider_executed: bool,
    },
    ToolOutputDenied {
        tool_call_id: String,
    },
    // The SDK hands these three to `onData`, and keeps them out of the message.
    DataLog {
        data: Value,
        transient: bool,
    },
    DataProgress {
        data: Value,
        transient: bool,
    },
    DataCall {
        data: CallPart,
        transient: bool,
    },
    MessageMetadata {
        message_metadata: Metadata,
    },
    Finish {
        finish_reason: &'static str,
    },
    Error {
        error_text: &'static str,
    },
}

impl Chunk {
    pub(super) fn input_of(call: &CallPart) -> Self {
        Self::ToolInputAvailable {
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            input: call.input.clone(),
            provider_executed: !call.is_for_the_page,
        }
    }

    /// What takes a browser's copy of a call to its new state. Without `before`, nothing is
    /// known of the copy but its input.
    pub(super) fn state_of(call: &CallPart, before: Option<&CallPart>) -> Vec<Self> {
        let mut chunks = Vec::new();
        let known = before.and_then(|before| before.approval.as_ref());
        if let Some(approval) = &call.approval
            && known != Some(approval)
            && !call.is_for_the_page
        {
            if known.is_none_or(|known| known.id != approval.id) {
                chunks.push(Self::ToolApprovalRequest {
                    tool_call_id: call.id.clone(),
                    approval_id: approval.id.clone(),
                    reason: approval.request_reason.clone(),
                    is_automatic: approval.is_automatic,
                });
            }
            chunks.extend(
                approval
                    .approved
                    .map(|approved| Self::ToolApprovalResponse {
                        approval_id: approval.id.clone(),
                        approved,
                        provider_executed: true,
                    }),
            );
        }
        let tool_call_id = call.id.clone();
        chunks.extend(call.result.clone().map(|result| match result {
            CallResult::Output(output) => Self::ToolOutputAvailable {
                tool_call_id,
                output,
                provider_executed: true,
            },
            CallResult::Failed => Self::ToolOutputError {
                tool_call_id,
                error_text: CALL_FAILED,
                provider_executed: true,
            },
            CallResult::Denied => Self::ToolOutputDenied { tool_call_id },
        }));
        chunks
    }
}
