//! Forks, copies and moves.

use fellow::{Agent, Conversation, ConversationStatus, ErrorKind, Message, Reply, Stop, Usage};

use super::{Bank, Stored, agent_with, order, reworded};
use crate::{
    consent::{approve_first, asking, open},
    fixtures::*,
    recovery::Shaky,
};

#[tokio::test]
async fn a_fork_gets_the_result_of_what_it_left_out() {
    let bank = Bank::default();
    let client = script()
        .call("pay", order(7))
        .text("Paid.")
        .call("pay", order(7))
        .text("Paid.")
        .call("pay", reworded(7))
        .call("pay", order(8))
        .text("Paid.");
    let agent = agent_with(client, [bank.pay()]);
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();

    let regenerated = chat.fork(0).unwrap();
    agent.run("Pay.").conversation(&regenerated).await.unwrap();
    assert_has(&results(&regenerated)[0], &["receipt 7", "not run again"]);
    assert_eq!(bank.orders(), [7]);

    let edited = regenerated.fork(0).unwrap();
    agent.run("Pay both.").conversation(&edited).await.unwrap();
    assert_has(&results(&edited)[0], &["[ERROR] not run", "receipt 7"]);
    assert_eq!(bank.orders(), [7, 8]);
}

async fn approved(bank: &Bank, chat: &Conversation) -> Agent {
    let client = script().call("pay", order(7)).text("Paid.").text("Paid.");
    let agent = asking(Agent::builder(client).commands(bank.pay()));
    agent.run("Pay.").conversation(chat).await.unwrap();
    approve_first(chat).await;
    agent
}

#[tokio::test]
async fn an_approval_does_not_travel_with_a_copy() {
    let bank = Bank::default();
    let chat = Conversation::new();
    let agent = approved(&bank, &chat).await;
    let copy = chat.copy_to(Shaky::default(), "a").await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_eq!(agent.resume(&copy).await.unwrap().stop(), Stop::Waiting);
    assert!(copy.pending()[0].repeats_unknown_outcome());
    assert_eq!(bank.orders(), [7]);

    approve_first(&copy).await;
    assert_eq!(agent.resume(&copy).await.unwrap().stop(), Stop::Finished);
    assert_eq!(bank.orders(), [7, 7]);
}

#[tokio::test]
async fn after_a_move_only_the_new_one_goes_on() {
    let bank = Bank::default();
    let old = Stored::new().await;
    let agent = approved(&bank, &old.chat).await;
    let stale = Conversation::open(old.store.clone(), "a").await.unwrap();
    let moved = old.chat.move_to(Shaky::default(), "a").await.unwrap();

    assert_eq!(old.status().await, ConversationStatus::Idle);
    assert_eq!(
        agent.resume(&stale).await.unwrap_err().kind(),
        ErrorKind::Setup
    );
    assert!(stale.push("Hello?").await.is_err());
    assert!(stale.move_to(Shaky::default(), "a").await.is_err());
    assert_eq!(agent.resume(&moved).await.unwrap().stop(), Stop::Finished);
    assert_eq!(bank.orders(), [7]);

    let back = moved.move_to(old.store.clone(), "a").await.unwrap();
    back.push("I am back.").await.unwrap();
    assert!(moved.push("Hello?").await.is_err());
}

#[tokio::test]
async fn a_move_that_fails_at_any_write_leaves_at_most_one_and_can_be_repeated() {
    let mut failures = 0;
    for (failing, fails_at_the_source) in (0..6).flat_map(|write| [(write, false), (write, true)]) {
        let mut source = Shaky::default();
        let mut destination = Shaky::failing_at(failing);
        open(&source).await.push("Hello.").await.unwrap();
        if fails_at_the_source {
            source = source.with_failure_in(failing);
            destination = Shaky::default();
        }
        if open(&source)
            .await
            .move_to(destination.clone(), "a")
            .await
            .is_err()
        {
            failures += 1;
            let mut live = 0;
            for store in [&source, &destination] {
                let chat = open(store).await;
                live += usize::from(
                    !chat.is_empty() && chat.copy_to(Shaky::default(), "a").await.is_ok(),
                );
            }
            assert!(live <= 1, "write {failing}");
            open(&source)
                .await
                .move_to(destination.clone(), "a")
                .await
                .unwrap();
        }
        assert_eq!(open(&destination).await.history().len(), 1);
        assert_eq!(
            open(&source).await.push("Hi.").await.unwrap_err().kind(),
            ErrorKind::Setup
        );
    }
    assert!(failures >= 6);
}

#[tokio::test]
async fn a_fork_has_a_cost_of_its_own_and_its_limit_counts_the_origin_too() {
    let costing = |dollars| {
        Reply::new(Message::assistant("Done."))
            .with_usage(Usage::new(10, 0))
            .with_cost(dollars)
    };
    for prompts in [0, 1] {
        let client = script().reply(costing(3.0)).reply(costing(0.25));
        let agent = Agent::builder(client.clone()).price(
            fellow::Client::model(&client),
            fellow::Price::per_million(1.0, 1.0),
        );
        let agent = agent.build().unwrap();
        let chat = Conversation::new();
        agent.run("One.").conversation(&chat).await.unwrap();
        let fork = chat.fork(prompts).unwrap();
        agent.run("Two.").conversation(&fork).await.unwrap();
        assert_eq!((chat.cost(), fork.cost()), (Some(3.0), Some(0.25)));
        assert_eq!(fork.usage().input_tokens(), 10);
        let limited = agent
            .run("Three.")
            .conversation(&fork)
            .max_cost(3.1)
            .await
            .unwrap();
        assert_eq!(limited.stop(), Stop::CostLimit);
    }
}
