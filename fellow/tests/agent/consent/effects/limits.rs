//! Consent, state and limits that must not get lost on the way.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fellow::{
    Agent, Client, CommandError, Context, Conversation, ErrorKind, Hook, Message, NextRequest,
    Price, Reply, Stop, Usage,
    policy::{Approval, Decision, Invocation, Policy},
};
use serde_json::json;

use super::{Bank, order};
use crate::{
    consent::{approve_first, asking, open, outer},
    fixtures::*,
    recovery::Shaky,
};

#[tokio::test]
async fn an_old_form_cannot_answer_a_new_question() {
    let store = Shaky::default();
    let bank = Bank::default();
    let balance = AtomicU32::new(0);
    let changing = move |_: &Invocation, _: &Context| {
        Decision::ask(format!("Pay from {}?", balance.fetch_add(1, Relaxed)))
    };
    let agent = Agent::builder(script().call("pay", order(7)))
        .commands(bank.pay())
        .policy(changing);
    let agent = agent.build().unwrap();
    let chat = open(&store).await;
    let old = agent
        .run("Pay.")
        .conversation(&chat)
        .await
        .unwrap()
        .pending()[0]
        .id()
        .to_owned();
    chat.approve(&old).await.unwrap();
    let new = agent.resume(&chat).await.unwrap().pending()[0].clone();
    assert_eq!((new.id(), new.call_id()), (&*format!("{old}~1"), &*old));

    let chat = open(&store).await;
    assert_eq!(
        chat.approve(&old).await.unwrap_err().kind(),
        ErrorKind::NotPending
    );
    assert_eq!(
        chat.deny(&old, "no").await.unwrap_err().kind(),
        ErrorKind::NotPending
    );
    chat.approve(new.id()).await.unwrap();
}

#[tokio::test]
async fn a_sub_agents_approver_is_not_overruled() {
    let less = || Approval::with_arguments(order(5));
    for (own, callers, paid) in [
        (false.into(), true, vec![]),
        (true.into(), false, vec![]),
        (less(), true, vec![5]),
        (Approval::Later, true, vec![7]),
    ] {
        let bank = Bank::default();
        let clerk =
            Agent::builder(script().call("pay", order(7)).text("Done.")).commands(bank.pay());
        let clerk = asking(clerk.approver(move |_| std::future::ready(Approval::clone(&own))));
        let agent = Agent::builder(
            script()
                .call("clerk", json!({"task": "Pay."}))
                .text("Done."),
        )
        .commands(clerk.into_command("clerk", "Pays."))
        .approver(move |_| async move { callers });
        agent.build().unwrap().run("Pay.").await.unwrap();
        assert_eq!(bank.orders(), paid);
    }
}

