//! Approvals that change the arguments.

use fellow::{
    Agent, Command, Context, Conversation, State, Stop, command, commands,
    policy::{Approval, Decision, Invocation},
    testing::ScriptedClient,
};
use serde_json::{Value, json};

use super::{approve_first, asking, outer};
use crate::fixtures::*;

fn limit(call: &Invocation, _: &Context) -> Decision {
    match call.input::<Numbered>().map(|bill| bill.n) {
        Some(n @ ..=1000) => Decision::ask(format!("Pay {n}?")),
        _ => Decision::deny("too much"),
    }
}

async fn edited(arguments: Value, effects: &Effects) -> (Agent, Conversation) {
    let client = script().call("pay", n(500)).text("Done.");
    let agent = clerk(client, effects).policy(limit).build().unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    let approval = chat.approve(chat.pending()[0].id());
    approval.with_arguments(arguments).await.unwrap();
    (agent, chat)
}

#[tokio::test]
async fn the_edited_call_runs_and_the_model_is_told() {
    let effects = Effects::default();
    let (agent, chat) = edited(n(50), &effects).await;
    assert_eq!(agent.resume(&chat).await.unwrap().text(), "Done.");
    assert_eq!(effects.list(), ["pay 50"]);
    assert_has(
        &results(&chat)[0],
        &["pay 50 done", "changed", r#"{"n":50}"#],
    );
    assert_eq!(chat.decisions()[0].edited_arguments(), Some(&n(50)));
    assert_eq!(chat.decisions()[0].call().arguments()["n"], 500);
}

#[tokio::test]
async fn an_invalid_edit_leaves_the_call_pending_as_it_was() {
    for arguments in [json!({"n": "fifty"}), json!({}), json!([50])] {
        let effects = Effects::default();
        let (agent, chat) = edited(arguments, &effects).await;
        assert_eq!(agent.resume(&chat).await.unwrap().stop(), Stop::Waiting);
        let call = chat.pending().remove(0);
        assert!(call.problem().is_some());
        assert_eq!(call.arguments()["n"], 500);

        approve_first(&chat).await;
        agent.resume(&chat).await.unwrap();
        assert_eq!(effects.list(), ["pay 500"]);
    }
}

#[tokio::test]
async fn the_policies_judge_an_edit() {
    let effects = Effects::default();
    let (agent, chat) = edited(n(5000), &effects).await;
    agent.resume(&chat).await.unwrap();
    let edit = r#"(The approver changed the arguments of `pay` to {"n":5000}.)"#;
    assert_eq!(
        results(&chat),
        [format!("[ERROR] denied: too much\n{edit}")]
    );
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn an_approver_in_place_can_edit_a_nested_call() {
    let effects = Effects::default();
    let settle = outer("settle", |ctx| ctx.call("pay", n(500)));
    let client = script().call("settle", "{}").text("Done.");
    let agent = asking(clerk(client, &effects).commands(settle));
    let run = agent
        .run("Pay.")
        .approver(async |_| Approval::with_arguments(n(50)));
    let outcome = run.await.unwrap();
    assert_eq!(effects.list(), ["pay 50"]);
    assert_has(&results(outcome.conversation())[0], &["changed", "`pay`"]);
}

/// The command `pay`, as one release of a host defines it.
macro_rules! release {
    ($name:ident, $default_fee:literal) => {
        mod $name {
            use super::*;

            fn default_fee() -> u32 {
                $default_fee
            }

            #[fellow::input]
            struct Payment {
                n: u32,
                #[serde(default = "default_fee")]
                fee: u32,
            }

            /// Pays.
            #[command]
            fn pay(args: Payment, effects: State<Effects>) {
                effects.add(format!("pay {} and {}", args.n, args.fee));
            }

            pub(super) fn definition() -> Command {
                pay::command()
            }
        }
    };
}
release!(cheap, 1);
release!(dear, 900);

fn releasing(command: &Command, client: &ScriptedClient, effects: &Effects) -> Agent {
    let agent = Agent::builder(client.clone()).commands(command.clone());
    asking(agent.state(effects.clone()))
}

#[tokio::test]
async fn no_approval_covers_a_default_that_was_not_shown() {
    let without_a_fee = commands![pay].remove("pay").unwrap();
    let cases = [
        (cheap::definition(), None),
        (cheap::definition(), Some(n(5))),
        (cheap::definition(), Some(json!({"n": 5, "fee": 1}))),
        (without_a_fee.clone(), None),
        (without_a_fee, Some(n(5))),
    ];
    for (before, edit) in cases {
        let effects = Effects::default();
        let client = script().call("pay", n(5)).text("Done.");
        let chat = Conversation::new();
        let first = releasing(&before, &client, &effects).run("Pay.");
        first.conversation(&chat).await.unwrap();
        let mut approval = chat.approve(chat.pending()[0].id());
        if let Some(edit) = &edit {
            approval = approval.with_arguments(edit);
        }
        approval.await.unwrap();

        let after = releasing(&dear::definition(), &client, &effects);
        let outcome = after.resume(&chat).await.unwrap();
        assert_eq!(outcome.stop(), Stop::Waiting, "{edit:?}");
        assert_eq!(outcome.pending()[0].arguments()["fee"], 900);
        approve_first(&chat).await;
        after.resume(&chat).await.unwrap();
        assert_eq!(effects.list(), ["pay 5 and 900"]);
    }
}

#[tokio::test]
async fn an_approver_may_change_a_default_or_go_back_to_it() {
    for (made, edit, paid) in [
        (n(5), json!({"n": 5, "fee": 3}), "pay 5 and 3"),
        (json!({"n": 5, "fee": 3}), n(5), "pay 5 and 1"),
    ] {
        let effects = Effects::default();
        let client = script().call("pay", made).text("Done.");
        let agent = releasing(&cheap::definition(), &client, &effects);
        let chat = Conversation::new();
        agent.run("Pay.").conversation(&chat).await.unwrap();
        let approval = chat.approve(chat.pending()[0].id());
        approval.with_arguments(edit).await.unwrap();
        agent.resume(&chat).await.unwrap();
        assert_eq!(effects.list(), [paid]);
    }
}
