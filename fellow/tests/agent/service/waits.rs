//! Waits for a time or a signal, and questions that expire.

use std::time::Duration;

use fellow::{
    Agent, CommandError, CommandOutput, Context,
    ConversationStatus::{Halted, Idle, Interrupted, Waiting},
    Error, ErrorKind, State, Stop, WaitingFor, command, commands,
    policy::Decision,
};
use serde_json::json;
use tokio::time::{advance, sleep};

use super::{
    Endings, HOUR, SECOND, asks, desk, export, payments, store::SharedStore, texts, worker,
};
use crate::fixtures::{Effects, assert_has, call, clerk, events, n, results, script, slow};

/// Pays, and then pays again in an hour.
#[command(resumable)]
async fn in_two_parts(ctx: &Context) -> Result<String, Error> {
    ctx.call("pay", n(1)).await;
    ctx.sleep(HOUR).await?;
    Ok(ctx.call("pay", n(2)).await.to_string())
}

/// Takes three turns, each of which ends with a signal or after an hour.
#[command(resumable)]
async fn turns(ctx: &Context) -> Result<String, Error> {
    let mut seen = Vec::new();
    for _ in 0..3 {
        tokio::select! {
            biased;
            signal = ctx.wait_for("turn", 100 * HOUR) => seen.push(json!(signal?)),
            slept = ctx.sleep(HOUR) => seen.push(json!(slept.map(|()| "late")?)),
        }
    }
    Ok(json!(seen).to_string())
}

/// Gives up on a slow look after a second.
#[command(resumable)]
async fn impatient(ctx: &Context) -> String {
    tokio::select! {
        looked = ctx.call("look", slow(1, 30)) => looked.to_string(),
        _ = ctx.sleep(SECOND) => "too slow".to_owned(),
    }
}

/// Has made no promise.
#[command]
async fn careless(ctx: &Context) -> Result<String, Error> {
    Ok(format!(
        "{:?} {}",
        ctx.sleep(SECOND).await,
        ctx.call("export", "{}").await
    ))
}

