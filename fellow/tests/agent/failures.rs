//! What a handler returns, and all the ways in which it can fail.

use std::sync::{Mutex, mpsc};

use anyhow::Context as _;
use fellow::{
    Agent, Command, CommandError, CommandOutput, Context, Conversation, ErrorKind, Image,
    IntoOutput, Json, Registry, State, command, commands,
};
use serde_json::json;

use crate::fixtures::*;

fn returning<T: IntoOutput + 'static>(make: fn() -> T) -> Registry {
    Command::from_schema(
        "it",
        "Does it.",
        json!({}),
        move |_, _| async move { make() },
    )
    .into()
}

#[tokio::test]
async fn every_return_type_becomes_text() {
    let cases = [
        (returning(|| "plain"), "plain"),
        (returning(|| ()), "[OK]"),
        (returning(|| Json([1, 2])), "[1,2]"),
        (returning(|| Ok::<_, String>("fine".to_owned())), "fine"),
        (returning(|| Err::<(), _>("no".to_owned())), "[ERROR] no"),
        (
            returning(|| Err::<(), _>("[ERROR] no".to_owned())),
            "[ERROR] no",
        ),
        (
            returning(|| "x".parse::<u8>().map(Json).context("reading the port")),
            { "[ERROR] reading the port: invalid digit found in string" },
        ),
    ];
    for (registry, text) in cases {
        assert_eq!(call(&registry, "it", "{}").await, text);
    }
    let said = returning(|| "[ERROR] said so")
        .call("it", "", &Context::default())
        .await;
    assert!(said.is_error());
}

#[tokio::test]
async fn the_source_of_an_error_is_for_the_operator_alone() {
    let failing =
        returning(|| Err::<(), _>(CommandError::new("no orders").with_source("db at 10.1")));
    let output = failing.call("it", "", &Context::default()).await;
    assert_eq!(output.text(), "[ERROR] no orders");
    assert_eq!(output.source().unwrap().to_string(), "db at 10.1");
    assert!(!json!(output).to_string().contains("10.1"));
}

#[tokio::test]
async fn a_fatal_error_is_recorded_and_ends_the_run() {
    let effects = Effects::default();
    let agent = clerk(
        script()
            .calls([("it", json!({})), ("pay", n(1))])
            .text("Done."),
        &effects,
    )
    .commands(returning(|| {
        Err::<(), _>(CommandError::fatal("licence expired"))
    }))
    .build()
    .unwrap();
    let error = agent.run("Go.").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Command);
    assert!(effects.list().is_empty());

    let chat = error.conversation().unwrap();
    agent.resume(chat).await.unwrap();
    assert_eq!(results(chat), ["[ERROR] licence expired", "pay 1 done"]);
}

#[tokio::test]
async fn images_in_a_result_reach_the_model() {
    let client = script().call("it", "{}").text("A dot.");
    let shot = returning(|| CommandOutput::new("shot").with_image(Image::new("image/png", [1, 2])));
    Agent::builder(client.clone())
        .commands(shot)
        .build()
        .unwrap()
        .run("Look.")
        .await
        .unwrap();
    let sent = client.requests()[1].messages()[2]
        .images()
        .next()
        .unwrap()
        .url()
        .to_owned();
    assert_eq!(sent, "data:image/png;base64,AQI=");
}

/// Panics on a thread of the blocking pool.
#[command]
fn explode() {
    panic!("{} went off", "it");
}

