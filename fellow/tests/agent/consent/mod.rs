//! Approvals, and calls whose outcome is unknown.

mod background;
mod decisions;
mod edits;
mod effects;
mod reconciling;
mod redaction;
mod steps;
mod unknown;

use std::time::Duration;

use fellow::{
    Agent, AgentBuilder, Command, Context, Conversation, IntoOutput, Run,
    policy::{Decision, Invocation, RequireUserConfirmation},
};
use serde_json::json;
use tokio::time::timeout;

use crate::recovery::Shaky;

fn asking(agent: AgentBuilder) -> Agent {
    let agent = agent.policy_for("pay", RequireUserConfirmation::new("Pay?"));
    agent.build().unwrap()
}

fn in_background(call: &Invocation, _: &Context) -> Decision {
    Decision::ask_in_background(format!("Allow {}?", call.name()))
}

fn outer<F>(name: &str, handler: impl Fn(Context) -> F + Send + Sync + 'static) -> Command
where
    F: Future<Output: IntoOutput> + Send + 'static,
{
    Command::from_schema(name, "Makes other calls.", json!({}), move |_, ctx| {
        handler(ctx)
    })
}

async fn open(store: &Shaky) -> Conversation {
    Conversation::open(store.clone(), "a").await.unwrap()
}

/// Drops the run after ten seconds, and gives the conversation as the next process finds it.
async fn crash(run: Run, store: &Shaky) -> Conversation {
    let run = run.conversation(&open(store).await);
    timeout(Duration::from_secs(10), run).await.unwrap_err();
    open(store).await
}

async fn approve_first(chat: &Conversation) {
    chat.approve(chat.pending()[0].id()).await.unwrap();
}

/// All that the model has been told, as one text.
fn told(chat: &Conversation) -> String {
    let messages = chat.messages();
    let texts: Vec<_> = messages.iter().map(|message| message.text()).collect();
    texts.join("\n")
}
