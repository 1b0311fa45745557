//! What a host sends while another holds the conversation.

use fellow::{
    Agent, Command, Conversation, ConversationStatus, ErrorKind, Lease, Message, Stop, Store,
    policy::Decision,
};
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    SECOND, Slow, asks, desk, payments,
    store::{Fault, SharedStore},
    texts,
};
use crate::fixtures::{Effects, Numbered, assert_has, n, results, script, slow};

/// The handle that a run has, and one from which to send to it, for each way in which two can meet.
async fn meetings() -> Vec<(Conversation, Conversation)> {
    let in_memory = Conversation::new();
    let one_handle = SharedStore::default().open("c").await;
    let store = SharedStore::default();
    vec![
        (in_memory.clone(), in_memory),
        (one_handle.clone(), one_handle),
        (
            store.open("c").await,
            store.in_another_process().open("c").await,
        ),
    ]
}

/// A conversation in which `pay` waits for an approval, and whose lease is held by one who does nothing.
async fn held_while_waiting(effects: &Effects) -> (SharedStore, Agent, String, Box<dyn Lease>) {
    let store = SharedStore::default();
    let client = script().call("pay", n(1)).text("Done.").text("Again.");
    let agent = desk(client, effects)
        .policy(asks(Decision::ask("Pay?")))
        .build()
        .unwrap();
    let outcome = agent
        .run("Pay.")
        .conversation(&store.open("c").await)
        .await
        .unwrap();
    let lease = store.acquire("c").await.unwrap();
    (store, agent, outcome.pending()[0].id().to_owned(), lease)
}

