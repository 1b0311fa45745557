//! A conversation's timeline, as data, as text and as a page.

use std::time::Duration;

use fellow::{
    Agent, Client, Context, Conversation, Error, FileStore, Message, Price, Reply, Request, Usage,
    command, commands, policy::RequireUserConfirmation, testing::ScriptedClient, timeline::Kind,
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{flattened, items_of};
use crate::{fixtures::*, service::store::SharedStore};

struct Slow(ScriptedClient);

#[fellow::async_trait]
impl Client for Slow {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        sleep(Duration::from_secs(2)).await;
        let usage = Usage::new(1000, 100).with_cached_tokens(600);
        Ok(self.0.complete(request).await?.with_usage(usage))
    }

    fn model(&self) -> &str {
        "slow"
    }
}

/// Each item on a line, with its name and its duration.
fn outline(chat: &Conversation) -> Vec<String> {
    let lines = flattened(&chat.timeline()).into_iter().map(|item| {
        let mut line = "  ".repeat(item["depth"].as_u64().unwrap() as usize);
        line += item["type"].as_str().unwrap();
        if let Some(name) = item["name"].as_str() {
            line += &format!(" {name}");
        }
        if let Some(milliseconds) = item["duration_ms"].as_f64() {
            line += &format!(" {}s", (milliseconds / 1000.0).round());
        }
        line
    });
    lines.collect()
}

#[tokio::test(start_paused = true)]
async fn it_shows_a_sub_agent_an_edited_approval_and_a_crash() {
    sleep(Duration::from_secs(3600)).await;
    let effects = Effects::default();
    let inner = script()
        .call("look", slow(1, 3))
        .call("pay", slow(500, 10))
        .text("Unsure.");
    let helper = Agent::builder(Slow(inner))
        .commands(commands![look, pay])
        .policy_for("pay", RequireUserConfirmation::new("Pay?"));
    let client = script()
        .call("helper", json!({"task": "Pay."}))
        .text("Please check.");
    let agent = Agent::builder(Slow(client))
        .commands(helper.build().unwrap().into_command("helper", "Helps."))
        .state(effects.clone())
        .price("slow", Price::per_million(10.0, 20.0).cache_read(1.0))
        .build()
        .unwrap();

    let store = SharedStore::default();
    let chat = store.open("ada").await;
    let waiting = agent
        .run("Pay the bill.")
        .conversation(&chat)
        .await
        .unwrap();
    sleep(Duration::from_secs(86_400)).await;
    let approval = chat
        .approve(waiting.pending()[0].id())
        .with_arguments(slow(50, 10));
    approval.by("sam").await.unwrap();
    timeout(Duration::from_secs(5), agent.resume(&chat))
        .await
        .unwrap_err();
    sleep(Duration::from_secs(600)).await;
    let chat = store.open("ada").await;
    agent.resume(&chat).await.unwrap();

    assert_eq!(
        outline(&chat),
        [
            "prompt",
            "commands",
            "reply 2s",
            "call helper 9s",
            "  commands",
            "  reply 2s",
            "  call look 3s",
            "  reply 2s",
            "  call pay",
            "    wait 86400s",
            "    decision",
            "  reply 2s",
            "ended",
            "resumed",
            "crashed",
            "resumed",
            "reply 2s",
            "ended",
        ]
    );
    let timeline = chat.timeline();
    assert_eq!(
        (timeline.steps(), timeline.usage(), timeline.cost()),
        (5, chat.usage(), chat.cost())
    );
    assert_eq!(timeline.answer().unwrap(), "Please check.");
    for shown in [timeline.to_string(), timeline.to_html()] {
        assert_has(
            &shown,
            &[
                "Conversation ada",
                "May have taken effect: pay",
                "IN DOUBT",
                "approved by sam",
                "with other arguments",
                "waited 24.0 h",
                "1,000 in (600 cached), 100 out · $0.0066",
            ],
        );
    }
}

#[tokio::test]
async fn neither_imported_messages_nor_steps_nor_a_wait_look_like_a_crash() {
    let chat = Conversation::from_messages([Message::user("Hi."), Message::assistant("Hello.")]);
    let client = script()
        .call("look", n(1))
        .call("pay", n(1))
        .text("Paid.")
        .text("Again.");
    let agent =
        clerk(client, &Effects::default()).policy_for("pay", RequireUserConfirmation::default());
    let agent = agent.build().unwrap();
    chat.push("Pay.").await.unwrap();
    agent.step(&chat).await.unwrap();
    agent.step(&chat).await.unwrap();
    agent.resume(&chat).await.unwrap();
    chat.approve(chat.pending()[0].id()).await.unwrap();
    agent.resume(&chat).await.unwrap();
    let fork = chat.fork(1).unwrap();
    agent.run("More.").conversation(&fork).await.unwrap();

    assert_eq!(
        (
            items_of(&chat, "crashed").len(),
            items_of(&fork, "crashed").len()
        ),
        (0, 0)
    );
    assert_eq!(
        (
            items_of(&chat, "resumed").len(),
            items_of(&chat, "ended").len()
        ),
        (2, 2)
    );
}

