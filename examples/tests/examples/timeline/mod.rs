//! The pages of timelines and of a rehearsal, in a browser.

use std::{env, fs, path::Path, time::Duration};

use fellow::{
    Agent, Client, CommandError, Conversation, Error, ErrorKind, FileStore, Price, Reply, Request,
    Usage, command, commands,
    policy::RequireUserConfirmation,
    testing::{Rehearsal, ScriptedClient},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

/// A scripted model that takes time and counts tokens, as a real one does.
struct Paced(ScriptedClient);

#[fellow::async_trait]
impl Client for Paced {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let messages = request.messages().len() as u64;
        sleep(Duration::from_millis(900 + 150 * messages)).await;
        let usage = Usage::new(700 + 90 * messages, 25 + 7 * messages);
        let usage = usage.with_cached_tokens(if messages > 1 { 640 } else { 0 });
        Ok(self.0.complete(request).await?.with_usage(usage))
    }

    fn model(&self) -> &str {
        "scripted"
    }
}

/// Looks an order up.
#[command(read_only)]
async fn get_order(#[arg] order: u32) -> String {
    sleep(Duration::from_millis(320)).await;
    json!({"order": order, "item": "brass lamp", "dollars": 240}).to_string()
}

/// Pays money back.
#[command]
async fn refund(#[arg] order: u32, #[arg] dollars: u32) -> String {
    sleep(Duration::from_millis(2400)).await;
    format!("Refunded ${dollars} on order {order}.")
}

/// Mails the customer.
#[command]
async fn mail(#[arg] text: String) -> Result<String, CommandError> {
    sleep(Duration::from_secs(60)).await;
    Ok(text)
}

fn desk(dollars: u32) -> Agent {
    let clerk = ScriptedClient::new()
        .call("get_order", json!({"order": 1042}))
        .call("refund", json!({"order": 1042, "dollars": dollars}))
        .text("A manager lowered the refund to $120, which is paid.");
    let clerk = Agent::builder(Paced(clerk))
        .commands(commands![get_order, refund])
        .policy_for("refund", RequireUserConfirmation::new("Refund this much?"));
    let desk = ScriptedClient::new()
        .fail(Error::new(ErrorKind::Server, "Overloaded").with_status(529))
        .call(
            "clerk",
            json!({"task": "Refund order 1042, whose lamp came dented."}),
        )
        .call("mail", json!({"text": "We have refunded $120."}))
        .text("We have refunded $120. Our mail about it may not have gone out.");
    Agent::builder(Paced(desk))
        .instructions(
            "You answer the customers of a lamp shop. Leave refunds to the clerk. ".repeat(12),
        )
        .commands(commands![mail])
        .commands(
            clerk
                .build()
                .unwrap()
                .into_command("clerk", "Handles refunds."),
        )
        .price("scripted", Price::per_million(3.0, 15.0).cache_read(0.3))
        .build()
        .unwrap()
}

/// It has a sub-agent, an edited approval and a crash.
async fn refund_of_a_lamp(folder: &Path) -> Conversation {
    let agent = desk(240);
    let open = async || {
        Conversation::open(FileStore::new(folder), "order-1042")
            .await
            .unwrap()
    };
    let chat = open().await;
    chat.set_metadata("tenant", "lamps").await.unwrap();
    let run = agent.run("My lamp came dented. It is order 1042.");
    let waiting = run.conversation(&chat).await.unwrap();

    sleep(Duration::from_secs(47 * 60)).await;
    let approval = chat.approve(waiting.pending()[0].id()).by("manager");
    approval
        .with_arguments(json!({"order": 1042, "dollars": 120}))
        .await
        .unwrap();
    timeout(Duration::from_secs(10), agent.resume(&chat))
        .await
        .unwrap_err();
    sleep(Duration::from_secs(30)).await;
    agent.resume(&chat).await.unwrap();
    open().await
}

async fn long_run(steps: u32) -> Conversation {
    let calls = (1..steps).map(|order| json!({"order": order}));
    let client = calls.fold(ScriptedClient::new(), |client, order| {
        client.call("get_order", order)
    });
    let agent = Agent::builder(Forgetful(client.text("That was the last.")));
    let agent = agent.commands(commands![get_order]).max_steps(usize::MAX);
    let outcome = agent.build().unwrap().run("List all.").await.unwrap();
    outcome.conversation().clone()
}

/// A scripted client keeps each request, which would take memory by the square of the steps.
struct Forgetful(ScriptedClient);

#[fellow::async_trait]
impl Client for Forgetful {
    async fn complete(&self, _: Request<'_>) -> Result<Reply, Error> {
        self.0.complete(Request::new(&[])).await
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Chromium and Playwright; .ci/run runs it"]
async fn the_pages_open_fold_and_scroll_in_chromium() {
    // The journal's clock follows the paused one only once that is ahead.
    sleep(Duration::from_secs(3600)).await;
    let folder = tempfile::tempdir().unwrap();
    let write = |name, page: String| fs::write(folder.path().join(name), page).unwrap();
    let chat = refund_of_a_lamp(&folder.path().join("store")).await;
    write("refund.html", chat.timeline().to_html());
    let candidate = desk(200);
    let report = Rehearsal::new(move |chat| candidate.resume(chat))
        .run(&chat)
        .await;
    write("rehearsal.html", report.unwrap().to_html());
    write("long.html", long_run(10_000).await.timeline().to_html());

    let python =
        env::var("FELLOW_WEB_PYTHON").expect("FELLOW_WEB_PYTHON names a Python with Playwright");
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/examples");
    let browser = std::process::Command::new(python)
        .env("PYTHONPATH", tests.join("web_host"))
        .arg("-B")
        .arg(tests.join("timeline/browser.py"))
        .arg(format!("file://{}", folder.path().display()))
        .arg(folder.path())
        .status();
    assert!(browser.unwrap().success());
}
