//! What an approval covers, and how it is kept on record.

use std::time::SystemTime;

use fellow::{
    Agent, Command, Context, Conversation, ErrorKind, Event, FileStore, Message, Registry, Role,
    Stop, Store, commands,
    policy::{Approval, Decision, Invocation, RequireUserConfirmation},
};
use serde_json::{Value, json};

use super::{approve_first, asking, crash, open};
use crate::{fixtures::*, recovery::Shaky};

#[tokio::test]
async fn an_approval_does_not_answer_a_question_that_came_later() {
    let effects = Effects::default();
    let client = script().call("pay", n(1)).text("Paid.");
    let chat = Conversation::new();
    let before = asking(clerk(client.clone(), &effects));
    before.run("Pay.").conversation(&chat).await.unwrap();
    approve_first(&chat).await;

    let flagged = clerk(client, &effects).policy(RequireUserConfirmation::new("Flagged. Allow?"));
    let after = asking(flagged);
    let outcome = after.resume(&chat).await.unwrap();
    assert_eq!(outcome.stop(), Stop::Waiting);
    assert_eq!(outcome.pending()[0].reason(), "Pay?\nFlagged. Allow?");
    assert_has(outcome.pending()[0].problem().unwrap(), &["question"]);
    assert!(effects.list().is_empty());

    approve_first(&chat).await;
    assert_eq!(after.resume(&chat).await.unwrap().text(), "Paid.");
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test]
async fn an_approved_call_runs_before_the_model_reads_a_new_prompt() {
    let effects = Effects::default();
    let client = script().call("pay", n(1)).text("You are welcome.");
    let agent = asking(clerk(client.clone(), &effects));
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    approve_first(&chat).await;

    agent.run("Thanks.").conversation(&chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
    let sent = client.requests()[1].messages()[2..].to_vec();
    let sent: Vec<_> = sent.iter().map(Message::text).collect();
    assert_eq!(sent, ["pay 1 done", "Thanks."]);
}

#[tokio::test(start_paused = true)]
async fn an_approved_nested_call_outlasts_a_new_prompt_and_then_a_crash() {
    let effects = Effects::default();
    let inner = script()
        .call("pay", n(1))
        .call("file", slow(2, 60))
        .text("Paid and filed.");
    let inner = asking(clerk(inner, &effects)).into_command("clerk", "Pays.");
    let client = script()
        .call("clerk", json!({"task": "Pay."}))
        .text("Done.");
    let agent = Agent::builder(client).commands(inner).build().unwrap();
    let store = Shaky::default();
    let chat = open(&store).await;
    agent.run("Pay.").conversation(&chat).await.unwrap();
    approve_first(&chat).await;

    let chat = crash(agent.run("Thanks."), &store).await;
    agent.resume(&chat).await.unwrap();
    assert_eq!(results(&chat), ["Paid and filed."]);
    assert_eq!(effects.list(), ["pay 1", "file 2", "file 2"]);
}

#[tokio::test]
async fn only_a_users_prompt_denies_a_pending_call_and_an_event_says_so() {
    let effects = Effects::default();
    let agent = asking(clerk(script().call("pay", n(1)).text("Fine."), &effects));
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    chat.push(Message::system("It is noon.")).await.unwrap();
    assert_eq!(chat.pending().len(), 1);
    assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Waiting);

    let events = events(agent.run("Never mind.").conversation(&chat)).await;
    let denials = events.iter().filter_map(|event| match event {
        Event::Decided { decision, .. } => decision.denial_reason(),
        _ => None,
    });
    assert_eq!(
        denials.collect::<Vec<_>>(),
        ["the user sent a new message instead"]
    );
    assert!(effects.list().is_empty());
    let roles: Vec<_> = chat.messages().iter().map(Message::role).collect();
    assert_eq!(roles[2..5], [Role::Tool, Role::System, Role::User]);
}

#[tokio::test]
async fn a_commands_own_policies_travel_with_it() {
    let mut all = commands![look, pay];
    all.policy_for("pay", RequireUserConfirmation::default());
    let filtered: Registry = all.iter().filter(|c| c.name() == "pay").cloned().collect();
    let renamed = Registry::from(all.remove("pay").unwrap().renamed("send"));

    let effects = Effects::default();
    let context = Context::builder().state(effects.clone()).build();
    assert!(filtered.call("pay", n(1), &context).await.is_denied());
    assert!(renamed.call("send", n(1), &context).await.is_denied());
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn all_asks_of_a_reply_are_pending_at_once_and_run_in_order() {
    let effects = Effects::default();
    let made = [("pay", n(1)), ("file", n(2)), ("pay", n(3)), ("pay", n(4))];
    let agent = asking(clerk(script().calls(made).text("Done."), &effects));
    let chat = Conversation::new();
    let outcome = agent.run("Pay.").conversation(&chat).await.unwrap();
    let pending = outcome.pending();
    let bills: Vec<_> = pending.iter().map(|call| &call.arguments()["n"]).collect();
    assert_eq!(bills, [1, 3, 4]);

    chat.approve(pending[2].id()).await.unwrap();
    assert_eq!(agent.resume(&chat).await.unwrap().pending().len(), 2);
    assert!(effects.list().is_empty());
    chat.deny(pending[1].id(), "no").await.unwrap();
    chat.approve(pending[0].id()).await.unwrap();
    assert_eq!(agent.resume(&chat).await.unwrap().text(), "Done.");
    assert_eq!(effects.list(), ["pay 1", "file 2", "pay 4"]);
}

#[tokio::test]
async fn a_handle_cannot_decide_for_a_conversation_that_has_taken_its_id() {
    for is_replaced_by_a_fork in [false, true] {
        let effects = Effects::default();
        let folder = tempfile::tempdir().unwrap();
        let store = FileStore::new(&folder);
        let open = async || Conversation::open(store.clone(), "a").await.unwrap();
        let client = script().call("pay", n(5)).call("pay", n(5));
        let agent = asking(clerk(client, &effects));
        let old = open().await;
        agent.run("Pay.").conversation(&old).await.unwrap();
        let id = old.pending()[0].id().to_owned();

        store.delete("a").await.unwrap();
        if is_replaced_by_a_fork {
            let fork = old.fork(0).unwrap();
            fork.copy_to(store.clone(), "a").await.unwrap();
        }
        let new = open().await;
        agent.run("Pay another.").conversation(&new).await.unwrap();
        assert_eq!(new.pending()[0].id(), id);

        let error = old.approve(&id).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotPending);
        let error = old.deny(&id, "no").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotPending);
        assert_eq!(open().await.pending().len(), 1);
    }
}

