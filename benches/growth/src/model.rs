//! A model and commands that cost next to nothing.

use fellow::{
    Agent, AgentBuilder, Call, Client, Error, Message, Reply, Request, Role, command,
    serde_json::{self, Value, json},
};

/// For each prompt, it calls one command for the orders from 0 up, and then is done.
struct Caller {
    name: &'static str,
    calls: u64,
}

#[fellow::async_trait]
impl Client for Caller {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let messages = request.messages();
        let order = last_order(messages).map_or(0, |last| last + 1);
        if order >= self.calls {
            return Ok(Reply::new(Message::assistant("Done.")));
        }
        let id = format!("call_{}", messages.len());
        let call = Call::new(id, self.name, json!({"order": order}).to_string());
        Ok(Reply::new(Message::assistant("").with_call(call)))
    }
}

fn last_order(messages: &[Message]) -> Option<u64> {
    let is_reply = |message: &&Message| message.role() == Role::Assistant;
    let call = messages.iter().rfind(is_reply)?.calls().first()?;
    serde_json::from_str::<Value>(call.arguments()).ok()?["order"].as_u64()
}

pub fn calling(name: &'static str, calls: usize) -> AgentBuilder {
    let calls = calls as u64;
    Agent::builder(Caller { name, calls }).max_steps(usize::MAX)
}

/// Pays an order.
#[command]
pub async fn pay(#[arg] order: usize, #[arg] memo: Option<String>) -> String {
    format!(
        "Order {order} is paid, with {} bytes of memo.",
        memo.unwrap_or_default().len()
    )
}

/// Gives a page of 2 KB.
#[command(read_only)]
pub async fn read(#[arg] order: usize) -> String {
    format!("{order:2000}")
}

/// Gives this many kilobytes of text that needs escaping.
#[command(read_only)]
pub async fn export(#[arg] kilobytes: usize) -> String {
    prose(kilobytes)
}

pub fn prose(kilobytes: usize) -> String {
    "The \"café\" paid 12.50 € for order 7.\r\n".repeat(kilobytes * 1000 / 41)
}

/// Commands that differ in their names and fields.
pub fn many_commands(count: usize) -> fellow::Registry {
    let numbered = |number: usize| {
        let field = format!("account_{number}");
        let schema = json!({"type": "object", "required": [field], "properties": {
            &field: {"type": "string", "description": "Whose records to read"},
            "years": {"type": "array", "items": {"type": "integer", "minimum": 1900}},
        }});
        let name = format!("records_{number}");
        fellow::Command::from_schema(name, "Reads records.", schema, |_, _| async { "None." })
    };
    (0..count).map(numbered).collect()
}
