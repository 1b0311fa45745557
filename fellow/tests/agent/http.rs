//! The whole loop against a model server on loopback.

use std::time::Duration;

use fellow::{
    Agent, Client, Command, CommandError, CommandOutput, ErrorKind, Event, Image, Message, Request,
    Stop, command, commands,
};
use serde_json::json;

use crate::{
    fixtures::*,
    server::{Ending, Script, Server},
};

#[fellow::input]
struct Misdeed {
    /// What goes wrong
    how: How,
}

#[fellow::input]
enum How {
    Fail,
    Panic,
    Hang,
}

/// Goes wrong.
#[command(repeatable, timeout = "50ms")]
async fn misbehave(args: Misdeed) -> Result<String, CommandError> {
    match args.how {
        How::Fail => Err(std::io::Error::other("disk on fire").into()),
        How::Panic => panic!("out of cheese"),
        How::Hang => std::future::pending().await,
    }
}

#[tokio::test]
async fn every_failure_goes_back_to_the_model_and_the_run_goes_on() {
    let cases = [
        (
            "pey",
            "{}",
            "unknown command `pey`. The commands, nearest first, are: pay, ",
        ),
        ("pay", "n=1", "are not valid JSON"),
        ("pay", r#"{"n": 1"#, "were cut off"),
        (
            "pay",
            "{}",
            "`n`: missing required field, expected an integer",
        ),
        (
            "pay",
            r#"{"n": "one"}"#,
            r#"`n`: expected an integer, got "one""#,
        ),
        ("misbehave", r#"{"how": "Fail"}"#, "disk on fire"),
        (
            "misbehave",
            r#"{"how": "Panic"}"#,
            "`misbehave` panicked: out of cheese",
        ),
        (
            "misbehave",
            r#"{"how": "Hang"}"#,
            "`misbehave` timed out after 50ms",
        ),
    ];
    let failing = cases
        .iter()
        .map(|(name, arguments, _)| Script::call(name, arguments));
    let scripts: Vec<_> = failing
        .chain([Script::call("pay", n(1)), Script::text("Paid.")])
        .collect();
    let server = Server::start(scripts).await;
    let effects = Effects::default();
    let agent = clerk(server.builder().build().unwrap(), &effects).commands(commands![misbehave]);

    let outcome = agent.build().unwrap().run("Pay.").await.unwrap();

    assert_eq!((outcome.stop(), outcome.text()), (Stop::Finished, "Paid."));
    assert_eq!(
        (
            outcome.usage().input_tokens(),
            outcome.usage().output_tokens()
        ),
        (100, 50)
    );
    assert_eq!(effects.list(), ["pay 1"]);
    let sent = server.received();
    for ((.., wording), request) in cases.iter().zip(&sent[1..]) {
        assert!(request.last_text().starts_with("[ERROR] "));
        assert_has(request.last_text(), &[wording]);
    }
    for pair in sent.windows(2) {
        let messages = |index: usize| pair[index].body["messages"].as_array().unwrap();
        assert!(
            messages(1).starts_with(messages(0)),
            "a request must extend the one before"
        );
    }
}

#[tokio::test]
async fn a_stream_that_ends_early_runs_nothing_and_is_retried() {
    let function = json!({"name": "pay", "arguments": "{\"n\": 1}"});
    let delta =
        json!({"content": "Paying", "tool_calls": [{"index": 0, "id": "a", "function": function}]});
    let broken = Script::ok(format!(
        "data: {}\n\n",
        json!({"choices": [{"delta": delta}]})
    ));
    let server = Server::start([broken.ending(Ending::Disconnect), Script::text("No need.")]).await;
    let effects = Effects::default();
    let agent = clerk(server.builder().build().unwrap(), &effects)
        .build()
        .unwrap();

    let events = events(agent.run("Pay.")).await;

    assert_eq!(
        kinds(&events),
        [
            "text",
            "arguments",
            "retry",
            "text",
            "text",
            "replied",
            "end"
        ]
    );
    assert!(effects.list().is_empty());
    assert_eq!(server.received()[0].body, server.last().body);
}

#[tokio::test]
async fn after_a_providers_error_the_host_can_resume() {
    let refusal = Script::new(401, json!({"error": {"message": "The key was revoked."}}));
    let server = Server::start([Script::call("pay", n(1)), refusal, Script::text("Paid.")]).await;
    let effects = Effects::default();
    let agent = clerk(server.builder().build().unwrap(), &effects)
        .build()
        .unwrap();

    let error = agent.run("Pay.").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.status()),
        (ErrorKind::Authentication, Some(401))
    );
    assert_eq!(
        (error.message(), error.usage().input_tokens()),
        ("The key was revoked.", 10)
    );

    assert_eq!(
        agent
            .resume(error.conversation().unwrap())
            .await
            .unwrap()
            .text(),
        "Paid."
    );
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn the_servers_retry_after_is_obeyed() {
    let busy = Script::new(429, "{}").header("retry-after-ms", "20");
    let server = Server::start([busy, Script::text("Hello.")]).await;
    let agent = Agent::builder(server.builder().build().unwrap())
        .build()
        .unwrap();
    let Event::Retry { kind, delay, .. } = events(agent.run("Hi.")).await.remove(0) else {
        panic!()
    };
    assert_eq!(kind, ErrorKind::RateLimit);
    assert!((Duration::from_millis(20)..=Duration::from_millis(25)).contains(&delay));
}

#[tokio::test]
async fn a_run_sends_the_same_bytes_as_a_fresh_request_through_images_compaction_and_fallback() {
    let overflow = Script::new(400, json!({"error": {"code": "context_length_exceeded"}}));
    let shot = || Script::call("shot", "{}");
    let first = [
        shot(),
        shot(),
        shot(),
        overflow,
        Script::text("Shots."),
        shot(),
        Script::new(401, ""),
    ];
    let first = Server::start(first).await;
    let second = Server::start([Script::text("Done.")]).await;
    let other = second.builder().temperature(0.5).build().unwrap();
    let image = Image::new("image/png", [1]);
    let shot = Command::from_schema("shot", "Shoots.", json!({}), move |_, ctx| {
        std::future::ready(CommandOutput::new(ctx.call_id().repeat(30)).with_image(image.clone()))
    });
    let chat = first.builder().build().unwrap();
    let agent = Agent::builder(chat.clone())
        .fallback(other.clone())
        .instructions("Shoot.");
    let outcome = agent
        .max_kept_output(0)
        .commands(shot.clone())
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();

    let messages = outcome.conversation().messages();
    let instructions = Message::system("Shoot.");
    let commands = [shot.spec().clone()];
    let request = Request::new(&messages[..messages.len() - 1]);
    for (client, server) in [(chat, first), (other, second)] {
        let by_the_run = server.last().body;
        client
            .complete(
                request
                    .with_instructions(&instructions)
                    .with_commands(&commands),
            )
            .await
            .unwrap();
        assert_eq!(by_the_run, server.last().body);
    }
}
