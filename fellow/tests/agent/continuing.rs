//! What a run keeps of the one that it continues, and work that must not be lost on the way.

use std::time::Duration;

use fellow::{
    Agent, AgentBuilder, Client, Command, Context, Conversation, Delta, Error, ErrorKind, Event,
    Finish, Reply, Request, Role, State, Stop, Usage, command, commands,
    policy::RequireUserConfirmation,
};
use serde_json::{Value, json};

use crate::{fixtures::*, recovery::Shaky};

async fn open(store: &Shaky) -> Conversation {
    Conversation::open(store.clone(), "a").await.unwrap()
}

fn careful(client: impl Client, effects: &Effects) -> AgentBuilder {
    clerk(client, effects).policy_for("pay", RequireUserConfirmation::default())
}

/// Approves the one pending call through a new handle.
async fn approved(store: &Shaky) -> Conversation {
    let chat = open(store).await;
    chat.approve(chat.pending()[0].id()).await.unwrap();
    chat
}

#[tokio::test]
async fn a_resume_or_a_step_keeps_the_subset_and_the_instructions() {
    let client = script()
        .call("pay", n(1))
        .call("file", n(2))
        .text("Paid.")
        .text("Hi.");
    let effects = Effects::default();
    let agent = careful(client.clone(), &effects)
        .instructions("Do all.")
        .build()
        .unwrap();
    let store = Shaky::default();
    let run = agent.run("Pay.").only(["pay"]).instructions("Only pay.");
    run.conversation(&open(&store).await).await.unwrap();

    agent.step(&approved(&store).await).await.unwrap();
    agent.resume(&open(&store).await).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
    for sent in client.requests() {
        assert_eq!(
            (sent.instructions(), sent.commands().len()),
            (Some("Only pay."), 1)
        );
    }

    let chat = open(&store).await;
    chat.push("Something else.").await.unwrap();
    agent.resume(&chat).await.unwrap();
    let sent = &client.requests()[3];
    assert_eq!(
        (sent.instructions(), sent.commands().len()),
        (Some("Do all."), 3)
    );
}

#[tokio::test]
async fn the_host_can_widen_a_run_that_it_resumes() {
    let client = script().call("pay", n(1)).call("file", n(2)).text("Done.");
    let effects = Effects::default();
    let agent = careful(client, &effects).build().unwrap();
    let store = Shaky::default();
    agent
        .run("Pay.")
        .only(["pay"])
        .conversation(&open(&store).await)
        .await
        .unwrap();
    agent
        .step(&approved(&store).await)
        .only(["pay", "file"])
        .await
        .unwrap();
    assert_eq!(effects.list(), ["pay 1", "file 2"]);
}

#[fellow::input]
struct Receipt {
    state: String,
}

#[tokio::test]
async fn a_typed_run_is_not_finished_in_prose_by_a_resume() {
    let client = script()
        .call("pay", n(1))
        .call("final_answer", json!({"state": "paid"}));
    let effects = Effects::default();
    let agent = careful(client, &effects).build().unwrap();
    let store = Shaky::default();
    agent
        .run("Pay.")
        .output::<Receipt>()
        .conversation(&open(&store).await)
        .await
        .unwrap();

    let chat = approved(&store).await;
    let error = agent.resume(&chat).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert_has(error.message(), &["Receipt>()"]);
    assert!(effects.list().is_empty());

    let outcome = agent.resume(&chat).output::<Receipt>().await.unwrap();
    assert_eq!(outcome.into_output().unwrap().state, "paid");
    assert_eq!(
        agent.resume(&open(&store).await).await.unwrap().text(),
        r#"{"state":"paid"}"#
    );
}

struct User(&'static str);

/// Acts as the user.
#[command]
fn act(user: State<User>) -> &'static str {
    user.0
}

#[tokio::test]
async fn a_run_that_replaced_a_state_is_not_resumed_with_the_agents() {
    let agent = Agent::builder(script().call("act", "{}").text("Done."))
        .commands(commands![act])
        .policy(RequireUserConfirmation::default())
        .state(User("admin"));
    let agent = agent.build().unwrap();
    let store = Shaky::default();
    agent
        .run("Go.")
        .state(User("guest"))
        .conversation(&open(&store).await)
        .await
        .unwrap();

    let chat = approved(&store).await;
    let error = agent.resume(&chat).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert_has(error.message(), &["User>"]);
    agent.resume(&chat).state(User("guest")).await.unwrap();
    assert_eq!(results(&chat), ["guest"]);
}

