//! Limits on steps, tokens and time, and runs that go in circles.

use std::time::Duration;

use fellow::{Client, Role, Stop, Usage};

use crate::fixtures::*;

/// Looks at bills for ever, starting again after `cycle` of them.
fn tireless(cycle: usize, seconds: u64) -> impl Client {
    model(move |request| {
        let done = request
            .messages()
            .iter()
            .filter(|message| message.role() == Role::Tool)
            .count();
        Ok(calls([("look", slow((done % cycle) as u32, seconds))]).with_usage(Usage::new(90, 10)))
    })
}

#[tokio::test]
async fn a_run_has_fifty_steps_and_fifty_more_on_resume() {
    let agent = clerk(tireless(1000, 0), &Effects::default())
        .build()
        .unwrap();
    let outcome = agent.run("Go.").await.unwrap();
    assert_eq!(
        (
            outcome.stop(),
            outcome.steps(),
            outcome.usage().output_tokens()
        ),
        (Stop::StepLimit, 50, 500)
    );
    agent.resume(outcome.conversation()).await.unwrap();
    assert_eq!(results(outcome.conversation()).len(), 100);
    assert_eq!(outcome.conversation().usage().output_tokens(), 1000);
}

#[tokio::test]
async fn the_token_limit_starts_afresh_on_resume() {
    let agent = clerk(tireless(1000, 0), &Effects::default())
        .max_tokens(250)
        .build()
        .unwrap();
    let first = agent.run("Go.").await.unwrap();
    let second = agent.resume(first.conversation()).await.unwrap();
    assert_eq!(
        [first, second].map(|run| (run.stop(), run.steps())),
        [(Stop::TokenLimit, 3); 2]
    );
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_starts_afresh_on_resume() {
    let agent = clerk(tireless(1000, 10), &Effects::default()).max_time(Duration::from_secs(25));
    let agent = agent.build().unwrap();
    let first = agent.run("Go.").await.unwrap();
    let second = agent.resume(first.conversation()).await.unwrap();
    assert_eq!([first.stop(), second.stop()], [Stop::TimeLimit; 2]);
    assert_eq!(
        results(first.conversation())[..4],
        ["look 0 done", "look 1 done", "look 2 done", "look 3 done"]
    );
}

#[tokio::test]
async fn a_number_in_another_spelling_makes_no_other_call() {
    let spellings = ["70", "70.0", "7e1", "0.7e2", "700e-1", "70.00"];
    let client = spellings.iter().fold(script(), |client, number| {
        client.call("look", format!(r#"{{"n": {number}}}"#))
    });
    let agent = clerk(client, &Effects::default()).build().unwrap();
    assert_eq!(agent.run("Go.").await.unwrap().stop(), Stop::Loop);
}

#[tokio::test]
async fn repeats_earn_a_warning_at_three_and_stop_the_run_at_six() {
    for cycle in 1..=3 {
        let agent = clerk(tireless(cycle, 0), &Effects::default())
            .build()
            .unwrap();
        let outcome = agent.run("Go.").await.unwrap();
        assert_eq!(
            (outcome.stop(), outcome.steps()),
            (Stop::Loop, 5 * cycle + 1)
        );
        let messages = outcome.conversation().messages();
        let warned = messages
            .iter()
            .enumerate()
            .filter(|(_, message)| message.text().contains("same call"));
        assert_eq!(
            warned.map(|(index, _)| index / 2).collect::<Vec<_>>(),
            [2 * cycle + 1]
        );
        assert!(agent.resume(outcome.conversation()).await.unwrap().steps() > 5);
    }
}

#[tokio::test]
async fn a_model_that_polls_can_be_left_alone() {
    let agent = clerk(tireless(1, 0), &Effects::default())
        .detect_loops(false)
        .max_steps(9);
    let outcome = agent.build().unwrap().run("Poll.").await.unwrap();
    assert_eq!(
        (outcome.stop(), outcome.conversation().messages().len()),
        (Stop::StepLimit, 19)
    );
}