#[tokio::test(start_paused = true)]
async fn a_sleep_parks_its_handler_and_outlasts_every_timeout() {
    let effects = Effects::default();
    let client = script().call("pay_later", n(1)).text("Paid.");
    let agent = desk(client, &effects).call_timeout(SECOND).build().unwrap();
    let outcome = agent.run("Pay later.").await.unwrap();
    let chat = outcome.conversation();
    let wait = &outcome.pending()[0];
    assert_eq!(
        (outcome.stop(), wait.waiting_for()),
        (Stop::Waiting, WaitingFor::Time)
    );
    assert_eq!(
        (wait.name(), wait.within()),
        ("ctx.sleep", &["pay_later".to_owned()][..])
    );
    let length = wait
        .until()
        .unwrap()
        .duration_since(wait.since().unwrap())
        .unwrap();
    assert!(length.abs_diff(HOUR) < SECOND);
    assert_eq!(chat.due_at(), wait.until());
    assert_eq!(
        chat.approve(wait.id()).await.unwrap_err().kind(),
        ErrorKind::NotPending
    );

    advance(HOUR / 2).await;
    assert_eq!(
        agent.resume(chat).await.unwrap().pending(),
        outcome.pending()
    );
    advance(HOUR).await;
    assert_eq!(
        agent.resume(chat).await.unwrap().finished().unwrap(),
        "Paid."
    );
    assert_eq!(
        (payments(&effects), chat.due_at()),
        (vec!["pay 1".to_owned()], None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_signal_that_comes_early_is_kept_makes_nothing_due_and_is_taken_once() {
    let store = SharedStore::default();
    let chat = store.open("c").await;
    for _ in 0..2 {
        chat.signal("export", json!({"rows": 3}))
            .key("delivery 1")
            .await
            .unwrap();
    }
    assert_eq!(store.status("c"), Idle);

    let client = script()
        .call("export", "{}")
        .call("export", "{}")
        .text("Done.");
    let agent = desk(client, &Effects::default()).build().unwrap();
    let outcome = agent
        .run("Export twice.")
        .conversation(&chat)
        .await
        .unwrap();
    assert_eq!(outcome.pending()[0].signal(), Some("export"));
    assert_eq!(store.status("c"), Waiting);
    chat.signal("another", 0).await.unwrap();
    assert_eq!(store.status("c"), Waiting);
    chat.signal("export", "secret").await.unwrap();
    assert_eq!((store.status("c"), chat.pending()), (Interrupted, vec![]));

    let seen = json!(events(agent.resume(&chat)).await).to_string();
    assert_eq!(
        results(&chat),
        [r#"Some("{\"rows\":3}")"#, r#"Some("\"secret\"")"#]
    );
    assert_has(&seen, &["ctx.wait_for", "The signal has come."]);
}

#[tokio::test(start_paused = true)]
async fn whichever_came_first_wins_however_late_the_run_is() {
    for (sent_after, first, second) in [
        (HOUR / 2, r#"Some("7")"#, None),
        (2 * HOUR, "None", Some(r#"Some("7")"#)),
    ] {
        let client = script()
            .call("export", "{}")
            .call("export", "{}")
            .text("Done.");
        let agent = desk(client, &Effects::default()).build().unwrap();
        let chat = agent.run("Export.").await.unwrap().conversation().clone();
        advance(sent_after).await;
        chat.signal("export", 7).await.unwrap();
        advance(5 * HOUR).await;
        agent.resume(&chat).await.unwrap();
        let results = results(&chat);
        assert_eq!(
            (results[0].as_str(), results.get(1).map(String::as_str)),
            (first, second)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn waits_can_race_in_a_loop_and_the_loser_ends() {
    let store = SharedStore::default();
    let agent = desk(
        script().call("turns", "{}").text("Done."),
        &Effects::default(),
    );
    worker(&store, &agent.commands(commands![turns]).build().unwrap()).spawn();
    let chat = store.open("c").await;
    chat.push("Go.").await.unwrap();
    sleep(HOUR * 3 / 4).await;
    chat.signal("turn", "first").await.unwrap();
    sleep(HOUR * 3 / 4).await;
    let waits: Vec<_> = store
        .open("c")
        .await
        .pending()
        .iter()
        .map(|it| it.waiting_for())
        .collect();
    assert_eq!(waits, [WaitingFor::Signal, WaitingFor::Time]);
    sleep(HOUR / 2).await;
    chat.signal("turn", "third").await.unwrap();
    sleep(SECOND).await;
    assert_eq!(
        results(&store.open("c").await),
        [r#"["first","late","third"]"#]
    );
    assert_eq!(store.status("c"), Idle);
}

#[tokio::test(start_paused = true)]
async fn of_two_waits_that_are_both_over_the_earlier_wins() {
    let agent = desk(script().call("turns", "{}"), &Effects::default());
    let agent = agent.commands(commands![turns]).build().unwrap();
    let chat = agent.run("Go.").await.unwrap().conversation().clone();
    advance(2 * HOUR).await;
    chat.signal("turn", "too late for the first").await.unwrap();
    let seen = json!(events(agent.resume(&chat)).await).to_string();
    assert!(seen.find("The time has come").unwrap() < seen.find("The signal has come").unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_sleep_ends_in_place_while_another_call_of_its_handler_runs() {
    let agent = desk(
        script().call("impatient", "{}").text("Done."),
        &Effects::default(),
    );
    let outcome = agent
        .commands(commands![impatient])
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(results(outcome.conversation()), ["too slow"]);
}

#[tokio::test(start_paused = true)]
async fn where_a_call_cannot_wait_the_error_names_resumable() {
    let agent = desk(
        script().call("careless", "{}").text("Done."),
        &Effects::default(),
    );
    let outcome = agent
        .commands(commands![careless])
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(
        results(outcome.conversation())[0]
            .matches("`resumable`")
            .count(),
        2
    );
    assert_has(
        &call(&commands![export], "export", "{}").await,
        &["[ERROR]", "`resumable`"],
    );
}

#[tokio::test(start_paused = true)]
async fn the_chat_goes_on_while_a_call_waits_at_any_depth() {
    let store = SharedStore::default();
    let effects = Effects::default();
    let inner = clerk(
        script().call("in_two_parts", "{}").text("Both are paid."),
        &effects,
    );
    let inner = inner.commands(commands![in_two_parts]).build().unwrap();
    let task = json!({"task": "Pay."});
    let client = script()
        .call("clerk", &task)
        .call("clerk", &task)
        .text("It is under way.")
        .text("All done.");
    let agent = Agent::builder(client.clone()).commands(inner.into_command("clerk", "Pays."));
    let agent = agent.build().unwrap();
    worker(&store, &agent).spawn();
    let chat = store.open("c").await;
    for prompt in ["Pay.", "Is it paid?"] {
        chat.push(prompt).await.unwrap();
        sleep(SECOND).await;
    }
    let chat = store.open("c").await;
    assert!(chat.pending()[0].is_in_background());
    assert_eq!(
        (store.status("c"), agent.check(&store).await.unwrap()),
        (Waiting, vec![])
    );
    assert_has(
        &results(&chat)[0],
        &["goes on in the background", "pay 1 done"],
    );
    assert_has(&results(&chat)[1], &["not run", "already waits"]);

    sleep(HOUR).await;
    assert_eq!((store.status("c"), effects.list().len()), (Idle, 2));
    assert_has(
        &client.requests()[3].last_text(),
        &["no longer waits", "Both are paid."],
    );
}

#[tokio::test(start_paused = true)]
async fn a_handler_in_the_background_does_not_run_again_for_each_prompt() {
    let effects = Effects::default();
    let client = script()
        .call("pay_later", n(1))
        .text("One.")
        .text("Two.")
        .text("Three.");
    let agent = desk(client, &effects).build().unwrap();
    let chat = agent
        .run("Pay later.")
        .await
        .unwrap()
        .conversation()
        .clone();
    for prompt in ["Hello.", "Hello again."] {
        agent
            .run(prompt)
            .conversation(&chat)
            .await
            .unwrap()
            .finished()
            .unwrap();
    }
    assert_eq!(effects.list(), ["pass"]);

    chat.deny(chat.pending()[0].id(), "it is no longer owed")
        .await
        .unwrap();
    agent.resume(&chat).await.unwrap();
    assert_has(
        &texts(&chat).concat(),
        &["[ERROR] the wait was ended", "it is no longer owed"],
    );
    assert_eq!(effects.list(), ["pass", "pass"]);
}

#[tokio::test(start_paused = true)]
async fn a_nested_question_can_wait_in_the_background() {
    let effects = Effects::default();
    let client = script()
        .call("in_two_parts", "{}")
        .call("pay", n(1))
        .text("It waits.")
        .text("Hi.");
    let agent = desk(client, &effects).commands(commands![in_two_parts]);
    let agent = agent
        .policy_for("pay", asks(Decision::ask_in_background("Pay?")))
        .build()
        .unwrap();
    let outcome = agent.run("Pay.").await.unwrap();
    let chat = outcome.conversation();
    assert_eq!(
        (outcome.stop(), outcome.pending().len()),
        (Stop::Finished, 1)
    );
    agent.run("Hello.").conversation(chat).await.unwrap();

    chat.approve(outcome.pending()[0].id()).await.unwrap();
    agent.resume(chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
    assert_eq!(chat.pending()[0].waiting_for(), WaitingFor::Time);
}

/// Has the bank pay.
#[command(resumable)]
async fn order(ctx: &Context) -> CommandOutput {
    ctx.call("transfer", "{}").await
}

/// Pays, and loses the bank's reply.
#[command]
fn transfer(effects: State<Effects>) -> Result<(), CommandError> {
    effects.add("transfer");
    Err(CommandError::outcome_unknown("the reply was lost"))
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_in_the_background_repeats_nothing_that_the_model_has_since_heard_of() {
    let effects = Effects::default();
    let client = script()
        .call("order", "{}")
        .text("It waits.")
        .call("order", "{}")
        .text("Again.");
    let agent =
        desk(client.text("I see.").text("Done."), &effects).commands(commands![order, transfer]);
    let agent = agent
        .policy_for("transfer", asks(Decision::ask_in_background("Pay?")))
        .build()
        .unwrap();
    let chat = agent.run("Pay.").await.unwrap().conversation().clone();
    chat.approve(chat.pending()[0].id()).await.unwrap();
    agent.resume(&chat).await.unwrap();

    chat.settle(chat.unknown_outcomes()[0].id(), Some("paid"))
        .await
        .unwrap();
    agent.run("Any news?").conversation(&chat).await.unwrap();
    for call in chat.pending() {
        chat.approve(call.id()).await.unwrap();
    }
    agent.resume(&chat).await.unwrap();
    assert_eq!(effects.list(), ["transfer"]);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_expires_is_denied_and_cannot_be_approved() {
    for decision in [Decision::ask("Pay?"), Decision::ask_in_background("Pay?")] {
        let store = SharedStore::default();
        let effects = Effects::default();
        let client = script().call("pay", n(1)).text("One.").text("Two.");
        let agent = desk(client, &effects)
            .policy(asks(decision.expires_in(48 * HOUR)))
            .build()
            .unwrap();
        let chat = store.open("c").await;
        let outcome = agent.run("Pay.").conversation(&chat).await.unwrap();
        advance(47 * HOUR).await;
        assert_eq!(store.status("c"), Waiting);
        advance(2 * HOUR).await;
        assert_eq!(store.status("c"), Interrupted);
        assert_has(
            chat.approve(outcome.pending()[0].id())
                .await
                .unwrap_err()
                .message(),
            &["expired"],
        );

        worker(&store, &agent).spawn();
        sleep(SECOND).await;
        assert_eq!((store.status("c"), effects.list()), (Idle, vec![]));
        assert_has(
            &texts(&store.open("c").await).concat(),
            &["denied: the time for its approval has run out"],
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_not_carried_out_after_its_time_and_an_approver_gets_no_longer() {
    let effects = Effects::default();
    let agent = || {
        desk(script().call("pay", n(1)).text("No."), &effects)
            .policy(asks(Decision::ask("Pay?").expires_in(HOUR)))
    };
    let late = agent().build().unwrap();
    let outcome = late.run("Pay.").await.unwrap();
    outcome
        .conversation()
        .approve(outcome.pending()[0].id())
        .await
        .unwrap();
    advance(2 * HOUR).await;
    late.resume(outcome.conversation())
        .await
        .unwrap()
        .finished()
        .unwrap();

    let slow = agent().approver(|_| async {
        sleep(2 * HOUR).await;
        true
    });
    slow.build()
        .unwrap()
        .run("Pay.")
        .await
        .unwrap()
        .finished()
        .unwrap();
    assert_eq!(effects.list(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_no_command_serves_does_not_keep_a_worker_busy() {
    let store = SharedStore::default();
    let effects = Effects::default();
    let client = script().call("pay_later", n(1)).text("Hi.").text("Paid.");
    let agent = desk(client.clone(), &effects).build().unwrap();
    let chat = store.open("c").await;
    for prompt in ["Pay later.", "Hello."] {
        agent.run(prompt).conversation(&chat).await.unwrap();
    }
    let endings = Endings::default();
    endings
        .of(worker(&store, &clerk(client, &effects).build().unwrap()))
        .spawn();
    sleep(2 * HOUR).await;
    assert!(endings.list().len() <= 2 && [Waiting, Halted].contains(&store.status("c")));

    agent.resume(&chat).await.unwrap();
    assert_eq!(payments(&effects), ["pay 1"]);
}

#[tokio::test(start_paused = true)]
async fn signals_have_limits_which_keep_out_none_that_is_awaited() {
    let agent = desk(
        script().call("export", "{}").text("Done."),
        &Effects::default(),
    )
    .build()
    .unwrap();
    let chat = agent.run("Export.").await.unwrap().conversation().clone();
    assert_has(
        chat.signal("big", "x".repeat(300_000))
            .await
            .unwrap_err()
            .message(),
        &["256 KiB"],
    );
    assert_has(chat.signal("", 0).await.unwrap_err().message(), &["name"]);
    for number in 0..1000 {
        chat.signal("noise", number).await.unwrap();
    }
    assert_has(
        chat.signal("noise", 0).await.unwrap_err().message(),
        &["1,000 signals"],
    );
    chat.signal("export", 1).await.unwrap();
    assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Finished);
}

/// Sleeps for longer than any clock can tell.
#[command(resumable)]
async fn forever(ctx: &Context) -> Result<(), Error> {
    ctx.sleep(Duration::MAX).await
}

#[tokio::test(start_paused = true)]
async fn the_longest_sleep_has_a_deadline_that_a_store_can_keep() {
    let store = SharedStore::default();
    let agent = Agent::builder(script().call("forever", "{}"))
        .commands(commands![forever])
        .build()
        .unwrap();
    agent
        .run("Sleep.")
        .conversation(&store.open("c").await)
        .await
        .unwrap();
    assert_eq!(store.status("c"), Waiting);
    assert!(store.open("c").await.due_at().is_some());
}
