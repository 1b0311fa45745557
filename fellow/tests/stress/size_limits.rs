//! Results, ids, schemas and stored conversations at, under and far over their limits.

use fellow::{
    Agent, Call, Command, Conversation, ErrorKind, FileStore, Message, Reply, Store,
    testing::ScriptedClient,
};
use serde_json::{Map, Value, json};

use crate::{capped::capped, fixtures::*};

async fn result_of(text: String) -> String {
    let text = std::sync::Mutex::new(text);
    let give = move |_, _| std::future::ready(std::mem::take(&mut *text.lock().unwrap()));
    call(Command::from_schema("it", "Gives.", json!({}), give), "{}").await
}

fn fields(count: usize, schema: Value) -> Value {
    let fields: Map<_, _> = (0..count)
        .map(|n| (format!("field{n}"), schema.clone()))
        .collect();
    json!({"type": "object", "required": Vec::from_iter(fields.keys()), "properties": fields})
}

capped! {
    async fn a_result_is_cut_past_32_kb(250 MB, 5 s) {
        assert_eq!(result_of("é".repeat(16 << 10)).await, "é".repeat(16 << 10));
        for characters in [(16 << 10) + 1, 100 * MB] {
            let cut = result_of("é".repeat(characters)).await;
            assert!((32_700..=32 << 10).contains(&cut.len()) && cut.contains("bytes cut"));
        }
    }

    async fn a_conversations_id_has_at_most_240_bytes(150 MB, 5 s) {
        let folder = tempfile::tempdir().unwrap();
        let store = FileStore::new(&folder);
        for id in ["x".repeat(240), "É".repeat(40)] {
            Conversation::open(store.clone(), &id).await.unwrap().push("Hi.").await.unwrap();
            assert!(store.list().await.unwrap().contains(&id));
        }
        for id in ["x".repeat(241), "É".repeat(41), "/".repeat(100 * MB)] {
            let error = Conversation::open(store.clone(), id).await.unwrap_err();
            assert!(error.kind() == ErrorKind::Setup && error.message().len() < 200);
            assert_has(error.message(), "1 to 240 bytes");
        }
    }

    async fn a_calls_id_and_name_have_at_most_64_bytes(100 MB, 20 s) {
        for length in [64, 65, 10 * MB] {
            let long = "x".repeat(length);
            let reply = Message::assistant("").with_call(Call::new(&long, &long, "{}"));
            let client = ScriptedClient::new().reply(Reply::new(reply)).text("Done.");
            let agent = Agent::builder(client).commands(echo(json!({}))).build().unwrap();
            let messages = agent.run("Go.").await.unwrap().conversation().messages();
            let call = &messages[1].calls()[0];
            assert_eq!(call.id(), if length == 64 { &long } else { "call00001" });
            assert_eq!((call.name(), messages[2].call_id()), (&long[..64], Some(call.id())));
            assert!(messages[2].text().contains("unknown command") && messages[2].text().len() < 200);
        }
    }

    async fn a_schema_has_at_most_20000_parts(200 MB, 10 s) {
        let schema = fields(19_999, json!({"type": "integer"}));
        assert_eq!(portable(schema.clone()).unwrap(), schema);
        let all: Value = (0..19_999).map(|n| (format!("field{n}"), n)).collect();
        assert_has(&call(echo(schema), all).await, r#""field19998":19998"#);
        let error = portable(fields(20_000, json!({"type": "integer"}))).unwrap_err();
        assert_has(error.message(), "more than 20000 parts");
    }

    async fn a_union_of_19000_constants(200 MB, 10 s) {
        for member in [|n: u32| json!(n), |n| json!(format!("member{n}"))] {
            let branches: Value = (0..19_000).map(|n| json!({"const": member(n)})).collect();
            let command = echo(with_field(json!({"oneOf": branches})));
            assert_has(&command.spec().parameters().to_string(), "18999");
            let last = json!({"a": member(18_999)});
            assert_eq!(call(command.clone(), &last).await, last.to_string());
            assert_has(&call(command, json!({"a": member(19_000)})).await, "expected");
        }
    }

    async fn references_that_double_20_times_are_refused(200 MB, 20 s) {
        let level = |n: u32| (n.to_string(), fields(2, json!({"$ref": format!("#/$defs/{}", n + 1)})));
        let schema = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..20).map(level))});
        assert_has(portable(schema).unwrap_err().message(), "once references are inlined");
    }

    async fn a_long_text_that_is_referred_to_often_is_refused(100 MB, 20 s) {
        let referring = |times, target: Value| {
            let mut schema = fields(times, json!({"$ref": "#/$defs/a"}));
            schema["$defs"] = json!({"a": target});
            portable(schema)
        };
        let long = "x".repeat(MB / 4);
        let named = json!({"properties": {&long: {}}});
        for target in [json!({"description": long}), json!({"const": long}), named] {
            assert!(referring(3, target.clone()).is_ok());
            assert_has(referring(5000, target).unwrap_err().message(), "once references are inlined");
        }
    }

    async fn a_journal_with_30000_summaries_opens_in_linear_time(200 MB, 15 s) {
        let mut text = String::from(r#"{"type":"conversation","version":1,"uid":"u"}"#);
        for n in 0..30_000 {
            text += "\n{\"type\":\"prompt\",\"message\":{\"role\":\"user\",\"content\":\"Go.\"}}\n";
            text += &format!(r#"{{"type":"summary","text":"So far.","first_kept":{n}}}"#);
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.jsonl"), text).unwrap();
        let chat = Conversation::open(FileStore::new(&folder), "a").await.unwrap();
        assert_eq!((chat.history().len(), chat.messages().len()), (30_000, 3));
    }
}
