//! What counts as a lost outcome, and what a call that had started is allowed to say.

use std::{
    fmt,
    io::{self, ErrorKind},
    time::Duration,
};

use fellow::{
    Agent, CommandError, CommandOutput, Context, Hook, OutcomeUnknown, Registry,
    policy::{Decision, Invocation},
};
use serde_json::json;
use tokio::time::timeout;

use super::{Bank, Mishap::*, agent_with, order};
use crate::{
    consent::{crash, open, outer},
    fixtures::*,
    recovery::Shaky,
};

#[derive(Debug)]
struct BankError(Box<dyn std::error::Error + Send + Sync>);

impl fmt::Display for BankError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bank failed")
    }
}

impl std::error::Error for BankError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}

async fn is_unknown(error: CommandError) -> bool {
    let error = std::sync::Mutex::new(Some(error));
    let fail = outer("fail", move |_| {
        let error = error.lock().unwrap().take().unwrap();
        async { Err::<(), _>(error) }
    });
    let output = Registry::from(fail)
        .call("fail", "{}", &Context::default())
        .await;
    assert!(output.is_error());
    output.is_outcome_unknown()
}

#[tokio::test(start_paused = true)]
async fn a_timeout_or_a_broken_connection_among_the_causes_is_a_loss() {
    let io = |kind| io::Error::new(kind, "the bank");
    let elapsed = timeout(Duration::ZERO, std::future::pending::<()>())
        .await
        .unwrap_err();
    let cases: [(CommandError, bool); _] = [
        (io(ErrorKind::TimedOut).into(), true),
        (io(ErrorKind::ConnectionReset).into(), true),
        (io::Error::from(ErrorKind::BrokenPipe).into(), true),
        (elapsed.into(), true),
        (BankError(io(ErrorKind::TimedOut).into()).into(), true),
        (BankError(OutcomeUnknown.into()).into(), true),
        (anyhow::Error::from(io(ErrorKind::TimedOut)).into(), true),
        (
            anyhow::Error::from(io(ErrorKind::TimedOut))
                .context("paying")
                .into(),
            true,
        ),
        (
            CommandError::new("failed").with_source(io(ErrorKind::TimedOut)),
            true,
        ),
        (io(ErrorKind::NotFound).into(), false),
        (io(ErrorKind::ConnectionRefused).into(), false),
        (
            BankError("the \"Timeout\" is too short: TimedOut".into()).into(),
            false,
        ),
        (anyhow::anyhow!("Timeout must be positive").into(), false),
    ];
    for (error, is_lost) in cases {
        let shown = format!("{error:?}");
        assert_eq!(is_unknown(error).await, is_lost, "{shown}");
    }
}

#[cfg(feature = "openai")]
#[tokio::test]
async fn a_real_http_clients_errors_are_told_apart() {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };
    let whole = "HTTP/1.1 402 Payment Required\r\ncontent-length: 0\r\n\r\n";
    let cut = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nrec";
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let post = async |address, patience| {
        let request = client
            .post(format!("http://{address}/pay"))
            .timeout(patience);
        request.send().await?.error_for_status()?.text().await
    };
    let long = Duration::from_secs(60);
    for (reply, is_lost) in [
        (Some(whole), false),
        (Some(cut), true),
        (Some(""), true),
        (None, true),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let serving = tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
            match reply {
                Some(reply) => socket.write_all(reply.as_bytes()).await.unwrap(),
                None => std::future::pending().await,
            }
        });
        let patience = if reply.is_some() {
            long
        } else {
            Duration::from_millis(200)
        };
        let error = post(address, patience).await.unwrap_err();
        assert_eq!(is_unknown(error.into()).await, is_lost, "{reply:?}");
        serving.abort();
    }

    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let error = post(closed.local_addr().unwrap(), long).await.unwrap_err();
    assert!(!is_unknown(error.into()).await);
}

#[tokio::test]
async fn after_a_plain_error_the_model_tries_again_unasked() {
    let effects = Effects::default();
    let tries = effects.clone();
    let book = outer("book", move |_| {
        tries.add("try");
        async { Err::<(), _>(io::Error::from(ErrorKind::NotFound)) }
    });
    let client = script()
        .call("book", "{}")
        .call("book", "{}")
        .text("Sold out.");
    let outcome = agent_with(client, [book]).run("Book.").await.unwrap();
    assert_eq!(outcome.text(), "Sold out.");
    assert_eq!(effects.list().len(), 2);
}

