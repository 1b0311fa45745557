//! The same work with one thing changed, which the first argument names.

mod task;
#[path = "../../work.rs"]
#[expect(dead_code, reason = "every variant is streamed")]
mod work;

use std::{env, process};

use fellow::{
    Agent, Anthropic, Client, Command, Conversation, FileStore, Gemini, OpenAi, Registry,
    serde_json::json, testing::ScriptedClient,
};
use task::{LookupInput, count_deltas, lookup};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["stored", folder] => stored(lookup::command(), FileStore::new(folder)).await,
        ["stored-read-only", folder] => {
            stored(lookup::command().read_only(), FileStore::new(folder)).await
        }
        ["commands", count] => {
            let agent = agent(many_commands(count.parse().unwrap()));
            work::perform(move |prompt| count_deltas(agent.run(prompt))).await;
        }
        ["protocol", name] => {
            let url = work::base_url();
            let commands = lookup::command().into();
            let agent = match name {
                "anthropic" => agent_at(
                    Anthropic::builder("bench")
                        .base_url(url)
                        .api_key("none")
                        .build()
                        .unwrap(),
                    commands,
                ),
                "gemini" => agent_at(
                    Gemini::builder("bench")
                        .base_url(url)
                        .api_key("none")
                        .build()
                        .unwrap(),
                    commands,
                ),
                _ => agent(commands),
            };
            work::perform(move |prompt| count_deltas(agent.run(prompt))).await;
        }
        ["build", count] => {
            work::checkpoint();
            let _agent = agent(many_commands(count.parse().unwrap()));
            work::checkpoint();
        }
        ["write", folder, steps] => write(FileStore::new(folder), steps).await,
        ["open", folder, steps] => {
            work::checkpoint();
            let chat = Conversation::open(FileStore::new(folder), steps)
                .await
                .unwrap();
            work::checkpoint();
            assert_eq!(chat.history().len(), 2 * steps.parse::<usize>().unwrap());
        }
        _ => panic!("unknown variant: {arguments:?}"),
    }
}

fn agent(commands: Registry) -> Agent {
    let client = OpenAi::builder("bench")
        .base_url(work::base_url())
        .build()
        .unwrap();
    agent_at(client, commands)
}

fn agent_at(client: impl Client, commands: Registry) -> Agent {
    Agent::builder(client)
        .commands(commands)
        .max_steps(10_000)
        .build()
        .unwrap()
}

fn many_commands(count: usize) -> Registry {
    let other = |number| {
        Command::new(
            format!("other_{number}"),
            "Looks elsewhere.",
            |_: LookupInput, _| async {},
        )
    };
    (1..count).map(other).chain([lookup::command()]).collect()
}

async fn stored(command: Command, store: FileStore) {
    let agent = agent(command.into());
    work::perform(move |prompt: String| {
        let agent = agent.clone();
        let store = store.clone();
        async move {
            let chat = Conversation::open(store, format!("{} {prompt}", process::id()))
                .await
                .unwrap();
            count_deltas(agent.run(prompt).conversation(&chat)).await
        }
    })
    .await;
}

/// Stores a conversation of so many steps, under that number as its id.
async fn write(store: FileStore, steps: &str) {
    let agent = |client| Agent::builder(client).commands(lookup::command());
    let chat = Conversation::new();
    chat.push("Read it all.").await.unwrap();
    for page in 1..steps.parse::<u32>().unwrap() {
        let client = ScriptedClient::new().call("lookup", json!({"key": "book", "page": page}));
        agent(client).build().unwrap().step(&chat).await.unwrap();
    }
    agent(ScriptedClient::new().text("Done."))
        .build()
        .unwrap()
        .step(&chat)
        .await
        .unwrap();
    chat.copy_to(store, steps).await.unwrap();
}