#[tokio::test]
async fn a_run_cannot_answer_for_a_conversation_that_has_taken_its_id() {
    let folder = tempfile::tempdir().unwrap();
    let store = FileStore::new(&folder);
    let open = async || Conversation::open(store.clone(), "a").await.unwrap();
    let client = script().call("form", n(1)).call("form", n(2)).text("Done.");
    let form = Command::answered_by_host::<Numbered>("form", "Shows a form.");
    let agent = Agent::builder(client).commands(form).build().unwrap();
    let old = open().await;
    agent.run("Ask.").conversation(&old).await.unwrap();
    store.delete("a").await.unwrap();
    agent.run("Ask.").conversation(&open().await).await.unwrap();

    let answering = agent.resume(&old).answer(old.pending()[0].id(), "yes");
    assert_eq!(answering.await.unwrap_err().kind(), ErrorKind::NotPending);
}

#[tokio::test]
async fn approved_arguments_are_validated_again() {
    let effects = Effects::default();
    let client = script().call("pay", n(500)).text("Sorry.");
    let agent_with_maximum = |maximum: u32| {
        let effects = effects.clone();
        let schema = json!({"type": "object", "properties": {"n": {"maximum": maximum}}});
        let command = Command::from_schema("pay", "Pays.", schema, move |args: Value, _| {
            effects.add(args.to_string());
            async {}
        });
        asking(Agent::builder(client.clone()).commands(command))
    };
    let chat = Conversation::new();
    let first = agent_with_maximum(1000).run("Pay.").conversation(&chat);
    first.await.unwrap();
    approve_first(&chat).await;
    let error = agent_with_maximum(100).resume(&chat).await.unwrap_err();
    assert_has(error.message(), &["has an approval", "100"]);
    assert!(results(&chat).is_empty());
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn a_decision_says_who_gave_it_when_and_for_what() {
    let effects = Effects::default();
    let made = [("pay", n(1)), ("pay", n(2))];
    let agent = asking(clerk(script().calls(made).text("Done."), &effects));
    let store = Shaky::default();
    let chat = open(&store).await;
    agent.run("Pay.").conversation(&chat).await.unwrap();
    let pending = chat.pending();
    let position = chat.position();
    chat.approve(pending[0].id()).by("sam").await.unwrap();
    chat.deny(pending[1].id(), "no").by("kim").await.unwrap();

    let decisions = open(&store).await.decisions();
    let summary: Vec<_> = decisions
        .iter()
        .map(|given| (given.call(), given.is_approved(), given.by()))
        .collect();
    assert_eq!(
        summary,
        [
            (&pending[0], true, Some("sam")),
            (&pending[1], false, Some("kim"))
        ]
    );
    let age = SystemTime::now().duration_since(decisions[0].time().unwrap());
    assert!(age.unwrap().as_secs() < 3600);

    let (_, event) = chat.watch(position).next().await.unwrap().unwrap();
    assert!(matches!(event, Event::Decided { decision, .. } if decision == decisions[0]));
}

#[tokio::test]
async fn an_approvers_answer_is_on_record_too() {
    let effects = Effects::default();
    let agent = asking(clerk(script().call("pay", n(1)).text("Done."), &effects));
    let run = agent
        .run("Pay.")
        .approver(async |_| Approval::Approve.by("sam"));
    let decisions = run.await.unwrap().conversation().decisions();
    assert_eq!(decisions[0].by(), Some("sam"));
    assert_eq!(decisions[0].call().reason(), "Pay?");
}

#[tokio::test]
async fn a_form_that_showed_an_older_question_cannot_approve() {
    let effects = Effects::default();
    let balance = Effects::default();
    let history = balance.clone();
    let agent = clerk(script().call("pay", n(1)), &effects)
        .policy(move |_: &Invocation, _: &Context| {
            Decision::ask(format!("The balance is {}. Pay?", history.list().len()))
        })
        .build()
        .unwrap();
    let store = Shaky::default();
    let chat = open(&store).await;
    agent.run("Pay.").conversation(&chat).await.unwrap();
    let shown = chat.pending().remove(0);
    let stale = open(&store).await;
    approve_first(&chat).await;
    balance.add("deposit");
    assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Waiting);

    let fresh = open(&store).await;
    let through_a_form = fresh.approve(shown.id()).revision(shown.revision());
    for refused in [through_a_form.await, stale.approve(shown.id()).await] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::NotPending);
    }
    assert!(effects.list().is_empty());
}
