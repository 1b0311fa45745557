//! The tools that the suite calls.

use fellow::{
    CommandError, CommandOutput, Context, Document, Image, command, commands, mcp::Server,
    policy::RequireUserConfirmation,
};
use serde_json::json;

fn image() -> Image {
    Image::new("image/png", b"\x89PNG\r\n\x1a\n")
}

/// Gives text.
#[command]
fn test_simple_text() -> &'static str {
    "Some text."
}

/// Gives an image.
#[command]
fn test_image_content() -> CommandOutput {
    CommandOutput::new("An image.").with_image(image())
}

/// Gives a document.
#[command]
fn test_embedded_resource() -> CommandOutput {
    CommandOutput::new("A document.").with_document(Document::new("text/plain", "Its text."))
}

/// Gives text, an image and a document.
#[command]
fn test_multiple_content_types() -> CommandOutput {
    let output = CommandOutput::new("All three.").with_image(image());
    output.with_document(Document::new("application/json", "{}"))
}

/// Fails.
#[command]
fn test_error_handling() -> Result<(), CommandError> {
    Err(CommandError::new("it always fails"))
}

/// Reports its progress.
#[command]
async fn test_tool_with_progress(ctx: &Context) {
    for done in [0.0, 50.0, 100.0] {
        ctx.progress(done, Some(100.0), "");
    }
}

/// Runs once it is approved.
#[command]
fn approved() -> &'static str {
    "state-ok"
}

/// Needs two approvals.
#[command]
async fn test_input_required_result_multi_round(ctx: &Context) {
    for _ in 0..2 {
        ctx.call("approved", json!({})).await;
    }
}

pub(super) fn server() -> Server {
    let mut registry = commands![
        test_simple_text,
        test_image_content,
        test_embedded_resource,
        test_multiple_content_types,
        test_error_handling,
        test_tool_with_progress,
        test_input_required_result_multi_round,
    ];
    let asking = commands![approved].remove("approved").unwrap();
    for name in [
        "approved",
        "test_input_required_result_elicitation",
        "test_input_required_result_request_state",
        "test_input_required_result_tampered_state",
        "test_streaming_elicitation",
    ] {
        registry.add(asking.clone().renamed(name));
        registry.policy_for(name, RequireUserConfirmation::default());
    }
    Server::new(registry)
}