struct User(&'static str);

mod moved {
    pub(super) struct User;
    pub(super) struct Customer;
}

#[tokio::test]
async fn the_runs_state_wins_in_a_sub_agent_too() {
    let whoami = outer(
        "whoami",
        |ctx| async move { ctx.state::<User>().unwrap().0 },
    );
    let echo = model(|request| {
        Ok(match request.messages() {
            [_] => calls([("whoami", json!({}))]),
            messages => says(messages.last().unwrap().text()),
        })
    });
    let clerk = Agent::builder(echo)
        .commands(whoami)
        .state(User("admin"))
        .build()
        .unwrap();
    let task = json!({"task": "Who?"});
    let agent = Agent::builder(
        script()
            .call("clerk", &task)
            .text("Done.")
            .call("clerk", &task)
            .text("Done."),
    )
    .commands(clerk.into_command("clerk", "Tells."))
    .state(User("root"))
    .build()
    .unwrap();
    let as_guest = agent.run("Who?").state(User("guest")).await.unwrap();
    assert_eq!(results(as_guest.conversation()), ["guest"]);
    assert_eq!(
        results(agent.run("Who?").await.unwrap().conversation()),
        ["admin"]
    );
}

#[tokio::test]
async fn a_state_whose_type_has_moved_is_still_missed() {
    let builder = |client| Agent::builder(client).commands(Bank::default().pay());
    let chat = Conversation::new();
    let before = asking(builder(script().call("pay", order(7))).state(User("default")));
    before
        .run("Pay.")
        .conversation(&chat)
        .state(User("ada"))
        .await
        .unwrap();

    let moved = asking(builder(script()).state(moved::User));
    assert_has(
        moved.resume(&chat).await.unwrap_err().message(),
        &["its own State<"],
    );
    let renamed = asking(builder(script()).state(moved::Customer));
    assert_eq!(
        renamed.resume(&chat).await.unwrap_err().kind(),
        ErrorKind::Setup
    );
    let unrelated = renamed.resume(&chat).state(7_u8).await;
    assert_eq!(unrelated.unwrap_err().kind(), ErrorKind::Setup);
    for _ in 0..2 {
        assert_eq!(
            renamed
                .resume(&chat)
                .state(moved::Customer)
                .await
                .unwrap()
                .stop(),
            Stop::Waiting
        );
    }
}

fn using(tokens: u64, reply: Reply) -> Reply {
    reply.with_usage(Usage::new(tokens, 0))
}

#[tokio::test]
async fn a_resume_keeps_the_runs_limits() {
    type Limit = fn(fellow::Run) -> fellow::Run;
    let limits: [(Limit, Stop); 3] = [
        (|run| run.max_tokens(2000), Stop::TokenLimit),
        (|run| run.max_steps(2), Stop::StepLimit),
        (
            |run| run.max_time(std::time::Duration::from_secs(100)),
            Stop::TimeLimit,
        ),
    ];
    tokio::time::pause();
    for (limit, stop) in limits {
        let endless = model(|request| {
            Ok(using(
                1000,
                match request.messages().len() {
                    1 => calls([("pay", n(0))]),
                    length => calls([("look", slow(length as u32, 30))]),
                },
            ))
        });
        let agent = asking(clerk(endless, &Effects::default()));
        let chat = Conversation::new();
        limit(agent.run("Go.").conversation(&chat)).await.unwrap();
        approve_first(&chat).await;
        let outcome = agent.resume(&chat).await.unwrap();
        assert_eq!(outcome.stop(), stop);
        assert!(outcome.steps() <= 4);
    }
}

#[tokio::test]
async fn a_resume_does_not_send_a_private_conversation_to_the_agents_client() {
    let hosted = script();
    let private = script().call("pay", order(7)).text("Done.");
    let agent = asking(Agent::builder(hosted.clone()).commands(Bank::default().pay()));
    let chat = Conversation::new();
    agent
        .run("Pay my doctor.")
        .conversation(&chat)
        .client(private.clone())
        .await
        .unwrap();
    approve_first(&chat).await;
    assert_has(
        agent.resume(&chat).await.unwrap_err().message(),
        &["`.client(..)`"],
    );
    assert_eq!(
        agent.resume(&chat).client(private).await.unwrap().text(),
        "Done."
    );
    assert!(hosted.requests().is_empty());
}

#[tokio::test]
async fn a_run_that_a_hook_has_stopped_passes_no_settings_on() {
    struct HandOver;
    #[fellow::async_trait]
    impl Hook for HandOver {
        async fn before_request(
            &self,
            request: &mut NextRequest,
            _: &Context,
        ) -> Result<(), CommandError> {
            request.stop("billing");
            Ok(())
        }
    }
    let front = Agent::builder(script()).hook(HandOver).build().unwrap();
    let chat = Conversation::new();
    front
        .run("My invoice.")
        .conversation(&chat)
        .instructions("You are the front desk.")
        .await
        .unwrap();
    let echo = model(|request| Ok(says(request.instructions().unwrap().text())));
    let billing = Agent::builder(echo)
        .instructions("You are billing.")
        .build()
        .unwrap();
    assert_eq!(
        billing.resume(&chat).await.unwrap().text(),
        "You are billing."
    );
}

#[tokio::test]
async fn what_a_policy_calls_is_recorded_counted_and_bounded() {
    struct AskTheAuditor;
    #[fellow::async_trait]
    impl Policy for AskTheAuditor {
        async fn check(&self, _: &Invocation, ctx: &Context) -> Result<Decision, CommandError> {
            ctx.call("auditor", json!({"task": "Check."})).await;
            Ok(Decision::deny("it is too dear"))
        }
    }
    let bank = Bank::default();
    let spender = model(|request| {
        let reply = calls([("fee", order(request.messages().len() as u32))]);
        Ok(using(1_000_000, reply))
    });
    let name = spender.model().to_owned();
    let auditor = Agent::builder(spender)
        .commands(bank.command("fee"))
        .build()
        .unwrap();
    let agent = Agent::builder(model(|_| Ok(calls([("pay", order(0))]))))
        .commands(bank.pay())
        .commands(auditor.into_command("auditor", "Audits."))
        .policy_for("pay", AskTheAuditor)
        .price(name, Price::per_million(1.0, 1.0))
        .max_cost(1.5)
        .build()
        .unwrap();
    let chat = open(&Shaky::default()).await;
    let seen = events(agent.run("Pay.").conversation(&chat)).await;
    assert_eq!(chat.cost(), Some(2.0));
    assert_eq!(chat.fork(0).unwrap().effects_after_fork().len(), 2);
    assert!(!kinds(&seen).contains(&"nested".to_owned()));
    assert_eq!(results(&chat), ["[ERROR] denied: it is too dear"]);

    let unlimited = agent.run(Message::user("Pay.")).max_cost(f64::NAN).await;
    assert_eq!(unlimited.unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test]
async fn an_approvers_arguments_are_under_the_limits_on_any() {
    let store = Shaky::default();
    let agent =
        asking(Agent::builder(script().call("pay", order(7))).commands(Bank::default().pay()));
    let chat = open(&store).await;
    agent.run("Pay.").conversation(&chat).await.unwrap();
    let dense = format!(
        r#"{{"order": 7, "euros": [{}[]]}}"#,
        "[[]],".repeat(800_000)
    );
    let refused = chat
        .approve(chat.pending()[0].id())
        .with_arguments(dense)
        .await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Setup);
    assert!(open(&store).await.decisions().is_empty());
}

#[tokio::test]
async fn a_decision_on_a_kept_handle_does_not_read_the_journal_again() {
    let store = Shaky::default();
    let paying = model(|request| Ok(calls([("pay", n(request.messages().len() as u32))])));
    let agent = asking(clerk(paying, &Effects::default()));
    let chat = open(&store).await;
    agent.run("Pay.").conversation(&chat).await.unwrap();
    for _ in 0..30 {
        approve_first(&chat).await;
        agent.resume(&chat).await.unwrap();
    }
    assert!(store.records_read() <= 60, "{}", store.records_read());
}

#[tokio::test]
async fn a_private_client_that_fails_has_no_fallback() {
    let hosted = script().text("Done.");
    let private = script().fail(fellow::Error::new(ErrorKind::Authentication, "wrong key"));
    let agent = Agent::builder(script())
        .fallback(hosted.clone())
        .build()
        .unwrap();
    agent
        .run("Pay my doctor.")
        .client(private)
        .await
        .unwrap_err();
    assert!(hosted.requests().is_empty());
}
