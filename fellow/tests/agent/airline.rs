//! Conversations that a real model had with an airline's customers, in which it often tries again
//! after a refusal. They are in the folder that `FELLOW_SHARED` names.

use std::{
    collections::{BTreeSet, VecDeque},
    env, fs,
    path::Path,
    sync::{Arc, Mutex},
};

use fellow::{Agent, Call, Command, Conversation, Message, Reply, Stop, testing::ScriptedClient};
use serde_json::{Value, json};

/// The recorded results that no handler has given yet.
type Results = Arc<Mutex<VecDeque<Value>>>;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_refusal(result: &Value) -> bool {
    text(&result["content"]).starts_with("Error")
}

fn command(name: &str, results: &Results) -> Command {
    let results = results.clone();
    let schema = json!({"type": "object"});
    let command = Command::from_schema(name, "Asks the airline.", schema, move |_, _| {
        let result = results.lock().unwrap().pop_front().unwrap();
        let content = text(&result["content"]).to_owned();
        async move {
            if is_refusal(&result) {
                return Err(std::io::Error::other(content));
            }
            Ok(content)
        }
    });
    let reading = ["get_", "search_", "list_", "calculate", "think"];
    if reading.iter().any(|start| name.starts_with(start)) {
        return command.read_only();
    }
    command
}

fn reply(recorded: &Value) -> Reply {
    let mut message = Message::assistant(text(&recorded["content"]));
    for call in recorded["tool_calls"].as_array().into_iter().flatten() {
        let name = text(&call["function"]["name"]);
        let arguments = text(&call["function"]["arguments"]);
        message = message.with_call(Call::new(text(&call["id"]), name, arguments));
    }
    Reply::new(message)
}

/// Plays one conversation, and gives how many refusals its model read.
async fn play(recording: &Value) -> usize {
    let name = format!("task {}, trial {}", recording["task"], recording["trial"]);
    let messages = recording["messages"].as_array().unwrap();
    let from = |role| messages.iter().filter(move |it| it["role"] == role);

    let replies = from("assistant").map(reply);
    let client = replies.fold(ScriptedClient::new(), ScriptedClient::reply);
    // A recording ends before the model's last reply.
    let mut agent = Agent::builder(client.text("Goodbye."));
    let results = Arc::new(Mutex::new(from("tool").cloned().collect()));
    let names: BTreeSet<_> = from("tool").map(|it| text(&it["name"])).collect();
    for name in names {
        agent = agent.commands(command(name, &results));
    }
    let agent = agent.build().unwrap();

    let chat = Conversation::new();
    for prompt in from("user") {
        let run = agent.run(text(&prompt["content"])).conversation(&chat);
        let outcome = run.await.unwrap();
        assert!(outcome.pending().is_empty(), "{name}: {outcome:?}");
        assert_eq!(outcome.stop(), Stop::Finished, "{name}");
    }
    assert!(results.lock().unwrap().is_empty(), "{name}");
    assert!(chat.unknown_outcomes().is_empty(), "{name}");
    let errors = chat.history().into_iter().filter(Message::is_error).count();
    assert_eq!(errors, from("tool").filter(|it| is_refusal(it)).count());
    errors
}

#[tokio::test]
#[ignore = "needs the recordings; .ci/run runs it"]
async fn a_model_tries_again_after_a_refusal_and_no_question_is_asked() {
    let shared = env::var_os("FELLOW_SHARED").expect("FELLOW_SHARED must name the shared folder");
    let path = Path::new(&shared).join("airline/conversations.jsonl");
    let recordings = fs::read_to_string(path).unwrap();
    let mut refusals = 0;
    for line in recordings.lines() {
        refusals += play(&serde_json::from_str(line).unwrap()).await;
    }
    assert_eq!((recordings.lines().count(), refusals), (120, 44));
}
