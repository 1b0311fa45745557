//! The work, done with genai. It has no agent, so the loop is written here.

#[path = "../../work.rs"]
mod work;

use futures_util::StreamExt;
use genai::{
    Client, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent, Tool, ToolCall, ToolResponse},
    resolver::{AuthData, Endpoint},
};
use serde_json::json;

/// The reply's calls, and the number of its deltas.
async fn ask(
    client: &Client,
    model: ServiceTarget,
    request: ChatRequest,
) -> (Vec<ToolCall>, usize) {
    let options = ChatOptions::default()
        .with_capture_tool_calls(true)
        .with_capture_content(true);
    let response = client
        .exec_chat_stream(model, request, Some(&options))
        .await;
    let mut events = response.unwrap().stream;
    let mut deltas = 0;
    let mut calls = Vec::new();
    while let Some(event) = events.next().await {
        match event.unwrap() {
            ChatStreamEvent::Chunk(_) => deltas += 1,
            ChatStreamEvent::End(end) => calls = end.captured_into_tool_calls().unwrap_or_default(),
            _ => {}
        }
    }
    (calls, deltas)
}

async fn ask_unstreamed(
    client: &Client,
    model: ServiceTarget,
    request: ChatRequest,
) -> (Vec<ToolCall>, usize) {
    let response = client.exec_chat(model, request, None).await.unwrap();
    let words = response.first_text().map_or(0, work::words);
    (response.into_tool_calls(), words)
}

async fn run(client: Client, model: ServiceTarget, tool: Tool, prompt: String) -> usize {
    let is_streamed = work::is_streamed();
    let mut request = ChatRequest::new(vec![ChatMessage::user(prompt)]).with_tools([tool]);
    loop {
        let (calls, deltas) = if is_streamed {
            ask(&client, model.clone(), request.clone()).await
        } else {
            ask_unstreamed(&client, model.clone(), request.clone()).await
        };
        let Some(call) = calls.first() else {
            return deltas;
        };
        let key = &call.fn_arguments["key"];
        let page = &call.fn_arguments["page"];
        let document = work::document(key.as_str().unwrap(), page.as_u64().unwrap() as u32);
        let result = ToolResponse::new(call.call_id.clone(), document);
        request = request.append_message(calls).append_message(result);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let model = ServiceTarget {
        model: ModelIden::from_static(AdapterKind::OpenAI, "bench"),
        endpoint: Endpoint::from_owned(format!("{}/", work::base_url())),
        auth: AuthData::Key("none".to_owned()),
    };
    let fields = json!({"key": {"type": "string"}, "page": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": fields, "required": ["key", "page"]});
    let tool = Tool::new("lookup")
        .with_description("Looks up a page.")
        .with_schema(schema);
    let client = Client::new().unwrap();
    work::perform(move |prompt| run(client.clone(), model.clone(), tool.clone(), prompt)).await;
}
