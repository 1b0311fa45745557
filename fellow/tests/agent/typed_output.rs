//! Runs that end with a value.

use fellow::{Agent, ErrorKind, Stop};
use serde_json::json;

use crate::fixtures::*;

#[fellow::input]
#[derive(Debug, PartialEq)]
struct Invoice {
    /// The total, in cents
    #[schemars(range(min = 1))]
    total: u64,
}

#[tokio::test]
async fn the_output_follows_commands_and_is_corrected() {
    let client = script()
        .call("look", n(1))
        .call("final_answer", json!({"total": 0}))
        .call("final_answer", json!({"total": "950"}));
    let agent = clerk(client.clone(), &Effects::default()).build().unwrap();
    let outcome = agent.run("Total?").output::<Invoice>().await.unwrap();
    assert_valid(&outcome.conversation().messages());
    assert_eq!(outcome.into_output().unwrap(), Invoice { total: 950 });
    assert_has(
        &client.requests()[2].last_text(),
        &["`total`: expected at least 1, got 0"],
    );
}

#[tokio::test]
async fn an_output_may_come_as_text_and_need_not_be_an_object() {
    let client = script()
        .text("It is 950.")
        .text("```json\n{\"total\": 950}\n```");
    let agent = Agent::builder(
        client
            .call("final_answer", json!({"value": [1, 2]}))
            .text("[3]"),
    )
    .build()
    .unwrap();
    assert_eq!(
        agent
            .run("?")
            .output::<Invoice>()
            .await
            .unwrap()
            .into_output()
            .unwrap()
            .total,
        950
    );
    assert_eq!(
        agent
            .run("?")
            .output::<Vec<u8>>()
            .await
            .unwrap()
            .into_output()
            .unwrap(),
        [1, 2]
    );
    assert_eq!(
        agent
            .run("?")
            .output::<Vec<u8>>()
            .await
            .unwrap()
            .into_output()
            .unwrap(),
        [3]
    );
}

#[tokio::test]
async fn corrections_are_bounded() {
    let wrong = [calls([("final_answer", json!({}))]), says("I will not.")];
    for reply in wrong {
        let agent = Agent::builder(model(move |_| Ok(reply.clone())))
            .build()
            .unwrap();
        let outcome = agent.run("Total?").output::<Invoice>().await.unwrap();
        assert_eq!((outcome.stop(), outcome.steps()), (Stop::InvalidOutput, 4));
        let error = outcome.into_output().unwrap_err();
        assert!(error.kind() == ErrorKind::NoOutput && error.conversation().is_some());
    }
}

#[tokio::test]
async fn a_streamed_run_gives_its_output_at_the_end() {
    let agent = Agent::builder(script().call("final_answer", json!({"total": 9})))
        .build()
        .unwrap();
    let last = events(agent.run("Total?").output::<Invoice>()).await.pop();
    let Some(fellow::Event::End { outcome, .. }) = last else {
        panic!()
    };
    assert_eq!(
        outcome.typed::<Invoice>().into_output().unwrap(),
        Invoice { total: 9 }
    );
}
