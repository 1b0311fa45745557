//! A stop and a cancellation, from any process.

use fellow::{
    CommandError, Context, Conversation,
    ConversationStatus::{Halted, Idle, Interrupted, Waiting},
    Draft, Hook, Stop, Verdict,
    policy::Decision,
};
use tokio::time::{Instant, sleep};

use super::{Endings, HOUR, SECOND, Slow, asks, desk, payments, store::SharedStore, texts, worker};
use crate::fixtures::{Effects, assert_has, n, results, script, slow};

#[tokio::test(start_paused = true)]
async fn a_stop_cuts_the_reply_and_keeps_its_start() {
    let store = SharedStore::default();
    let in_memory = Conversation::new();
    for (chat, other) in [
        (in_memory.clone(), in_memory),
        (store.open("c").await, store.open("c").await),
    ] {
        let agent = desk(Slow(script().text("Late.")), &Effects::default())
            .build()
            .unwrap();
        let began = Instant::now();
        let run = agent.run("Go.").conversation(&chat).spawn();
        sleep(SECOND).await;
        other.stop().await.unwrap();
        let outcome = run.await.unwrap();
        assert_eq!((outcome.stop(), outcome.text()), (Stop::Stopped, "Well"));
        assert!(began.elapsed() < 2 * SECOND);
    }
    assert_eq!(store.status("c"), Halted);
}