#[tokio::test]
async fn a_sync_handlers_panic_is_an_error() {
    let said = call(&commands![explode], "explode", "").await;
    assert_has(
        &said,
        &[
            "[ERROR] `explode` panicked: it went off",
            "outcome is unknown",
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn an_async_handler_is_dropped_after_ten_minutes() {
    let client = script()
        .call("pay", slow(1, 599))
        .call("pay", slow(2, 601))
        .text("Done.");
    let outcome = clerk(client, &Effects::default())
        .build()
        .unwrap()
        .run("Pay.")
        .await
        .unwrap();
    let results = results(outcome.conversation());
    assert_eq!(results[0], "pay 1 done");
    assert_has(
        &results[1],
        &["[ERROR] `pay` timed out after 600s and was stopped"],
    );
}

struct Gate(Mutex<mpsc::Receiver<()>>);

/// Waits for the test.
#[command(timeout = "500ms")]
fn stall(gate: State<Gate>) {
    gate.0.lock().unwrap().recv().unwrap();
}

#[tokio::test]
async fn a_sync_handler_past_its_timeout_holds_back_side_effects_until_it_returns() {
    let (open, gate) = mpsc::channel();
    let effects = Effects::default();
    let client = model(|request| {
        Ok(match &*request.messages().last().unwrap().text() {
            "Stall." => calls([("stall", json!({})), ("pay", n(1)), ("look", n(2))]),
            "Pay." => calls([("pay", n(3))]),
            _ => says("Done."),
        })
    });
    let agent = clerk(client, &effects)
        .commands(commands![stall])
        .state(Gate(gate.into()));
    let agent = agent.build().unwrap();
    let chat = Conversation::new();

    agent.run("Stall.").conversation(&chat).await.unwrap();
    let [stalled, held, read] = &results(&chat)[..] else {
        panic!()
    };
    assert_has(
        stalled,
        &["[ERROR] `stall` timed out", "outcome is unknown"],
    );
    assert_eq!(
        [held, read],
        ["[ERROR] not run: stall is still running", "look 2 done"]
    );
    assert_eq!(
        results(agent.run("Pay.").await.unwrap().conversation()),
        ["pay 3 done"]
    );

    open.send(()).unwrap();
    while results(&chat).last().unwrap() != "pay 3 done" {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        agent.run("Pay.").conversation(&chat).await.unwrap();
    }
}

#[tokio::test]
async fn long_output_keeps_its_head_and_tail() {
    let long = returning(|| format!("head{}tail", "é".repeat(50_000)));
    let text = call(&long, "it", "").await;
    let (head, rest) = text.split_once("\n[... ").unwrap();
    let (missing, tail) = rest.split_once(" bytes cut ...]\n").unwrap();
    assert!(head.starts_with("headé") && tail.ends_with("étail"));
    assert!((32_700..=32_768).contains(&text.len()));
    assert_eq!(
        head.len() + missing.parse::<usize>().unwrap() + tail.len(),
        100_008
    );

    for limit in 0..120 {
        let context = Context::builder().max_output(limit).build();
        assert!(long.call("it", "", &context).await.text().len() <= limit);
    }
}

#[tokio::test]
async fn an_error_stays_an_error_however_short_it_is_cut() {
    let context = Context::builder().max_output(30).build();
    let output = returning(|| Err::<(), _>("no ".repeat(99)))
        .call("it", "", &context)
        .await;
    assert!(output.is_error());
}

#[tokio::test]
async fn results_are_redacted_before_they_are_cut_kept_or_shown() {
    let agent = Agent::builder(script().call("it", "").text("Done."))
        .commands(returning(|| "hunter2 ".repeat(100)))
        .map_output(|_, output| output.map_text(|text| text.replace("hunter2", "*")))
        .max_output(101);
    let chat = Conversation::new();
    let events = events(agent.build().unwrap().run("Go.").conversation(&chat)).await;
    assert!(results(&chat)[0].starts_with("* * "));
    assert!(!format!("{events:?}{:?}", chat.history()).contains("hun"));
}

#[tokio::test]
async fn a_result_is_withheld_if_its_redaction_panics() {
    let context = Context::builder().map_output(|_, _| panic!()).build();
    let output = returning(|| "hunter2").call("it", "", &context).await;
    assert!(output.is_error() && !output.text().contains("hunter2"));
}
