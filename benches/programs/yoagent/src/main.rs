//! The work, done with yoagent. It always asks for a streamed reply.

#[path = "../../work.rs"]
#[expect(dead_code, reason = "every reply is streamed")]
mod work;

use serde_json::{Value, json};
use yoagent::{
    AgentEvent, AgentTool, Content, StreamDelta, ToolContext, ToolError, ToolResult,
    agent::Agent,
    provider::{ModelConfig, OpenAiCompatProvider},
};

struct Lookup;

#[async_trait::async_trait]
impl AgentTool for Lookup {
    fn name(&self) -> &str {
        "lookup"
    }

    fn label(&self) -> &str {
        "Lookup"
    }

    fn description(&self) -> &str {
        "Looks up a page."
    }

    fn parameters_schema(&self) -> Value {
        let fields = json!({"key": {"type": "string"}, "page": {"type": "integer"}});
        json!({"type": "object", "properties": fields, "required": ["key", "page"]})
    }

    async fn execute(&self, arguments: Value, _: ToolContext) -> Result<ToolResult, ToolError> {
        let key = arguments["key"].as_str().unwrap();
        let text = work::document(key, arguments["page"].as_u64().unwrap() as u32);
        Ok(ToolResult {
            content: vec![Content::Text { text }],
            details: Value::Null,
        })
    }
}

/// An agent holds its conversation, so each run has its own.
async fn run(model: ModelConfig, prompt: String) -> usize {
    let mut agent = Agent::from_provider(OpenAiCompatProvider, model)
        .with_api_key("none")
        .with_tools(vec![Box::new(Lookup)])
        .without_context_management();
    let mut events = agent.prompt(prompt).await;
    let mut deltas = 0;
    while let Some(event) = events.recv().await {
        deltas += usize::from(matches!(
            event,
            AgentEvent::MessageUpdate {
                delta: StreamDelta::Text { .. },
                ..
            }
        ));
    }
    agent.finish().await;
    deltas
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let model = ModelConfig::local(work::base_url(), "bench");
    work::perform(move |prompt| run(model.clone(), prompt)).await;
}
