//! Summaries that fail, or that cannot make enough room.

use fellow::{
    Agent, AgentBuilder, Command, Context, Conversation, Error, ErrorKind, Finish, Reply, Role,
    Stop,
};
use serde_json::json;

use crate::fixtures::*;

/// An agent that reads pages of this size, `at_once` in a reply, and writes these summaries.
fn reader(
    pages: usize,
    size: usize,
    at_once: usize,
    window: usize,
    summaries: impl Fn() -> Reply + Send + Sync + 'static,
) -> AgentBuilder {
    let client = model(move |request| {
        let messages = request.messages();
        if messages
            .iter()
            .map(|message| message.text().len())
            .sum::<usize>()
            > window
        {
            return Err(Error::new(ErrorKind::ContextOverflow, "too long"));
        }
        if request.commands().is_empty() {
            return Ok(summaries());
        }
        let last = messages
            .iter()
            .rfind(|message| message.role() == Role::Tool);
        let read: usize = last.map_or(0, |last| last.text()[..2].parse().unwrap());
        if read >= pages {
            return Ok(says("Done."));
        }
        Ok(calls(
            (read..read + at_once).map(|page| ("read", n(page as u32 + 1))),
        ))
    });
    let read = Command::new("read", "Reads.", move |args: Numbered, _| async move {
        format!("{:02}{}", args.n, "x".repeat(size))
    });
    Agent::builder(Checked(client)).commands(read)
}

#[tokio::test]
async fn only_a_complete_summary_replaces_turns() {
    for finish in [Finish::Refusal, Finish::Length, Finish::ContentFilter] {
        let broken = move || says("BROKEN").with_finish(finish);
        let agent = reader(8, 1000, 1, usize::MAX, broken).context_budget(2000);
        let outcome = agent.build().unwrap().run("Read.").await.unwrap();
        assert_eq!(outcome.stop(), Stop::Finished);
        assert_eq!(
            outcome.conversation().messages(),
            outcome.conversation().history()
        );

        let error = reader(8, 1000, 1, 5000, broken)
            .build()
            .unwrap()
            .run("Read.")
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ContextOverflow);
        assert_has(error.message(), &["no summary could be made"]);

        let context = Context::builder().client(script().reply(broken())).build();
        assert_eq!(
            context.ask("Why?").await.unwrap_err().kind(),
            ErrorKind::Unfinished
        );
    }
}

#[tokio::test]
async fn instructions_that_fill_the_budget_do_not_cause_a_summary_at_every_step() {
    let agent = reader(10, 200, 1, usize::MAX, || says("Pages were read."));
    let agent = agent.instructions("x".repeat(6000)).context_budget(1000);
    let kinds = kinds(&events(agent.build().unwrap().run("Read.")).await);
    let summaries = kinds.iter().filter(|kind| *kind == "compacted").count();
    assert!((1..=3).contains(&summaries), "{summaries}");
}

#[tokio::test]
async fn a_last_turn_that_overflows_is_shortened_for_the_model_alone() {
    let agent = reader(10, 30_000, 10, 100_000, || says("Pages were read."));
    let chat = Conversation::new();
    let events = events(agent.build().unwrap().run("Read.").conversation(&chat)).await;
    assert!(kinds(&events).contains(&"shortened".to_owned()));
    assert_eq!(json!(events.last())["outcome"]["stop"], "finished");
    assert!(results(&chat).iter().all(|result| result.len() == 30_002));
}
