//! Reasoning and signatures go back to where they came from, and nowhere else.

use fellow::{Api, Client, Message, OpenAi, OpenAiBuilder, Provider, Request};
use serde_json::{Value, json};

use crate::{
    server::{Script, Server},
    wire::{DONE, ask, call_item, deltas, hello, message_item, whole_chat, whole_response},
};

/// A reply in its stored form, and the server that gave it.
struct Turn {
    server: Server,
    api: Api,
    stored: Value,
}

impl Turn {
    async fn new(api: Api, script: Script) -> Self {
        let server = Server::start([script]).await;
        let reply = ask(server.builder().api(api)).await.unwrap();
        Self {
            server,
            api,
            stored: serde_json::to_value(reply.message()).unwrap(),
        }
    }

    async fn sent_back_by(&self, builder: OpenAiBuilder) -> Value {
        let message: Message = serde_json::from_value(self.stored.clone()).unwrap();
        let client = builder.api(self.api).build().unwrap();
        client.complete(Request::new(&[message])).await.unwrap();
        self.server.last().body[if self.api == Api::Chat {
            "messages"
        } else {
            "input"
        }]
        .take()
    }

    async fn sent_back(&self) -> Value {
        self.sent_back_by(self.server.builder()).await
    }
}

fn thought(id: &str) -> Value {
    json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": "sealed"})
}

async fn responses_turn() -> Turn {
    let mut comment = message_item("Voilà.");
    comment["phase"] = "commentary".into();
    let output = json!([
        thought("rs_1"),
        call_item("a"),
        comment,
        thought("rs_2"),
        call_item("b"),
        thought("rs_3")
    ]);
    Turn::new(Api::Responses, whole_response(output)).await
}

async fn chat_turn() -> Turn {
    let detail = |text, signature| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]});
    let call = json!({"id": "a", "function": {"name": "look"}, "extra_content": {"sign": "c"}});
    let body = deltas([
        json!({"reasoning_content": "One ", "reasoning": "Uno "}),
        json!({"reasoning_content": "two", "reasoning": "dos"}),
        detail("Un ", ""),
        detail("deux", ""),
        detail("", "signed"),
        json!({"reasoning_details": [{"type": "reasoning.encrypted", "index": 0, "data": "x"}]}),
        json!({"tool_calls": [call], "extra_content": {"sign": "m"}}),
    ]);
    Turn::new(Api::Chat, Script::ok(body + DONE)).await
}

#[tokio::test]
async fn chat_sends_each_field_back_in_its_place_with_the_agents_id() {
    let mut turn = chat_turn().await;
    turn.stored["calls"][0]["id"] = "unique".into();
    let expected = json!([{
        "role": "assistant",
        "content": null,
        "reasoning_content": "One two",
        "reasoning": "Uno dos",
        "reasoning_details": [
            {"type": "reasoning.text", "index": 0, "text": "Un deux", "signature": "signed"},
            {"type": "reasoning.encrypted", "index": 0, "data": "x"},
        ],
        "extra_content": {"sign": "m"},
        "tool_calls": [{
            "id": "unique",
            "type": "function",
            "function": {"name": "look", "arguments": "{}"},
            "extra_content": {"sign": "c"},
        }],
    }]);
    assert_eq!(turn.sent_back().await, expected);
}

#[tokio::test]
async fn thinking_parts_go_back_as_parts() {
    let content = json!([
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
        {"type": "text", "text": "4"},
    ]);
    let turn = Turn::new(Api::Chat, whole_chat(json!({"content": content}))).await;
    assert_eq!(turn.sent_back().await[0]["content"], content);
}

#[tokio::test]
async fn reasoning_is_held_back_by_the_host_a_preset_or_another_model() {
    let turn = Turn::new(
        Api::Chat,
        whole_chat(json!({"content": "4", "reasoning": "Hm."})),
    )
    .await;
    let other_model = OpenAi::builder("other").base_url(format!("{}/v1", turn.server.url));
    let groq = turn.server.builder().provider(Provider::Groq);
    for builder in [
        turn.server.builder().send_reasoning(false),
        groq.clone(),
        other_model.api_key(""),
    ] {
        assert_eq!(
            turn.sent_back_by(builder).await,
            json!([{"role": "assistant", "content": "4"}])
        );
    }
    assert_eq!(
        turn.sent_back_by(groq.send_reasoning(true)).await[0]["reasoning"],
        "Hm."
    );
}

#[tokio::test]
async fn a_cached_encoding_does_not_take_reasoning_to_another_server() {
    let first = Server::start([whole_chat(json!({"content": "4", "reasoning": "Hm."}))]).await;
    let second = Server::start([hello()]).await;
    let messages = [ask(first.builder()).await.unwrap().message().clone()];
    for (server, expected) in [(&first, json!("Hm.")), (&second, Value::Null)] {
        server
            .builder()
            .build()
            .unwrap()
            .complete(Request::new(&messages))
            .await
            .unwrap();
        assert_eq!(server.last().body["messages"][0]["reasoning"], expected);
    }
}

#[tokio::test]
async fn responses_items_keep_their_reasoning_with_text_before_calls() {
    let comment = json!({
        "type": "message",
        "role": "assistant",
        "id": "msg_1",
        "status": "completed",
        "phase": "commentary",
        "content": [{"type": "output_text", "text": "Voilà.", "annotations": []}],
    });
    let expected = json!([
        comment,
        thought("rs_1"),
        call_item("a"),
        thought("rs_2"),
        call_item("b")
    ]);
    assert_eq!(responses_turn().await.sent_back().await, expected);
}

#[tokio::test]
async fn reasoning_is_dropped_with_the_calls_that_followed_it() {
    let mut turn = responses_turn().await;
    turn.stored["calls"] = json!([]);
    let comment =
        json!({"type": "message", "role": "assistant", "content": "Voilà.", "phase": "commentary"});
    assert_eq!(turn.sent_back().await, json!([comment]));
}

#[tokio::test]
async fn damaged_opaque_data_loses_neither_text_nor_calls() {
    let mut random = fastrand::Rng::with_seed(1);
    for (mut turn, calls) in [(chat_turn().await, 1), (responses_turn().await, 2)] {
        let sound = turn.stored.clone();
        for _ in 0..150 {
            turn.stored = sound.clone();
            damage(&mut turn.stored["opaque"]["data"], &mut random);
            let sent = turn.sent_back().await;
            assert_eq!(
                sent.to_string().matches(r#""name":"look""#).count(),
                calls,
                "{sent}"
            );
            let said = sent.as_array().unwrap().iter().filter_map(|item| {
                item["content"]
                    .as_str()
                    .or(item["content"][0]["text"].as_str())
            });
            assert_eq!(said.collect::<String>(), sound["content"], "{sent}");
        }
    }
}

fn damage(value: &mut Value, random: &mut fastrand::Rng) {
    let children: Vec<_> = match value {
        Value::Array(items) if random.u8(..8) > 0 => items.iter_mut().collect(),
        Value::Object(fields) if random.u8(..8) > 0 => fields.values_mut().collect(),
        _ => {
            let junk = [
                json!(null),
                json!(2),
                json!(5),
                json!(u64::MAX),
                json!("x"),
                json!([{}]),
            ];
            return *value = random.choice(junk).unwrap();
        }
    };
    if let Some(child) = random.choice(children) {
        damage(child, random);
    }
}
