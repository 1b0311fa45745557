//! Recording a run, and playing it back.

use std::{fs, path::Path};

use fellow::{
    Agent, Command, Error, ErrorKind,
    testing::{Recorder, Replay},
};
use serde_json::json;
use tempfile::tempdir;

use crate::fixtures::*;

const TASK: &str = "Pay bill 1 with the PIN 9\"876.";
const PIN: &str = "9\"876";

async fn record(path: &Path) {
    let busy = Error::new(ErrorKind::Server, format!("{PIN} is busy"))
        .with_retry_after(Default::default());
    let client = script()
        .fail(busy)
        .call("look", json!({"pin": PIN}))
        .call("pay", n(1))
        .text("Paid.");
    let recorder = Recorder::create(path, client).unwrap().redact(PIN);
    clerk(recorder, &Effects::default())
        .build()
        .unwrap()
        .run(TASK)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_recording_has_no_secret_and_plays_back_however_it_was_saved() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("new/run.jsonl");
    record(&path).await;
    let text = fs::read_to_string(&path).unwrap();
    assert!(!text.contains("876"), "{text}");

    for saved in [
        text.clone(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        fs::write(&path, saved).unwrap();
        let replay = Replay::open(&path).unwrap().redact(PIN);
        let effects = Effects::default();
        let outcome = clerk(replay.clone(), &effects)
            .build()
            .unwrap()
            .run(TASK)
            .await
            .unwrap();
        assert_eq!((outcome.text(), replay.remaining()), ("Paid.", 0));
        assert_eq!(effects.list(), ["pay 1"]);
    }
}

#[tokio::test]
async fn a_changed_prompt_schema_or_result_fails_with_the_first_difference() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    record(&path).await;
    let agent = || {
        clerk(
            Replay::open(&path).unwrap().redact(PIN),
            &Effects::default(),
        )
    };
    let other_result = Command::new("pay", "Pays a bill.", |_: Numbered, _| async { "refused" });
    let other_schema = Command::from_schema("pay", "Pays a bill.", json!({}), |_, _| async {});
    let cases = [
        (
            agent(),
            "Pay bill 2.",
            [
                "request 1",
                "messages[0].content",
                "- \"Pay bill 1",
                "+ \"Pay bill 2",
            ],
        ),
        (
            agent().commands(other_schema),
            TASK,
            [
                "request 1",
                "commands[2].parameters.properties.n",
                "- {",
                "+ (nothing)",
            ],
        ),
        (
            agent().commands(other_result),
            TASK,
            [
                "request 4",
                "messages[4].content",
                "- \"pay 1 done",
                "+ \"refused",
            ],
        ),
    ];
    for (agent, task, wording) in cases {
        assert_has(
            agent
                .build()
                .unwrap()
                .run(task)
                .await
                .unwrap_err()
                .message(),
            &wording,
        );
    }
}

#[tokio::test]
async fn a_json_result_is_compared_by_its_value() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let stock = |json: &'static str| {
        Command::from_schema(
            "stock",
            "Counts.",
            json!({}),
            move |_, _| async move { json },
        )
    };
    let client = script().call("stock", json!({})).text("Two kinds.");
    let recording = Agent::builder(Recorder::create(&path, client).unwrap())
        .commands(stock(r#"{"tea":1,"jam":[2,3]}"#));
    recording.build().unwrap().run("Count.").await.unwrap();

    for (result, is_same) in [
        (r#"{"jam":[2,3],"tea":1}"#, true),
        (r#"{"jam":[3,2],"tea":1}"#, false),
    ] {
        let agent = Agent::builder(Replay::open(&path).unwrap()).commands(stock(result));
        match agent.build().unwrap().run("Count.").await {
            Ok(_) => assert!(is_same),
            Err(error) => assert!(
                !is_same && error.message().contains("content.jam[0]"),
                "{error:?}"
            ),
        }
    }
}
