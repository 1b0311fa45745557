//! A conversation that one provider began goes on at another.

use std::collections::HashSet;

use fellow::{
    Agent, Api, Call, CommandSpec, Conversation, FileStore, Message, Provider, Request, Stop,
};
use serde_json::{Value, json};

use crate::{
    protocol::{Chat, PROTOCOLS, image, look_and_fail},
    rules::{self, list},
    server::Server,
    wire::sent,
};

#[tokio::test]
async fn every_protocol_takes_over_from_every_other_after_a_restart() {
    for first in PROTOCOLS {
        for second in PROTOCOLS {
            let scripts = [
                first.thinks_and_calls(),
                second.thinks_and_calls(),
                second.says("Done."),
                first.says("Again."),
            ];
            let server = Server::start(scripts).await;
            let folder = tempfile::tempdir().unwrap();
            let store = FileStore::new(folder.path());
            let agent = |client| {
                Agent::builder(client)
                    .instructions("Be brief.")
                    .commands(look_and_fail())
            };

            let chat = Conversation::open(store.clone(), "chat").await.unwrap();
            let prompt = Message::user("What is this?").with_image(image());
            let begun = agent(first.client(&server)).max_steps(1).build().unwrap();
            assert_eq!(
                begun.run(prompt).conversation(&chat).await.unwrap().stop(),
                Stop::StepLimit
            );
            drop(chat);
            let chat = Conversation::open(store, "chat").await.unwrap();
            let resumed = agent(second.client(&server))
                .build()
                .unwrap()
                .resume(&chat)
                .await
                .unwrap();
            assert_eq!((resumed.stop(), resumed.text()), (Stop::Finished, "Done."));
            agent(first.client(&server))
                .build()
                .unwrap()
                .run("More.")
                .conversation(&chat)
                .await
                .unwrap();

            let received = server.received();
            for (request, protocol) in received.iter().zip([first, second, second, first]) {
                rules::check(protocol, &request.body);
            }
            let taken_over = received[1].body.to_string();
            for kept in ["What is this?", "Looking.", "A cat.", "[ERROR] No."] {
                assert!(
                    taken_over.contains(kept),
                    "{first:?} to {second:?} lost {kept}: {taken_over}"
                );
            }
            assert_eq!(taken_over.matches(image().base64().unwrap().1).count(), 2);
            assert_eq!(taken_over.contains(&first.signature()), first == second);
            let returned = received[3].body.to_string();
            assert!(returned.contains(&first.signature()));
            assert_eq!(returned.contains(&second.signature()), first == second);
        }
    }
}

/// A conversation of any shape that an agent or a host can make.
fn random_conversation(random: &mut fastrand::Rng) -> Vec<Message> {
    let mut messages = Vec::new();
    for number in 0..random.usize(1..12) {
        let text = [
            format!("text {number}."),
            format!("text {number}."),
            String::new(),
            " \n".to_owned(),
        ][random.usize(..4)]
        .clone();
        match random.u8(..6) {
            0 => messages.push(Message::system(text)),
            1 | 2 => messages.push(Message::user(text)),
            3 => messages.push(Message::assistant(text)),
            _ => {
                let ids: Vec<_> = (0..random.usize(1..4))
                    .map(|n| format!("call:{number}:{n}"))
                    .collect();
                let calls = ids.iter().map(|id| Call::new(id, "look", "{}"));
                messages.push(calls.fold(Message::assistant(text), Message::with_call));
                for id in ids {
                    let result = Message::result(&id, ["", "seen"][random.usize(..2)]);
                    messages.push(if random.bool() {
                        result.with_image(image())
                    } else {
                        result
                    });
                }
            }
        }
    }
    messages.push(Message::user("last"));
    messages
}

fn assert_nothing_is_lost(messages: &[Message], body: &Value) {
    let body = body.to_string();
    assert!(
        messages
            .iter()
            .all(|message| body.contains(message.text().trim())),
        "{body}"
    );
    assert_eq!(
        body.matches(image().base64().unwrap().1).count(),
        messages.iter().flat_map(Message::images).count()
    );
}

#[tokio::test]
async fn any_conversation_follows_each_protocols_rules() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..60 {
        let messages = random_conversation(&mut random);
        for protocol in PROTOCOLS {
            assert_nothing_is_lost(&messages, &protocol.sent(Request::new(&messages)).await);
        }
    }
}