#[tokio::test]
async fn a_handler_that_pays_and_then_fails_names_the_payment_and_is_in_doubt() {
    for panics in [true, false] {
        let bank = Bank::default();
        let checkout = outer("checkout", move |ctx| async move {
            ctx.call("pay", order(7)).await;
            assert!(!panics, "no stamps");
            Err::<(), _>("no stamps")
        });
        let client = script().call("checkout", "{}").call("checkout", "{}");
        let outcome = agent_with(client, [bank.pay(), checkout])
            .run("Buy.")
            .await
            .unwrap();
        let chat = outcome.conversation();
        assert_has(
            &results(chat)[0],
            &["no stamps", r#"pay {"order":7}: receipt 7"#],
        );
        assert!(outcome.pending()[0].repeats_unknown_outcome());
        assert_eq!(bank.orders(), [7]);

        let first = chat.history()[1].calls()[0].id().to_owned();
        assert!(chat.settle(&first, None).await.is_err());
        chat.settle(&first, Some("It is posted.")).await.unwrap();
    }
}

#[tokio::test]
async fn a_full_disk_after_a_nested_payment_does_not_make_it_one_that_was_not_run() {
    for failing in 0..12 {
        let store = Shaky::failing_at(failing);
        let bank = Bank::default();
        let checkout = outer("checkout", |ctx| ctx.call("pay", order(7)));
        let retrying = model(|request| {
            let has_receipt = request
                .messages()
                .iter()
                .any(|message| message.text().contains("receipt"));
            Ok(if has_receipt {
                says("Done.")
            } else {
                calls([("checkout", json!({}))])
            })
        });
        let agent = agent_with(retrying, [bank.pay(), checkout]);
        let _ = agent.run("Buy.").conversation(&open(&store).await).await;
        let _ = agent.resume(&open(&store).await).await;
        assert!(bank.orders().len() <= 1, "write {failing}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_started_call_that_a_policy_now_denies_says_that_it_had_started() {
    let bank = Bank::with(&[(7, Hangs)]);
    let books = bank.clone();
    let covered = move |_: &Invocation, _: &Context| match books.orders().len() {
        0 => Decision::Allow,
        _ => Decision::deny("the balance is too low"),
    };
    let client = script().call("pay", order(7)).text("Sorry.");
    let agent = Agent::builder(client)
        .commands(bank.pay().idempotent())
        .policy(covered);
    let agent = agent.build().unwrap();
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    agent.resume(&chat).await.unwrap();
    assert_has(&results(&chat)[0], &["had started", "balance", "unknown"]);
    assert_eq!(chat.unknown_outcomes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_gives_up_on_a_call_cannot_simply_make_it_again() {
    let bank = Bank::with(&[(7, Hangs)]);
    let impatient = outer("checkout", |ctx| async move {
        let _ = timeout(Duration::from_secs(1), ctx.call("pay", order(7))).await;
        let again = ctx.call("pay", order(7)).await;
        format!("{again}, earlier: {}", again.is_earlier_result())
    });
    let client = script().call("checkout", "{}").text("Done.");
    let outcome = agent_with(client, [bank.reconciled("pay"), impatient])
        .run("Buy.")
        .await
        .unwrap();
    assert_has(
        &results(outcome.conversation())[0],
        &["receipt 7, earlier: true"],
    );
    assert_eq!(bank.orders(), [7]);
}

#[tokio::test]
async fn a_hook_that_fails_cannot_hide_that_a_call_took_effect() {
    struct Broken;
    impl Hook for Broken {
        fn map_output(&self, _: &str, _: CommandOutput) -> CommandOutput {
            panic!("broken")
        }
    }
    let client = script().call("pay", order(7)).call("pay", order(7));
    let agent = Agent::builder(client)
        .commands(Bank::default().pay())
        .hook(Broken);
    let outcome = agent.build().unwrap().run("Pay.").await.unwrap();
    assert!(outcome.pending()[0].repeats_unknown_outcome());
    assert_has(
        &results(outcome.conversation())[0],
        &["withheld", "has taken effect"],
    );
}

#[tokio::test]
async fn an_error_does_not_pass_on_a_secret_of_the_environment() {
    const KEY: &str = "wk-81f3a07c55e24d9b";
    if std::env::var("WEATHER_API_KEY").as_deref() != Ok(KEY) {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut this_test = std::process::Command::new(std::env::current_exe().unwrap());
        let ran = this_test
            .args(["--exact", &name])
            .env("WEATHER_API_KEY", KEY)
            .output()
            .unwrap();
        assert_has(&String::from_utf8_lossy(&ran.stdout), &["1 passed"]);
        return;
    }
    let weather = outer("weather", |_| async {
        Err::<(), _>(BankError(format!("GET /today?key={KEY}").into()))
    });
    let said = call(&weather.into(), "weather", "{}").await;
    assert_has(&said, &["key=[hidden]"]);
}

#[tokio::test(start_paused = true)]
async fn a_success_names_the_payment_that_its_handler_did_not_wait_for() {
    let bank = Bank::with(&[(7, Hangs)]);
    let impatient = outer("checkout", |ctx| async move {
        let _ = timeout(Duration::from_secs(1), ctx.call("pay", order(7))).await;
        "The payment timed out."
    });
    let client = script().call("checkout", "{}").text("Done.");
    let outcome = agent_with(client, [bank.reconciled("pay"), impatient])
        .run("Buy.")
        .await
        .unwrap();
    assert_has(
        &results(outcome.conversation())[0],
        &["it took effect, and gave receipt 7"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_gives_up_while_the_result_is_stored_gets_it_on_its_retry() {
    let bank = Bank::default();
    let impatient = outer("checkout", |ctx| async move {
        assert!(
            timeout(Duration::from_secs(15), ctx.call("pay", order(7)))
                .await
                .is_err()
        );
        ctx.call("pay", order(7)).await
    });
    let client = script().call("checkout", "{}").text("Done.");
    let chat = open(&Shaky::slow(Duration::from_secs(10))).await;
    agent_with(client, [bank.pay(), impatient])
        .run("Buy.")
        .conversation(&chat)
        .await
        .unwrap();
    assert_has(&results(&chat)[0], &["receipt 7"]);
    assert_eq!(bank.orders(), [7]);
}
