//! An agent as a command of another.

use std::time::Duration;

use fellow::{
    Agent, AgentBuilder, Client, Context, Event, Stop, Usage, commands,
    policy::{Decision, Invocation},
};
use serde_json::json;

use crate::fixtures::*;

/// An agent that hands one task to a clerk, and is then done.
fn manager(clerks_model: impl Client, effects: &Effects) -> AgentBuilder {
    let clerk = Agent::builder(clerks_model)
        .commands(commands![look, pay])
        .build()
        .unwrap();
    Agent::builder(
        script()
            .call("clerk", json!({"task": "Pay bill 1."}))
            .text("Done."),
    )
    .commands(clerk.into_command("clerk", "Handles bills."))
    .state(effects.clone())
}

#[tokio::test]
async fn it_has_its_own_conversation_and_its_events_and_usage_are_the_parents() {
    let inner = script()
        .call("pay", n(1))
        .reply(says("Paid.").with_usage(Usage::new(30, 4)));
    let mut events = events(
        manager(inner.clone(), &Effects::default())
            .build()
            .unwrap()
            .run("Go."),
    )
    .await;

    let Some(Event::End { outcome, .. }) = events.pop() else {
        panic!()
    };
    assert_eq!(
        (results(outcome.conversation()), outcome.usage()),
        (vec!["Paid.".to_owned()], Usage::new(30, 4))
    );
    assert_eq!(inner.requests()[0].messages(), ["Pay bill 1.".into()]);
    let nested = events.into_iter().filter_map(|event| match event {
        Event::Nested { id, event, .. } if id == "call00001" => Some(*event),
        _ => None,
    });
    assert_eq!(
        kinds(&nested.collect::<Vec<_>>()),
        ["replied", "call", "result", "text", "replied", "end"]
    );
}

#[tokio::test]
async fn the_parents_token_limit_stops_it() {
    let inner = model(|request| {
        Ok(calls([("look", n(request.messages().len() as u32))]).with_usage(Usage::new(100, 0)))
    });
    let outcome = manager(inner, &Effects::default())
        .max_tokens(250)
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(
        (outcome.stop(), outcome.usage().total_tokens()),
        (Stop::TokenLimit, 300)
    );
    assert_has(
        &results(outcome.conversation())[0],
        &["[ERROR]", "token limit"],
    );
}

#[tokio::test(start_paused = true)]
async fn cancellation_reaches_it() {
    let inner = script().calls([("pay", slow(1, 60)), ("pay", n(2))]);
    let effects = Effects::default();
    let run = manager(inner, &effects).build().unwrap().run("Go.");
    let outcome = run
        .cancel_on(tokio::time::sleep(Duration::from_secs(1)))
        .await
        .unwrap();
    tokio::time::sleep(Duration::from_secs(600)).await;
    assert_eq!(
        (outcome.stop(), effects.list()),
        (Stop::Cancelled, vec!["pay 1".to_owned()])
    );
}

#[tokio::test]
async fn the_parents_policies_and_approver_apply_inside() {
    let ask_to_pay = |call: &Invocation, _: &Context| match call.name() {
        "pay" => Decision::ask("Pay?"),
        _ => Decision::Allow,
    };
    let inner = script().call("pay", n(1)).text("Paid.");
    let agent = manager(inner.clone(), &Effects::default()).policy(ask_to_pay);
    let agent = agent.approver(|call| async move { call.within() == ["clerk"] });
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();
    assert_eq!(outcome.stop(), Stop::Finished);
    assert_eq!(inner.requests()[1].last_text(), "pay 1 done");
}

#[tokio::test]
async fn depth_is_bounded() {
    let delegating = || {
        Agent::builder(model(|request| {
            Ok(match request.messages() {
                [_] => calls([("next", json!({"task": "Go."}))]),
                [.., last] => says(format!(">{}", last.text())),
                [] => panic!(),
            })
        }))
    };
    let chain = (0..12).fold(delegating().build().unwrap(), |next, _| {
        delegating()
            .commands(next.into_command("next", "Delegates."))
            .build()
            .unwrap()
    });
    let outcome = chain.run("Go.").await.unwrap();
    assert_eq!(
        outcome.text(),
        ">>>>>>>>>[ERROR] not run: agents are nested more than 8 deep"
    );
}

#[tokio::test(start_paused = true)]
async fn a_fatal_error_ends_the_run_although_its_sub_agent_then_times_out() {
    let effects = Effects::default();
    let fraud = |_: Numbered, _| async { Err::<(), _>(fellow::CommandError::fatal("fraud")) };
    let check = fellow::Command::new("check", "Checks.", fraud).read_only();
    let inner = clerk(
        script().calls([("look", slow(1, 60)), ("check", n(2))]),
        &effects,
    );
    let inner = inner
        .commands(check)
        .build()
        .unwrap()
        .into_command("clerk", "Checks bills.");
    let client = script()
        .call("clerk", r#"{"task": "Check."}"#)
        .call("pay", n(3))
        .text("Paid.");
    let agent = clerk(client, &effects).commands(inner.timeout(Duration::from_secs(1)));

    let error = agent
        .build()
        .unwrap()
        .run("Pay if it is sound.")
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), effects.list()),
        (fellow::ErrorKind::Command, vec!["look 1".to_owned()])
    );
}
