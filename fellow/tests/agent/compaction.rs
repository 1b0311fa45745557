//! Conversations that outgrow the model's window.

use std::sync::{Arc, Mutex};

use fellow::{
    Agent, AgentBuilder, Command, Context, Conversation, Error, ErrorKind, Message, Request, Role,
    Stop, Usage,
};

use crate::fixtures::*;

const TASK: &str = "Read all forty pages.";

fn size(request: Request<'_>) -> usize {
    let messages = request.instructions().into_iter().chain(request.messages());
    messages.map(|message| message.text().len() + 20).sum()
}

type Sent = Arc<Mutex<Vec<(usize, Vec<Message>)>>>;

/// An agent that reads forty pages of `page` bytes, with a model that takes `window` bytes.
fn reader(window: usize, page: usize) -> (AgentBuilder, Sent) {
    let sent = Sent::default();
    let log = sent.clone();
    let client = model(move |request| {
        if !request.commands().is_empty() {
            assert_eq!(request.instructions().unwrap().text(), "Be thorough.");
            log.lock()
                .unwrap()
                .push((size(request), request.messages().to_vec()));
        }
        if size(request) > window {
            return Err(Error::new(ErrorKind::ContextOverflow, "Prompt too long.").with_status(400));
        }
        let last = request
            .messages()
            .iter()
            .rfind(|message| message.role() == Role::Tool);
        let read = last.map_or(0, |last| last.text()[..2].parse().unwrap());
        let reply = match read {
            _ if request.commands().is_empty() => says("Pages were read. ".repeat(15)),
            40 => says("Done."),
            _ => calls([("read", n(read + 1))]),
        };
        Ok(reply.with_usage(Usage::new(size(request) as u64 / 4, 1)))
    });
    let read = Command::new(
        "read",
        "Reads.",
        move |args: Numbered, ctx: Context| async move {
            if args.n == 1 {
                ctx.set_plan("Go in order.");
            }
            format!("{:02}{}", args.n, "x".repeat(page))
        },
    );
    (
        Agent::builder(Checked(client))
            .instructions("Be thorough.")
            .commands(read),
        sent,
    )
}

fn assert_keeps_the_task_and_the_plan(sent: &Sent) {
    for (_, messages) in &sent.lock().unwrap()[1..] {
        assert_eq!(messages[0].text(), TASK);
        assert!(
            messages
                .iter()
                .any(|message| message.text().ends_with("Go in order."))
        );
    }
}

#[tokio::test]
async fn a_budget_keeps_every_request_small_and_deletes_nothing() {
    let (agent, sent) = reader(usize::MAX, 1000);
    let chat = Conversation::new();
    let events = events(
        agent
            .context_budget(2000)
            .build()
            .unwrap()
            .run(TASK)
            .conversation(&chat),
    )
    .await;

    assert!(
        kinds(&events)
            .iter()
            .filter(|kind| *kind == "compacted")
            .count()
            >= 5
    );
    assert!(
        sent.lock()
            .unwrap()
            .iter()
            .all(|(size, _)| size / 4 <= 2000)
    );
    assert_keeps_the_task_and_the_plan(&sent);
    assert_eq!(results(&chat).len(), 40);
    let messages = chat.messages();
    let summary = messages
        .iter()
        .find(|message| message.text().starts_with("Summary"))
        .unwrap();
    assert!(summary.text().len() <= 1600, "summaries are summarized");
}

#[tokio::test]
async fn an_overflow_compacts_without_a_budget_and_each_attempt_is_smaller() {
    let (agent, sent) = reader(6000, 1000);
    assert_eq!(
        agent.build().unwrap().run(TASK).await.unwrap().text(),
        "Done."
    );
    assert_keeps_the_task_and_the_plan(&sent);
    let sizes: Vec<_> = sent.lock().unwrap().iter().map(|(size, _)| *size).collect();
    assert!(sizes.iter().any(|&size| size > 6000));
    assert!(
        sizes
            .windows(2)
            .all(|pair| pair[0] <= 6000 || pair[1] < pair[0])
    );
}

#[tokio::test]
async fn when_nothing_more_can_go_the_error_names_what_is_too_large() {
    let agent = reader(6000, 1).0.build().unwrap();
    let error = agent.run("long ".repeat(2000)).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.status()),
        (ErrorKind::ContextOverflow, Some(400))
    );
    assert_has(error.message(), &["Prompt too long.", "the task"]);

    let roomier = reader(50_000, 100).0.build().unwrap();
    let outcome = roomier.resume(error.conversation().unwrap()).await.unwrap();
    assert_eq!(outcome.stop(), Stop::Finished);
}

#[tokio::test]
async fn with_a_budget_one_result_takes_at_most_a_quarter() {
    let outcome = reader(usize::MAX, 30_000)
        .0
        .context_budget(2000)
        .build()
        .unwrap()
        .run(TASK)
        .await
        .unwrap();
    assert_eq!(outcome.stop(), Stop::Finished);
    assert!(
        results(outcome.conversation())
            .iter()
            .all(|result| result.len() / 4 <= 500)
    );
}
