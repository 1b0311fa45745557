//! Conversations that a real model had with an airline's customers, in which it often tries again
//! after a refusal. They are in the folder that `FELLOW_SHARED` names.

use std::{
    collections::{BTreeSet, VecDeque},
    env, fs,
    path::Path,
    sync::{Arc, Mutex},
};

use fellow::{
    Agent, Call, Client, Command, Conversation, Message, Reply, Role, Stop,
    testing::{EffectChange, Rehearsal, ScriptedClient},
};
use serde_json::{Value, json};

use crate::fixtures::{calls, model, says};

const UNUSED_EFFECT: &str = "send_flowers";

/// The recorded results that no handler has given yet.
type Results = Arc<Mutex<VecDeque<Value>>>;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_refusal(result: &Value) -> bool {
    text(&result["content"]).starts_with("Error")
}

fn is_a_read(name: &str) -> bool {
    let reading = ["get_", "search_", "list_", "calculate", "think"];
    reading.iter().any(|start| name.starts_with(start))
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
    if is_a_read(name) {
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

fn agent(client: impl Client, recording: &Value, results: &Results) -> Agent {
    let messages = recording["messages"].as_array().unwrap().iter();
    let mut names: BTreeSet<_> = messages
        .filter(|it| it["role"] == "tool")
        .map(|it| text(&it["name"]))
        .collect();
    names.insert(UNUSED_EFFECT);
    let commands = names.into_iter().map(|name| command(name, results));
    Agent::builder(client)
        .commands(commands.collect::<fellow::Registry>())
        .build()
        .unwrap()
}

/// Plays one conversation, and gives how many refusals its model read.
async fn play(recording: &Value, chat: &Conversation) -> usize {
    let name = format!("task {}, trial {}", recording["task"], recording["trial"]);
    let messages = recording["messages"].as_array().unwrap();
    let from = |role| messages.iter().filter(move |it| it["role"] == role);

    let replies = from("assistant").map(reply);
    let client = replies.fold(ScriptedClient::new(), ScriptedClient::reply);
    let results = Arc::new(Mutex::new(from("tool").cloned().collect()));
    // A recording ends before the model's last reply.
    let agent = agent(client.text("Goodbye."), recording, &results);
    for prompt in from("user") {
        let run = agent.run(text(&prompt["content"])).conversation(chat);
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

fn recordings() -> Vec<Value> {
    let shared = env::var_os("FELLOW_SHARED").expect("FELLOW_SHARED must name the shared folder");
    let path = Path::new(&shared).join("airline/conversations.jsonl");
    let recordings = fs::read_to_string(path).unwrap();
    recordings
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
#[ignore = "needs the recordings; .ci/run runs it"]
async fn a_model_tries_again_after_a_refusal_and_no_question_is_asked() {
    let recordings = recordings();
    let mut refusals = 0;
    for recording in &recordings {
        refusals += play(recording, &Conversation::new()).await;
    }
    assert_eq!((recordings.len(), refusals), (120, 44));
}

/// The replies to each prompt.
fn turns_of(chat: &Conversation) -> Vec<Vec<Reply>> {
    let history = chat.history();
    let turns = history.split(|message| message.role() == Role::User && !message.is_from_fellow());
    let replies_in = |turn: &[Message]| {
        let replies = turn
            .iter()
            .filter(|message| message.role() == Role::Assistant);
        replies.cloned().map(Reply::new).collect()
    };
    turns.skip(1).map(replies_in).collect()
}

/// What changes if the model gives these replies, each as its turn, its kind, its command and the
/// arguments that the candidate gave or left out.
async fn rehearse(recording: &Value, chat: &Conversation, turns: Vec<Vec<Reply>>) -> Value {
    let client = model(move |request| {
        let is_a_prompt =
            |message: &Message| message.role() == Role::User && !message.is_from_fellow();
        let so_far: Vec<_> = request.messages().split(is_a_prompt).skip(1).collect();
        let replies = so_far[so_far.len() - 1]
            .iter()
            .filter(|message| message.role() == Role::Assistant);
        let next = turns[so_far.len() - 1].get(replies.count());
        Ok(next.cloned().unwrap_or_else(|| says("Goodbye.")))
    });
    let untouched = Arc::new(Mutex::new(VecDeque::from([json!({})])));
    let candidate = agent(client, recording, &untouched);
    let report = Rehearsal::new(move |chat| candidate.resume(chat))
        .run(chat)
        .await
        .unwrap();
    assert_eq!(untouched.lock().unwrap().len(), 1, "a handler ran");
    assert!(
        !report.to_string().contains("no recorded result") || !report.changed_effects().is_empty()
    );

    let mut changes = Vec::new();
    for turn in report.turns() {
        changes.extend(turn.changed_effects().iter().map(|change| match change {
            EffectChange::Added {
                name, arguments, ..
            } => json!([turn.index(), "added", name, arguments]),
            EffectChange::Dropped {
                name, arguments, ..
            } => json!([turn.index(), "dropped", name, arguments]),
            EffectChange::Changed {
                name,
                recorded,
                rehearsed,
                ..
            } => json!([turn.index(), "changed", name, recorded, rehearsed]),
            other => json!(other.to_string()),
        }));
    }
    changes.into()
}

#[tokio::test]
#[ignore = "needs the recordings; .ci/run runs it"]
async fn a_rehearsal_reports_no_change_but_the_one_that_was_made() {
    let mut effects = 0;
    let mut with_an_effect = 0;
    for (index, recording) in recordings().iter().enumerate() {
        let chat = Conversation::new();
        play(recording, &chat).await;
        let turns = turns_of(&chat);
        assert_eq!(
            rehearse(recording, &chat, turns.clone()).await,
            json!([]),
            "{index}"
        );

        let effects_before = effects;
        for (turn, replies) in turns.iter().enumerate() {
            for (step, reply) in replies.iter().enumerate() {
                let Some(call) = reply
                    .message()
                    .calls()
                    .iter()
                    .find(|call| !is_a_read(call.name()))
                else {
                    continue;
                };
                effects += 1;
                let name = call.name();
                let old: Value = serde_json::from_str(call.arguments()).unwrap();
                let mut new = old.clone();
                *new.as_object_mut()
                    .unwrap()
                    .values_mut()
                    .next_back()
                    .unwrap() = "another".into();
                let last = replies.len() - 1;
                let cases = [
                    (
                        step..step + 1,
                        Some((name, &new)),
                        json!([turn, "changed", name, old, new]),
                    ),
                    (step..step + 1, None, json!([turn, "dropped", name, old])),
                    (
                        last..last,
                        Some((name, &new)),
                        json!([turn, "added", name, new]),
                    ),
                    (
                        step..step,
                        Some((UNUSED_EFFECT, &old)),
                        json!([turn, "added", UNUSED_EFFECT, old]),
                    ),
                ];
                for (place, replacement, expected) in cases {
                    let mut altered = turns.clone();
                    let replacement =
                        replacement.map(|(name, arguments)| calls([(name, arguments.clone())]));
                    altered[turn].splice(place, replacement);
                    assert_eq!(
                        rehearse(recording, &chat, altered).await,
                        json!([expected]),
                        "{index}"
                    );
                }
            }
        }
        with_an_effect += usize::from(effects > effects_before);
    }
    assert_eq!((with_an_effect, effects), (94, 190));
}