#[tokio::test]
async fn mistral_gets_roles_that_alternate_and_ids_of_nine_characters() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..100 {
        let messages = random_conversation(&mut random);
        let body = sent(
            |builder| builder.provider(Provider::Mistral),
            Request::new(&messages),
        )
        .await;
        rules::check(Chat, &body);
        assert_nothing_is_lost(&messages, &body);
        let all = list(&body["messages"]);
        let turns: Vec<_> = all
            .iter()
            .skip_while(|message| message["role"] == "system")
            .collect();
        for pair in turns.windows(2) {
            assert!(
                pair[0]["role"] != "tool" || pair[1]["role"] != "user",
                "{body:#}"
            );
        }
        let said = turns
            .iter()
            .filter(|message| message["role"] != "tool" && message["tool_calls"].is_null());
        for (index, message) in said.enumerate() {
            assert_eq!(
                message["role"],
                ["user", "assistant"][index % 2],
                "{body:#}"
            );
            assert!(index % 2 == 0 || message["content"] != "", "{body:#}");
        }
        for id in all
            .iter()
            .filter_map(|message| message["tool_call_id"].as_str())
        {
            assert!(
                id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
                "{id}"
            );
        }
    }
}

fn foreign_turn(ids: &[&str]) -> Vec<Message> {
    let calls = ids.iter().map(|id| Call::new(*id, "look", "{}"));
    let said = calls.fold(Message::assistant(""), Message::with_call);
    let results = ids.iter().map(|id| Message::result(*id, ""));
    [Message::user("hello"), said]
        .into_iter()
        .chain(results)
        .collect()
}

#[tokio::test]
async fn only_a_provider_that_demands_a_stand_in_gets_it() {
    let messages = foreign_turn(&["call_1"]);
    for &provider in Provider::all() {
        let body = sent(
            |builder| builder.provider(provider).api(Api::Chat),
            Request::new(&messages),
        )
        .await;
        let said = &body["messages"][1];
        let call = &said["tool_calls"][0];
        let signature = &call["extra_content"]["google"]["thought_signature"];
        assert_eq!(
            signature == "skip_thought_signature_validator",
            provider == Provider::Gemini
        );
        assert_eq!(
            said["reasoning_content"].is_string(),
            provider == Provider::DeepSeek
        );
        assert_eq!(call["id"] != "call_1", provider == Provider::Mistral);
        let refuses_empty = matches!(provider, Provider::ZAi | Provider::Anthropic);
        assert_eq!(body["messages"][2]["content"] != "", refuses_empty);
    }
}

#[tokio::test]
async fn ids_that_are_too_long_for_openai_stay_unique_and_paired() {
    for (api, list_name, key, limit) in [
        (Api::Chat, "messages", "tool_call_id", 40),
        (Api::Responses, "input", "call_id", 64),
    ] {
        let fitting = "x".repeat(limit);
        let messages = foreign_turn(&[&fitting, &format!("{fitting}a"), &format!("{fitting}b")]);
        let body = sent(
            |builder| builder.provider(Provider::OpenAi).api(api),
            Request::new(&messages),
        )
        .await;
        rules::check(PROTOCOLS[usize::from(api == Api::Responses)], &body);
        let ids: HashSet<_> = list(&body[list_name])
            .iter()
            .filter_map(|item| item[key].as_str())
            .collect();
        assert!(
            ids.len() == 3 && ids.contains(&*fitting) && ids.iter().all(|id| id.len() <= limit),
            "{ids:?}"
        );
    }
}

#[tokio::test]
async fn a_body_that_extends_the_last_is_the_one_that_a_new_client_writes() {
    for protocol in PROTOCOLS {
        let mut scripts = vec![protocol.thinks_and_calls(); 6];
        scripts[3] = protocol.says("");
        scripts.push(protocol.says("Done."));
        let server = Server::start(scripts).await;
        let agent = Agent::builder(protocol.client(&server))
            .commands(look_and_fail())
            .build()
            .unwrap();
        let mut messages = agent.run("Go.").await.unwrap().conversation().messages();
        messages.pop();
        let extended = server.last().body;
        let commands = [("look", "Looks."), ("fail", "Fails.")].map(|(name, description)| {
            CommandSpec::new(
                name,
                description,
                json!({"type": "object", "properties": {}}),
            )
        });
        protocol
            .client(&server)
            .complete(Request::new(&messages).with_commands(&commands))
            .await
            .unwrap();
        let lists = |body: &Value| json!([body["messages"], body["input"], body["contents"]]);
        assert_eq!(lists(&extended), lists(&server.last().body), "{protocol:?}");
    }
}
