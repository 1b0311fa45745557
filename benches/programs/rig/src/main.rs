//! The work, done with rig's agent.

#[path = "../../work.rs"]
mod work;

use std::sync::Arc;

use futures_util::StreamExt;
use rig::{
    prelude::*,
    providers::openai::OpenAI,
    streaming::{Item, StreamEvent},
    tool::ToolExecutionError,
};

#[rig::rig_tool(description = "Looks up a page.")]
async fn lookup(key: String, page: u32) -> Result<String, ToolExecutionError> {
    Ok(work::document(&key, page))
}

async fn run(agent: Arc<Agent>, prompt: String) -> usize {
    let mut items = agent.prompt(prompt).max_turns(10_000).stream();
    let mut deltas = 0;
    while let Some(item) = items.next().await {
        let item = item.unwrap();
        deltas += usize::from(matches!(
            item,
            MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text { .. }))
        ));
    }
    deltas
}

async fn run_unstreamed(agent: Arc<Agent>, prompt: String) -> usize {
    let response = agent.prompt(prompt).max_turns(10_000).await.unwrap();
    work::words(&response.output())
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `from_env` reads the same variable.
    assert!(!work::base_url().is_empty());
    let agent = Arc::new(
        AgentBuilder::new(OpenAI::from_env().unwrap().chat("bench"))
            .tool(Lookup)
            .build(),
    );
    if work::is_streamed() {
        work::perform(move |prompt| run(agent.clone(), prompt)).await;
    } else {
        work::perform(move |prompt| run_unstreamed(agent.clone(), prompt)).await;
    }
}