#[tokio::test]
async fn an_answer_beside_a_call_that_failed_is_sent_back() {
    let client = script()
        .calls([("pay", n(1)), ("final_answer", json!({"state": "paid"}))])
        .call("final_answer", json!({"state": "denied"}));
    let agent = careful(client, &Effects::default()).build().unwrap();
    let outcome = agent.run("Pay.").output::<Receipt>().await.unwrap();
    let chat = outcome.conversation();
    chat.deny(outcome.pending()[0].id(), "no").await.unwrap();
    let outcome = agent.resume(chat).output::<Receipt>().await.unwrap();
    assert_eq!(outcome.into_output().unwrap().state, "denied");
}

/// Gives its key.
#[command]
fn key(ctx: &Context) -> String {
    ctx.idempotency_key()
}

#[tokio::test]
async fn calls_made_after_a_copy_have_keys_of_their_own() {
    let client = model(|request| {
        Ok(match request.messages().len() {
            1 | 3 => calls([("key", json!({}))]),
            _ => says("Done."),
        })
    });
    let agent = Agent::builder(client).commands(commands![key]);
    let careful = agent.clone().policy(RequireUserConfirmation::default());
    let outcome = careful.build().unwrap().run("Go.").await.unwrap();

    let mut keys = Vec::new();
    for _ in 0..2 {
        let copy = outcome
            .conversation()
            .copy_to(Shaky::default(), "a")
            .await
            .unwrap();
        copy.approve(copy.pending()[0].id()).await.unwrap();
        agent.clone().build().unwrap().resume(&copy).await.unwrap();
        keys.push(results(&copy));
    }
    assert_eq!(keys[0][0], keys[1][0]);
    assert_ne!(keys[0][1], keys[1][1]);
}

#[tokio::test]
async fn replies_that_bring_new_results_are_no_loop() {
    let client = model(|request| {
        let page = request.messages().len() as u32 / 3;
        if page == 20 {
            return Ok(says("Done."));
        }
        Ok(calls([("file", n(0)), ("look", n(page))]))
    });
    let outcome = clerk(client, &Effects::default())
        .build()
        .unwrap()
        .run("Read.")
        .await
        .unwrap();
    assert_eq!((outcome.stop(), outcome.steps()), (Stop::Finished, 21));
}

#[tokio::test]
async fn resuming_a_refused_run_asks_again() {
    let client = script()
        .reply(says("No.").with_finish(Finish::Refusal))
        .text("Yes.");
    let agent = Agent::builder(client).build().unwrap();
    let error = agent.run("Go.").await.unwrap().finished().unwrap_err();
    assert_eq!(
        (error.kind(), error.stop()),
        (ErrorKind::Unfinished, Some(Stop::Refused))
    );
    assert_has(error.message(), &["refused"]);
    assert_eq!(
        agent
            .resume(error.conversation().unwrap())
            .await
            .unwrap()
            .text(),
        "Yes."
    );
}

#[tokio::test]
async fn an_answer_that_was_cut_off_is_whole_after_a_resume() {
    let cut = |text| says(text).with_finish(Finish::Length);
    let client = script()
        .reply(cut("Call "))
        .reply(cut("me "))
        .text("Ishmael.")
        .text("Why?");
    let agent = Agent::builder(client).build().unwrap();
    let store = Shaky::default();
    open(&store).await.push("Begin.").await.unwrap();
    for text in ["Call ", "Call me ", "Call me Ishmael.", "Call me Ishmael."] {
        assert_eq!(
            agent.resume(&open(&store).await).await.unwrap().text(),
            text
        );
    }
    let next = agent.run("And?").conversation(&open(&store).await);
    assert_eq!(next.await.unwrap().text(), "Why?");
}