#[tokio::test(start_paused = true)]
async fn a_message_steers_the_run_once_and_metadata_is_set_meanwhile() {
    for (chat, other) in meetings().await {
        let client = script().call("pay", slow(1, 10)).text("Done.");
        let agent = desk(client.clone(), &Effects::default()).build().unwrap();
        let run = agent.run("Go.").conversation(&chat).spawn();
        sleep(SECOND).await;
        for _ in 0..2 {
            other.push_once("request 7", "By train.").await.unwrap();
        }
        other.set_metadata("title", "A trip").await.unwrap();
        let too_long = other.set_metadata("essay", "x".repeat(70_000)).await;
        assert_eq!(too_long.unwrap_err().kind(), ErrorKind::Setup);

        assert_eq!(run.await.unwrap().text(), "Done.");
        assert_eq!(
            texts(&chat),
            ["Go.", "", "pay 1 done", "By train.", "Done."]
        );
        assert_eq!(chat.metadata()["title"], "A trip");
        assert_eq!(client.requests().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_reaches_the_run_that_is_under_way() {
    for (chat, other) in meetings().await {
        let effects = Effects::default();
        let client = script()
            .call("pay", n(1))
            .call("look", slow(2, 10))
            .text("Paid.");
        let policy = asks(Decision::ask_in_background("Pay?"));
        let agent = desk(client, &effects)
            .policy_for("pay", policy)
            .build()
            .unwrap();
        let run = agent.run("Go.").conversation(&chat).spawn();
        sleep(SECOND).await;

        let id = chat.pending()[0].id().to_owned();
        other
            .approve(&id)
            .by("sam")
            .with_arguments(n(3))
            .await
            .unwrap();
        assert_eq!(other.pending(), []);
        assert_eq!(
            other.deny(&id, "no").await.unwrap_err().kind(),
            ErrorKind::NotPending
        );
        assert_eq!(run.await.unwrap().stop(), Stop::Finished);
        assert_eq!(payments(&effects), ["pay 3"]);
        assert_eq!(chat.decisions()[0].by(), Some("sam"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_decision_from_elsewhere_ends_the_wait_for_an_approver() {
    for (chat, other) in meetings().await {
        let effects = Effects::default();
        let agent = desk(script().call("pay", n(1)).text("Paid."), &effects)
            .policy(asks(Decision::ask("Pay?")))
            .approver(|_| async {
                sleep(60 * SECOND).await;
                true
            });
        let run = agent
            .build()
            .unwrap()
            .run("Go.")
            .conversation(&chat)
            .spawn();
        sleep(SECOND).await;
        other
            .approve(chat.pending()[0].id())
            .with_arguments(n(2))
            .await
            .unwrap();

        assert_eq!(run.await.unwrap().stop(), Stop::Finished);
        assert_eq!(payments(&effects), ["pay 2"]);
        assert_eq!(chat.decisions().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn of_decisions_that_race_one_wins_even_if_the_holder_takes_nothing_in() {
    let effects = Effects::default();
    let (store, agent, id, lease) = held_while_waiting(&effects).await;
    let decide = async |amount| {
        store
            .open("c")
            .await
            .approve(&id)
            .with_arguments(n(amount))
            .await
    };
    let began = Instant::now();
    let answers = join_all((2..6).map(decide)).await;
    assert!(began.elapsed() < SECOND);

    let winners: Vec<_> = (2..6).zip(&answers).filter(|(_, it)| it.is_ok()).collect();
    assert_eq!(winners.len(), 1, "{answers:?}");
    assert!(answers.iter().all(|it| {
        it.as_ref()
            .err()
            .is_none_or(|it| it.kind() == ErrorKind::NotPending)
    }));
    drop(lease);
    assert_eq!(store.status("c"), ConversationStatus::Interrupted);
    agent.resume(&store.open("c").await).await.unwrap();
    assert_eq!(payments(&effects), [format!("pay {}", winners[0].0)]);
    assert_eq!(
        (store.status("c"), store.inbox_length("c")),
        (ConversationStatus::Idle, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn what_a_sender_is_told_holds_whoever_takes_its_item_in() {
    let effects = Effects::default();
    let (store, agent, id, lease) = held_while_waiting(&effects).await;
    let chat = store.open("c").await;
    chat.push("Any news?").await.unwrap();
    chat.approve(&id).await.unwrap();
    drop(lease);
    agent.resume(&chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);

    let agent = desk(script().call("pay", slow(2, 60)), &effects)
        .build()
        .unwrap();
    let process = store.in_another_process();
    agent
        .run("Pay.")
        .conversation(&process.open("d").await)
        .spawn();
    sleep(SECOND).await;
    process.freeze();
    let chat = store.open("d").await;
    let refused = chat
        .settle(chat.unknown_outcomes()[0].id(), None)
        .await
        .unwrap_err();
    assert_has(refused.message(), &["may still be running"]);
    assert_eq!(store.inbox_length("d"), 0);
}

#[tokio::test(start_paused = true)]
async fn what_is_sent_in_the_course_of_a_move_arrives_and_its_sender_is_told_so() {
    let store = SharedStore::default();
    let chat = store.open("c").await;
    chat.push("Hello.").await.unwrap();
    let destination = store.in_another_process();
    destination.freeze();
    let meanwhile = async {
        sleep(SECOND).await;
        store.open("c").await.push("Still there?").await
    };
    let thawing = async {
        sleep(SECOND + SECOND / 10).await;
        destination.thaw();
    };
    let (moved, sent, ()) =
        tokio::join!(chat.move_to(destination.clone(), "d"), meanwhile, thawing);
    sent.unwrap();
    assert_eq!(texts(&moved.unwrap()), ["Hello.", "Still there?"]);
}

#[tokio::test(start_paused = true)]
async fn an_item_that_was_taken_in_and_not_removed_counts_once() {
    let (store, agent, _, lease) = held_while_waiting(&Effects::default()).await;
    store.open("c").await.push("Never mind.").await.unwrap();
    drop(lease);
    store.strike(Fault::RemovalFails);
    assert!(agent.resume(&store.open("c").await).await.is_err());
    assert_eq!(store.inbox_length("c"), 1);

    let chat = store.open("c").await;
    agent.resume(&chat).await.unwrap();
    assert_eq!(
        texts(&chat)
            .iter()
            .filter(|text| *text == "Never mind.")
            .count(),
        1
    );
    assert_eq!(store.inbox_length("c"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_write_is_stored_as_its_lease_is_lost_counts_once() {
    let store = SharedStore::default();
    let chat = store.open("c").await;
    chat.push("One.").await.unwrap();
    store.strike(Fault::StoresAndLosesItsLease);
    chat.push("Two.").await.unwrap();
    chat.push("Three.").await.unwrap();
    assert_eq!(texts(&store.open("c").await), ["One.", "Two.", "Three."]);
}

#[tokio::test(start_paused = true)]
async fn a_full_inbox_refuses_all_but_a_cancellation() {
    let (store, _, _, _lease) = held_while_waiting(&Effects::default()).await;
    let chat = store.open("c").await;
    chat.signal("first", 0).await.unwrap();
    let item = store.inbox("c").await.unwrap().remove(0);
    for number in 1..1000 {
        let copy = fellow::InboxItem::new(number.to_string(), item.text(), false);
        store.post("c", &copy).await.unwrap();
    }
    assert_has(
        chat.push("Hello?").await.unwrap_err().message(),
        &["inbox is full", "1,000"],
    );
    chat.cancel().await.unwrap();
    assert_eq!(store.inbox_length("c"), 1001);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_run_cannot_get_to_is_a_prompt() {
    for (chat, other) in meetings().await {
        let effects = Effects::default();
        let client = Slow(script().call("pay", n(1)).text("Fine, I will not."));
        let agent = desk(client, &effects).policy(asks(Decision::ask("Pay?")));
        let run = agent
            .build()
            .unwrap()
            .run("Pay.")
            .conversation(&chat)
            .spawn();
        sleep(SECOND).await;
        other.push("Wait, do not pay.").await.unwrap();

        assert_eq!(run.await.unwrap().finished().unwrap(), "Fine, I will not.");
        assert_has(&results(&chat)[0], &["denied", "new message"]);
        assert_eq!((chat.pending(), effects.list()), (vec![], vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_came_during_a_run_which_failed_for_good_is_due() {
    let store = SharedStore::default();
    let client = Slow(script().fail(fellow::Error::new(ErrorKind::BadRequest, "no")));
    let agent = desk(client, &Effects::default()).build().unwrap();
    let run = agent
        .run("Go.")
        .conversation(&store.open("c").await)
        .spawn();
    sleep(SECOND).await;
    store.open("c").await.push("Or this.").await.unwrap();
    run.await.unwrap_err();
    assert_eq!(store.status("c"), ConversationStatus::Interrupted);
}

#[tokio::test(start_paused = true)]
async fn a_result_a_reminder_and_a_persons_answer_reach_a_run_too() {
    for (chat, other) in meetings().await {
        let client = Slow(script().call("form", n(1)).text("Thanks."));
        let form = Command::answered_by_host::<Numbered>("form", "Shows a form.");
        let agent = desk(client, &Effects::default())
            .commands(form)
            .build()
            .unwrap();
        let waiting = agent.run("Go.").conversation(&chat).await.unwrap();
        other
            .answer(waiting.pending()[0].id(), "Filled in.")
            .await
            .unwrap();

        let run = agent.resume(&chat).spawn();
        sleep(SECOND).await;
        other.remind("Be brief.").await.unwrap();
        other.push(Message::assistant("Sam here.")).await.unwrap();
        assert_eq!(run.await.unwrap().text(), "Sam here.");
        assert_eq!(
            texts(&chat)[2..],
            ["Filled in.", "Thanks.", "Be brief.", "Sam here."]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn all_of_a_batch_is_approved_or_none() {
    let effects = Effects::default();
    let client = script().calls([("pay", n(1)), ("pay", n(2))]).text("Done.");
    let agent = desk(client, &effects)
        .policy(asks(Decision::ask("Pay?")))
        .build()
        .unwrap();
    let outcome = agent.run("Pay.").await.unwrap();
    let chat = outcome.conversation();
    let ids: Vec<_> = outcome.pending().iter().map(|call| call.id()).collect();

    let refused = chat.approve_all([ids[0], "another"]).await.unwrap_err();
    assert_eq!(
        (refused.kind(), chat.pending().len()),
        (ErrorKind::NotPending, 2)
    );
    chat.approve_all([ids[0], ids[1], ids[0]])
        .by("sam")
        .await
        .unwrap();
    agent.resume(chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1", "pay 2"]);
}

#[tokio::test(start_paused = true)]
async fn what_waits_in_the_inbox_goes_along_with_a_move() {
    let (store, _, _, lease) = held_while_waiting(&Effects::default()).await;
    let chat = store.open("c").await;
    chat.signal("export", json!(1)).await.unwrap();
    drop(lease);
    chat.move_to(store.clone(), "d").await.unwrap();
    assert_eq!(
        (store.count("d", "signal"), store.inbox_length("c")),
        (1, 0)
    );
    assert_eq!(
        chat.signal("export", 2).await.unwrap_err().kind(),
        ErrorKind::Setup
    );
}

/// A store of the host's own, with only the methods that it must have.
struct Plain(SharedStore);

#[fellow::async_trait]
impl Store for Plain {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, fellow::Error> {
        self.0.read(id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, fellow::Error> {
        self.0.acquire(id).await
    }

    async fn list(&self) -> Result<Vec<String>, fellow::Error> {
        self.0.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), fellow::Error> {
        self.0.delete(id).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_without_an_inbox_is_busy_and_still_serves_a_worker() {
    let effects = Effects::default();
    let (store, agent, id, lease) = held_while_waiting(&effects).await;
    let chat = Conversation::open(Plain(store.clone()), "c").await.unwrap();
    assert_eq!(chat.approve(&id).await.unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(chat.cancel().await.unwrap_err().kind(), ErrorKind::Busy);
    drop(lease);

    fellow::Worker::new(Plain(store), move |chat| agent.resume(chat)).spawn();
    chat.approve(&id).await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(effects.list(), ["pay 1"]);
}
