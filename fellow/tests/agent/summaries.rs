//! Summaries that fail, or that cannot make enough room.

use fellow::{
    Agent, AgentBuilder, Command, CommandOutput, Context, Conversation, Error, ErrorKind, Finish,
    Image, Message, Reply, Role, Stop, Usage,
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

#[tokio::test]
async fn a_summarizer_that_keeps_failing_is_asked_ever_less_often() {
    let asked = Effects::default();
    let noted = asked.clone();
    let broken = move || {
        noted.add("summary");
        says("BROKEN").with_finish(Finish::Refusal)
    };
    let agent = reader(40, 1000, 1, usize::MAX, broken).context_budget(2000);
    let outcome = agent.build().unwrap().run("Read.").await.unwrap();
    assert_eq!(outcome.stop(), Stop::Finished);
    assert!((4..=12).contains(&asked.list().len()), "{:?}", asked.list());
}

/// The bytes of all that is sent of these messages.
fn bytes_of(messages: &[Message]) -> usize {
    json!(messages).to_string().len()
}

/// An agent whose first reply is this, and whose server takes requests of at most 100 KB.
fn limited_to_100_kb(first: Reply, output: CommandOutput, status: u16) -> Agent {
    let client = model(move |request| match request.messages() {
        all if bytes_of(all) > 100_000 => {
            Err(Error::new(ErrorKind::ContextOverflow, "too large").with_status(status))
        }
        [_] => Ok(first.clone()),
        _ => Ok(says("Done.")),
    });
    let act = move |_, _| std::future::ready(output.clone());
    let schema = json!({"type": "object", "additionalProperties": true});
    let act = Command::from_schema("act", "Acts.", schema, act).read_only();
    Agent::builder(Checked(client))
        .commands(act)
        .build()
        .unwrap()
}

#[tokio::test]
async fn images_that_are_too_large_are_left_out_with_a_word() {
    let text = "word ".repeat(200);
    let output = CommandOutput::new(&text).with_image(Image::new("image/png", [0; 60_000]));
    let agent = limited_to_100_kb(calls((0..6).map(|page| ("act", n(page)))), output, 413);
    let outcome = agent.run("Look.").await.unwrap();
    assert_eq!(outcome.text(), "Done.");
    let sent = outcome.conversation().messages();
    let with_image = sent.iter().filter(|message| message.images().count() == 1);
    let with_word = sent
        .iter()
        .filter(|message| message.text().contains("An image was left out"));
    assert_eq!((with_image.count(), with_word.count()), (1, 5));
    assert!(
        sent[2..8]
            .iter()
            .all(|result| result.text().contains(&text))
    );
}

#[tokio::test]
async fn a_result_that_is_shortened_keeps_its_image() {
    let output = CommandOutput::new("x".repeat(30_000)).with_image(Image::new("image/png", [0; 9]));
    let agent = limited_to_100_kb(calls((0..6).map(|page| ("act", n(page)))), output, 400);
    let sent = agent.run("Look.").await.unwrap().conversation().messages();
    assert!(sent[2].text().contains("bytes cut"));
    assert_eq!(sent.iter().flat_map(Message::images).count(), 6);
}

#[tokio::test]
async fn arguments_that_outgrow_the_window_are_shortened_for_the_model_alone() {
    let arguments = json!({"text": "\"\\".repeat(100_000)});
    let first = calls([("act", arguments.clone()), ("act", n(1))]);
    let agent = limited_to_100_kb(first, CommandOutput::new("Written."), 400);
    let outcome = agent.run("Write.").await.unwrap();
    assert_eq!(outcome.text(), "Done.");
    let chat = outcome.conversation();
    assert_has(chat.messages()[1].calls()[0].arguments(), &["bytes cut"]);
    assert_eq!(chat.messages()[1].calls()[1].arguments(), n(1).to_string());
    assert_eq!(
        chat.history()[1].calls()[0].arguments(),
        arguments.to_string()
    );
}

#[tokio::test]
async fn a_prompt_whose_image_is_too_large_is_blamed_by_its_bytes() {
    let agent = limited_to_100_kb(says(""), CommandOutput::new(""), 413);
    let prompt = Message::user("What?").with_image(Image::new("image/png", [0; 300_000]));
    let error = agent.run(prompt).await.unwrap_err();
    assert_has(error.message(), &["the task", "about 400"]);
}

#[tokio::test]
async fn the_limit_on_tokens_bounds_side_questions() {
    let client = model(|request| match request.commands() {
        [] => Ok(says("Aside.").with_usage(Usage::new(60, 0))),
        _ => Ok(calls([("ponder", json!({}))])),
    });
    let ponder = async |_, ctx: Context| {
        for _ in 0..10 {
            ctx.ask("Why?").await?;
        }
        Ok::<_, Error>("Enough.")
    };
    let agent = Agent::builder(client).commands(Command::from_schema(
        "ponder",
        "Ponders.",
        json!({}),
        ponder,
    ));
    let outcome = agent
        .max_tokens(100)
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(
        (outcome.stop(), outcome.usage().total_tokens()),
        (Stop::TokenLimit, 120)
    );
}