#[tokio::test]
async fn a_note_that_could_not_be_read_back_is_refused() {
    let reserved = |inner: Value| json!({"$serde_json::private::RawValue": inner});
    for note in [
        reserved(json!("x")),
        reserved(json!("1")),
        json!([{"a": reserved(json!(1))}]),
    ] {
        let keep = Command::from_schema("keep", "Keeps.", json!({}), move |_, ctx| {
            std::future::ready(ctx.memory().set("note", &note))
        });
        let agent = Agent::builder(script().call("keep", "{}").text("Done.")).commands(keep);
        let store = Shaky::default();
        agent
            .build()
            .unwrap()
            .run("Go.")
            .conversation(&open(&store).await)
            .await
            .unwrap();
        assert_has(
            &results(&open(&store).await)[0],
            &["[ERROR]", "cannot be kept"],
        );
    }
}

struct Hanging;

#[fellow::async_trait]
impl Client for Hanging {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        request.emit(Delta::Usage(Usage::new(12, 0)));
        request.emit(Delta::Text("Once "));
        request.emit(Delta::Text("upon"));
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_keeps_the_text_and_the_usage_so_far() {
    let agent = Agent::builder(Hanging).build().unwrap();
    let store = Shaky::default();
    let run = agent.run("Tell.").conversation(&open(&store).await);
    let outcome = run
        .cancel_on(tokio::time::sleep(Duration::from_secs(1)))
        .await
        .unwrap();
    assert_eq!(
        (outcome.text(), outcome.usage()),
        ("Once upon", Usage::new(12, 0))
    );

    let chat = open(&store).await;
    assert_eq!(chat.usage(), Usage::new(12, 0));
    let (_, Event::End { outcome, .. }) = chat.watch(1).next().await.unwrap().unwrap() else {
        panic!()
    };
    assert_eq!(
        (outcome.stop(), outcome.text()),
        (Stop::Cancelled, "Once upon")
    );
}

#[tokio::test]
async fn plans_and_notices_can_be_told_from_the_users_messages() {
    let plan = Command::from_schema("plan", "Plans.", json!({}), async |_, ctx| {
        ctx.set_plan("Go.")
    });
    let agent = Agent::builder(script().call("plan", "{}").text("").text("Done.")).commands(plan);
    let outcome = agent.build().unwrap().run("Plan.").await.unwrap();
    let mut history = outcome.conversation().history();
    history.retain(|message| message.role() == Role::User);
    let from_fellow: Vec<_> = history
        .iter()
        .map(|message| message.is_from_fellow())
        .collect();
    assert_eq!(from_fellow, [false, true, true]);
}

#[tokio::test]
async fn a_reply_with_too_many_calls_runs_none() {
    let client = script()
        .calls((0..20_000).map(|bill| ("pay", n(bill))))
        .call("pay", n(1));
    let effects = Effects::default();
    let agent = clerk(client.clone(), &effects)
        .max_steps(2)
        .build()
        .unwrap();
    agent.run("Pay.").await.unwrap();
    assert_has(
        &client.requests()[1].last_text(),
        &["20000 calls", "at most 1000"],
    );
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn a_success_stays_one_whatever_its_text_becomes() {
    let log = Command::from_schema("log", "Reads a log.", json!({}), async |_, _| {
        fellow::CommandOutput::success("[ERROR] is the log's first line")
    });
    let agent = Agent::builder(script().call("log", "{}").text("Done.")).commands(log);
    let store = Shaky::default();
    agent
        .build()
        .unwrap()
        .run("Go.")
        .conversation(&open(&store).await)
        .await
        .unwrap();
    assert!(!open(&store).await.history()[2].is_error());
}

#[tokio::test]
async fn a_resume_keeps_the_runs_limit_on_cost_unless_the_host_raises_it() {
    let costly = calls([("look", n(1))]).with_cost(1.0);
    let client = script().reply(costly).text("Done.");
    let agent = Agent::builder(client).price("scripted", fellow::Price::per_million(1.0, 1.0));
    let agent = agent.build().unwrap();
    let chat = Conversation::new();
    let first = agent.run("Go.").max_cost(0.5).conversation(&chat);
    assert_eq!(first.await.unwrap().stop(), Stop::CostLimit);
    assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::CostLimit);
    let raised = agent.resume(&chat).max_cost(f64::INFINITY);
    assert_eq!(raised.await.unwrap().text(), "Done.");
}