#[tokio::test]
async fn side_questions_and_summaries_have_their_own_items() {
    /// Thinks it over.
    #[command(read_only)]
    async fn ponder(context: &Context) -> Result<String, Error> {
        Ok(context.ask("Why?").await?.repeat(500))
    }
    let client = model(|request| {
        let is_a_step = !request.commands().is_empty();
        let has_summary = request
            .messages()
            .iter()
            .any(|it| it.text().contains("In short"));
        Ok(match (is_a_step, request.instructions()) {
            (true, _) if has_summary => says("Done."),
            (true, _) => calls([("ponder", json!({}))]),
            (false, Some(_)) => says("In short."),
            (false, None) => says("Because. "),
        })
    });
    let agent = Agent::builder(client)
        .commands(commands![ponder])
        .context_budget(2_500);
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();

    let chat = outcome.conversation();
    let side = items_of(chat, "side_request");
    assert_eq!(side[0]["purpose"], "question");
    assert_eq!(side.last().unwrap()["purpose"], "summary");
    assert_eq!(items_of(chat, "summary")[0]["text"], "In short.");
}

#[tokio::test]
async fn whatever_anybody_wrote_stays_text() {
    const WILD: &str = "</title></div><script>alert('x')</script><img src=\"//a.test/x\">\u{1b}[2J\u{202e}\r12:00:00 forged";
    let folder = tempfile::tempdir().unwrap();
    let chat = Conversation::open(FileStore::new(&folder), "<b>\u{1b}")
        .await
        .unwrap();
    chat.set_metadata("<i>", WILD).await.unwrap();
    let client = script()
        .call(WILD, WILD)
        .call("pay", n(1))
        .reply(says(WILD.repeat(50)).with_model(WILD));
    let agent = clerk(client, &Effects::default())
        .instructions(WILD)
        .policy_for("pay", RequireUserConfirmation::new(WILD));
    let agent = agent.build().unwrap();
    agent.run(WILD).conversation(&chat).await.unwrap();
    chat.deny(chat.pending()[0].id(), WILD)
        .by(WILD)
        .await
        .unwrap();
    chat.signal("<u>", json!("private value")).await.unwrap();
    agent.resume(&chat).await.unwrap();

    let timeline = chat.timeline();
    let page = timeline.to_html();
    for markup in [
        "<script",
        "<img",
        "<b>\\",
        "<i>:",
        "<u>",
        "src=\"",
        "private value",
    ] {
        assert!(!page.contains(markup), "{markup}");
    }
    assert_eq!(page.matches("</title>").count(), 1);
    assert_eq!(page.matches("<div").count(), page.matches("</div>").count());
    assert_has(
        &page,
        &[
            "default-src 'none'",
            "&lt;script&gt;alert(&#39;x&#39;)",
            "<details",
        ],
    );
    for shown in [page, timeline.to_string(), format!("{timeline:#}")] {
        assert!(!shown.contains(['\u{1b}', '\u{202e}', '\r']));
    }
    let text = timeline.to_string();
    assert!(
        text.lines()
            .all(|line| !line.trim_start().starts_with("12:00:00 forged"))
    );
    assert!(text.contains("bytes cut") && !format!("{timeline:#}").contains("bytes cut"));
}

#[tokio::test]
async fn journals_of_the_earlier_formats_have_timelines() {
    let tests = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/agent");
    let mut shown = 0;
    for folder in ["format-1", "format-2"] {
        let store = FileStore::new(tests.join(folder));
        for id in fellow::Store::list(&store).await.unwrap() {
            let chat = Conversation::open(store.clone(), &id).await.unwrap();
            let timeline = chat.timeline();
            let is_a_reply =
                |item: &&fellow::timeline::Item| matches!(item.kind(), Kind::Reply { .. });
            let replies = chat
                .history()
                .into_iter()
                .filter(|it| it.role() == fellow::Role::Assistant);
            assert_eq!(
                timeline.items().iter().filter(is_a_reply).count(),
                replies.count(),
                "{id}"
            );
            assert_has(&timeline.to_string(), &[&id]);
            assert_eq!(
                timeline.items()[0].time().is_some(),
                folder == "format-2",
                "{id}"
            );
            shown += 1;
        }
    }
    assert!(shown > 19, "{shown}");
}

#[tokio::test(start_paused = true)]
async fn a_prompt_long_after_a_crash_does_not_move_the_crash() {
    sleep(Duration::from_secs(3600)).await;
    let agent = clerk(
        script().call("look", slow(1, 10)).text("Hello."),
        &Effects::default(),
    );
    let agent = agent.build().unwrap();
    let chat = Conversation::new();
    timeout(
        Duration::from_secs(5),
        agent.run("Look.").conversation(&chat),
    )
    .await
    .unwrap_err();
    sleep(Duration::from_secs(86_400)).await;
    agent.run("Hello?").conversation(&chat).await.unwrap();

    let call = &items_of(&chat, "call")[0];
    assert_eq!(items_of(&chat, "crashed")[0]["time"], call["time"]);
    assert!(call["duration_ms"].is_null());
}
