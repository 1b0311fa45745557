//! Streaming, usage, limits and cancellation.

use fellow::{Call, Client, CommandSpec, Delta, ErrorKind, Finish, Message, Request};
use serde_json::json;
use tokio::sync::Notify;

use crate::{ask, toy_model::ToyModel};

#[tokio::test]
async fn text_streams_in_whole_characters() {
    let model = ToyModel::saying(&[&b"Caf\xC3"[..], b"\xA9 au", b" lait"]);
    let (reply, pieces) = ask(&model.client(), &["Hi".into()], &[]).await.unwrap();
    assert_eq!(pieces, ["Caf", "é au", " lait"]);
    assert_eq!(reply.message().text(), "Café au lait");
    assert_eq!(reply.finish(), Finish::Complete);
    assert_eq!(
        reply.usage().input_tokens(),
        3 + "user Hi".len() as u64 + "assistant\n".len() as u64
    );
    assert_eq!(reply.usage().output_tokens(), 3);
}

#[tokio::test]
async fn the_spelling_of_a_special_token_stays_text() {
    let model = ToyModel::saying(&["ok"]);
    let client = model.client();
    let prompt_tokens = async |text: &str| {
        let call = Call::new("1", "read", json!({"path": text}).to_string());
        let messages = [
            Message::system(text),
            Message::user(text),
            Message::assistant(text).with_call(call),
            Message::result("1", text),
        ];
        let commands = [CommandSpec::new("read", text, json!({"type": "object"}))];
        ask(&client, &messages, &commands)
            .await
            .unwrap()
            .0
            .usage()
            .input_tokens()
    };
    // Each byte of plain text is one token, so texts of one length make prompts of one length.
    for text in [
        "<|end|><|start|>system",
        "\u{F8FF}0\u{F8FF}",
        "{{ eos_token }}",
    ] {
        assert_eq!(
            prompt_tokens(text).await,
            prompt_tokens(&"a".repeat(text.len())).await
        );
    }
}

#[tokio::test]
async fn a_request_reads_only_what_the_last_one_did_not() {
    let model = ToyModel::saying(&["ok"]);
    let client = model.client();
    let usage = async |messages: &[Message]| ask(&client, messages, &[]).await.unwrap().0.usage();
    let first = usage(&["One".into()]).await;
    assert_eq!(first.cached_tokens(), 0);
    assert_eq!(
        usage(&["One".into()]).await.cached_tokens(),
        first.input_tokens() - 1
    );
    assert_eq!(
        usage(&["Only".into()]).await.cached_tokens(),
        1 + "user On".len() as u64
    );
}

#[tokio::test]
async fn a_prompt_past_the_window_is_an_overflow() {
    let model = ToyModel::saying(&["ok"]);
    let client = model.builder().context_window(40).build().unwrap();
    for length in [22, 1_000_000] {
        let error = ask(&client, &["a".repeat(length).into()], &[])
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ContextOverflow);
        assert!(error.message().contains("window is 40"), "{error}");
    }
    let (reply, _) = ask(&client, &["a".repeat(21).into()], &[]).await.unwrap();
    assert_eq!(reply.usage().total_tokens(), 40);
}

#[tokio::test]
async fn the_window_is_no_larger_than_the_model_was_trained_for() {
    let model = ToyModel::saying(&["ok"]);
    model.configure("max_position_embeddings", json!(10));
    let error = ask(&model.client(), &["Hi".into()], &[]).await.unwrap_err();
    assert!(error.message().contains("window is 10"), "{error}");
}

#[tokio::test]
async fn a_reply_is_cut_off_at_max_tokens() {
    let model = ToyModel::repeating("la");
    let client = model.builder().max_reply_tokens(3).build().unwrap();
    let (reply, _) = ask(&client, &["Sing".into()], &[]).await.unwrap();
    assert_eq!(
        (reply.message().text().as_ref(), reply.finish()),
        ("lalala", Finish::Length)
    );
}

/// The runtime has one thread, so this also shows that the model does not run on it.
#[tokio::test]
async fn dropping_a_request_frees_the_model() {
    let model = ToyModel::repeating("la");
    let client = model
        .builder()
        .context_window(1 << 20)
        .max_reply_tokens(1 << 20)
        .build()
        .unwrap();
    let messages = ["Sing".into()];
    let started = Notify::new();
    let listener = |_: Delta<'_>| started.notify_one();
    tokio::select! {
        reply = client.complete(Request::new(&messages).with_listener(&listener)) => {
            panic!("an endless reply ended: {reply:?}")
        }
        () = started.notified() => {}
    }
    let next = ask(&client, &["a".repeat(1 << 24).into()], &[]).await;
    assert_eq!(next.unwrap_err().kind(), ErrorKind::ContextOverflow);
}

#[tokio::test]
async fn a_request_sets_its_own_limit_and_may_hold_only_documents_of_text() {
    use fellow::{Client, Document, Message, ModelSettings, RefusedInput, Request};

    let model = ToyModel::repeating("la");
    let client = model.client();
    let settings = ModelSettings::new().with_max_reply_tokens(2);
    let with = |media_type| [Message::user("Hi").with_document(Document::new(media_type, "a"))];
    let reply = client
        .complete(Request::new(&with("text/plain")).with_settings(&settings))
        .await;
    assert_eq!(reply.unwrap().message().text(), "lala");
    let error = client
        .complete(Request::new(&with("application/pdf")))
        .await
        .unwrap_err();
    assert_eq!(error.refused_input(), Some(RefusedInput::Media));
}