#[tokio::test(start_paused = true)]
async fn a_stop_lets_the_call_end_and_no_worker_goes_on_even_after_a_crash() {
    for crashes in [false, true] {
        let store = SharedStore::default();
        let effects = Effects::default();
        let client = script().calls([("pay", slow(1, 10)), ("pay", slow(2, 10)), ("pay", n(3))]);
        let agent = desk(client, &effects).build().unwrap();
        let process = store.in_another_process();
        agent
            .run("Go.")
            .conversation(&process.open("c").await)
            .spawn();
        sleep(SECOND).await;
        store.open("c").await.stop().await.unwrap();
        if crashes {
            process.kill();
        }
        worker(&store, &agent).spawn();
        sleep(60 * SECOND).await;

        assert_eq!(
            (store.status("c"), effects.list()),
            (Halted, vec!["pay 1".to_owned()])
        );
        assert_eq!(
            store.open("c").await.unknown_outcomes().len(),
            usize::from(crashes)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_before_a_stop_is_stopped_and_one_after_it_is_answered() {
    for (is_after, status) in [(false, Halted), (true, Interrupted)] {
        let store = SharedStore::default();
        let agent = desk(script().call("pay", slow(1, 10)), &Effects::default())
            .build()
            .unwrap();
        let run = agent
            .run("Go.")
            .conversation(&store.open("c").await)
            .spawn();
        sleep(SECOND).await;
        let chat = store.open("c").await;
        if is_after {
            chat.stop().await.unwrap();
        }
        chat.push("Something else.").await.unwrap();
        if !is_after {
            chat.stop().await.unwrap();
        }
        assert_eq!(run.await.unwrap().stop(), Stop::Stopped);
        assert_eq!(store.status("c"), status);
        assert_eq!(
            texts(&store.open("c").await).last().unwrap(),
            "Something else."
        );
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_stop_a_call_in_the_background_goes_on_and_nothing_else_does() {
    let store = SharedStore::default();
    let effects = Effects::default();
    let client = script()
        .call("pay_later", n(1))
        .calls([("look", slow(2, 10)), ("pay", n(3))])
        .text("Hi.");
    worker(&store, &desk(client.clone(), &effects).build().unwrap()).spawn();
    let chat = store.open("c").await;
    for prompt in ["Pay later.", "And now."] {
        chat.push(prompt).await.unwrap();
        sleep(SECOND).await;
    }
    chat.stop().await.unwrap();
    sleep(2 * HOUR).await;
    assert_eq!(
        (store.status("c"), payments(&effects)),
        (Halted, vec!["pay 1".to_owned()])
    );
    assert_eq!(client.requests().len(), 2);

    chat.push("Hello?").await.unwrap();
    sleep(SECOND).await;
    assert_eq!((store.status("c"), payments(&effects).len()), (Idle, 1));
    assert_has(
        &texts(&store.open("c").await).concat(),
        &["no longer waits", "pay 1 done"],
    );
}

#[tokio::test(start_paused = true)]
async fn no_start_is_recorded_after_a_cancellation_that_the_run_has_not_seen() {
    let store = SharedStore::default();
    store.delay_inboxes(HOUR);
    let effects = Effects::default();
    let client = script()
        .calls([("pay", slow(1, 10)), ("pay", n(2))])
        .text("Done.");
    let agent = desk(client, &effects).build().unwrap();
    let chat = store.open("c").await;
    let run = agent.run("Go.").conversation(&chat).spawn();
    sleep(SECOND).await;
    store.open("c").await.cancel().await.unwrap();

    assert_eq!(run.await.unwrap().stop(), Stop::Cancelled);
    assert_eq!(
        (effects.list().len(), store.count("c", "call_started")),
        (1, 1)
    );
    assert_eq!(
        (results(&chat), chat.unknown_outcomes()),
        (vec!["pay 1 done".to_owned()], vec![])
    );
    assert_eq!((store.status("c"), store.inbox_length("c")), (Halted, 0));

    agent.resume(&store.open("c").await).await.unwrap();
    assert_eq!(effects.list(), ["pay 1", "pay 2"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_cancellation_nothing_becomes_due_and_a_prompt_closes_what_was_left() {
    let store = SharedStore::default();
    let effects = Effects::default();
    let client = script()
        .call("pay_later", n(1))
        .call("file", n(2))
        .text("It waits.")
        .text("Hi.");
    let agent =
        desk(client, &effects).policy_for("file", asks(Decision::ask_in_background("File?")));
    let endings = Endings::default();
    endings.of(worker(&store, &agent.build().unwrap())).spawn();
    let chat = store.open("c").await;
    for prompt in ["Pay later.", "And file."] {
        chat.push(prompt).await.unwrap();
        sleep(SECOND).await;
    }
    assert_eq!(store.status("c"), Waiting);
    chat.cancel().await.unwrap();
    chat.approve(chat.pending()[1].id()).await.unwrap();
    sleep(2 * HOUR).await;
    assert_eq!((store.status("c"), endings.list().len()), (Halted, 2));

    chat.push("Hello?").await.unwrap();
    sleep(SECOND).await;
    assert_eq!(
        (store.status("c"), effects.list()),
        (Idle, vec!["pass".to_owned()])
    );
}

#[tokio::test(start_paused = true)]
async fn without_a_run_they_halt_what_is_due_and_leave_an_idle_conversation_alone() {
    let store = SharedStore::default();
    let chat = store.open("c").await;
    let agent = desk(script().text("Hi."), &Effects::default())
        .build()
        .unwrap();
    chat.push("Hello.").await.unwrap();
    chat.stop().await.unwrap();
    assert_eq!((store.status("c"), chat.due_at()), (Halted, None));

    agent.resume(&chat).await.unwrap();
    chat.stop().await.unwrap();
    chat.cancel().await.unwrap();
    assert_eq!(store.status("c"), Idle);
}

#[tokio::test(start_paused = true)]
async fn a_reminder_after_a_stop_is_due_although_the_run_had_not_ended() {
    let store = SharedStore::default();
    let client = script().call("pay", slow(1, 10)).text("Done.");
    worker(&store, &desk(client, &Effects::default()).build().unwrap()).spawn();
    let chat = store.open("c").await;
    chat.push("Go.").await.unwrap();
    sleep(SECOND).await;
    chat.stop().await.unwrap();
    chat.remind("Go on.").await.unwrap();
    sleep(60 * SECOND).await;
    assert_eq!(store.status("c"), Idle);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_of_a_wait_that_has_its_signal_does_not_undo_a_stop() {
    let store = SharedStore::default();
    let agent = desk(
        script().call("export", "{}").text("Done."),
        &Effects::default(),
    )
    .build()
    .unwrap();
    let chat = store.open("c").await;
    agent.run("Export.").conversation(&chat).await.unwrap();
    chat.signal("export", 1).await.unwrap();
    chat.stop().await.unwrap();
    worker(&store, &agent).spawn();
    sleep(2 * HOUR).await;
    assert_eq!(store.status("c"), Halted);
}

struct StopsAtAnAnswer;

#[fellow::async_trait]
impl Hook for StopsAtAnAnswer {
    async fn after_reply(&self, draft: &Draft, _: &Context) -> Result<Verdict, CommandError> {
        if draft.reply().message().calls().is_empty() {
            return Ok(Verdict::stop("a person takes over"));
        }
        Ok(Verdict::Accept)
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_in_the_background_outlasts_a_hooks_stop() {
    let store = SharedStore::default();
    let effects = Effects::default();
    let client = Slow(script().call("pay", n(1)).text("It waits."));
    let agent = desk(client, &effects).policy(asks(Decision::ask_in_background("Pay?")));
    worker(&store, &agent.hook(StopsAtAnAnswer).build().unwrap()).spawn();
    store.open("c").await.push("Pay.").await.unwrap();
    sleep(15 * SECOND).await;
    let chat = store.open("c").await;
    chat.approve(chat.pending()[0].id()).await.unwrap();
    sleep(60 * SECOND).await;
    assert_eq!(
        (store.status("c"), effects.list()),
        (Halted, vec!["pay 1".to_owned()])
    );
}
