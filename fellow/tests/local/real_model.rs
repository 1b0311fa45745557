//! The smallest SmolLM2, from Hugging Face.

use fellow::{Call, CommandSpec, Local, Message};
use serde_json::{Value, json};

use crate::ask;

fn client() -> Local {
    Local::builder()
        .model("HuggingFaceTB/SmolLM2-135M-Instruct")
        .max_reply_tokens(60)
        .build()
        .unwrap()
}

#[tokio::test]
#[ignore = "needs a model from Hugging Face; .ci/run runs it"]
async fn a_call_is_held_to_its_schema_and_the_next_step_reads_only_new_tokens() {
    let schema = json!({
        "type": "object",
        "properties": {"city": {"type": "string"}, "unit": {"enum": ["kelvin"]}},
        "required": ["city", "unit"],
    });
    let commands = [CommandSpec::new(
        "temperature",
        "Gives a city's temperature.",
        schema,
    )];
    // This size was not trained to call, so it is shown a call. That one breaks the schema, and
    // left to itself the model would copy it.
    let shown = Call::new("1", "weather", r#"{"town": "Rome"}"#);
    let mut messages = vec![
        Message::user("How warm is it in Rome?"),
        Message::assistant("").with_call(shown),
        Message::user("How warm is it in Oslo?"),
    ];
    let client = client();
    let (first, _) = ask(&client, &messages, &commands).await.unwrap();
    let call = first
        .message()
        .calls()
        .first()
        .unwrap_or_else(|| panic!("no call: {first:?}"));
    assert_eq!(call.name(), "temperature");
    let arguments: Value = serde_json::from_str(call.raw_arguments()).unwrap();
    assert_eq!(arguments, json!({"city": "Oslo", "unit": "kelvin"}));

    messages.extend([
        first.message().clone(),
        Message::result(call.id(), "271 kelvin"),
    ]);
    let (second, _) = ask(&client, &messages, &commands).await.unwrap();
    assert!(
        second.usage().cached_tokens() > first.usage().input_tokens(),
        "{second:?}"
    );
}

#[tokio::test]
#[ignore = "needs a model from Hugging Face; .ci/run runs it"]
async fn a_conversation_does_not_leak_into_the_next() {
    let client = client();
    // Long enough that the cache has to grow between the fact and the question.
    let ships = (1..70).collect::<Vec<_>>();
    for name in ["Marigold", "Theodore"] {
        let story = format!(
            "The keeper's cat is called {name}. These ships passed: {ships:?}.\n\n\
             What is the name of the keeper's cat?"
        );
        let (reply, pieces) = ask(&client, &[story.into()], &[]).await.unwrap();
        assert!(reply.message().text().contains(name), "{reply:?}");
        assert!(reply.usage().input_tokens() > 300);
        assert_eq!(pieces.concat(), reply.message().text());
    }
}
