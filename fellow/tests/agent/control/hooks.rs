//! A run's own client and settings, and the host's hooks.

use fellow::{
    Agent, Command, CommandError, CommandOutput, Context, Conversation, Draft, Error, ErrorKind,
    Event, Hook, Message, ModelSettings, NextRequest, Stop, Verdict, policy,
};
use serde_json::json;

use crate::fixtures::*;

struct Before<F>(F);

#[fellow::async_trait]
impl<F: Fn(&mut NextRequest) + Send + Sync + 'static> Hook for Before<F> {
    async fn before_request(
        &self,
        request: &mut NextRequest,
        _: &Context,
    ) -> Result<(), CommandError> {
        self.0(request);
        Ok(())
    }
}

fn before(change: impl Fn(&mut NextRequest) + Send + Sync + 'static) -> impl Hook {
    Before(change)
}

struct After<F>(F);

#[fellow::async_trait]
impl<F: Fn(&Draft) -> Verdict + Send + Sync + 'static> Hook for After<F> {
    async fn after_reply(&self, draft: &Draft, _: &Context) -> Result<Verdict, CommandError> {
        Ok(self.0(draft))
    }
}

fn after(judge: impl Fn(&Draft) -> Verdict + Send + Sync + 'static) -> impl Hook {
    After(judge)
}

struct Suffix(&'static str);

#[fellow::async_trait]
impl Hook for Suffix {
    async fn after_call(&self, _: &str, output: CommandOutput, _: &Context) -> CommandOutput {
        output.map_text(|text| text + self.0)
    }
}

#[tokio::test]
async fn a_client_reads_the_settings_of_the_run_and_of_the_hooks() {
    let echo = model(|request| {
        let settings = request.settings();
        let pair = json!([settings.temperature(), settings.max_reply_tokens()]);
        Ok(says(pair.to_string()))
    });
    let shorter = ModelSettings::new().with_max_reply_tokens(9);
    let hook = before(move |request| request.set_settings(shorter.clone()));
    let agent = Agent::builder(script()).hook(hook).build().unwrap();
    let own = ModelSettings::new().with_temperature(0.5);
    let own = own.with_max_reply_tokens(100);
    let run = agent.run("Go.").client(echo).settings(own);
    assert_eq!(run.await.unwrap().text(), "[0.5,9]");
}

#[tokio::test]
async fn a_request_that_is_made_again_has_what_a_hook_added_the_first_time() {
    let client = script()
        .fail(Error::new(ErrorKind::Authentication, "no"))
        .text("Hi.");
    let lookups = Effects::default();
    let hook = before(move |request| {
        lookups.add("lookup");
        request.add_message(format!("Note {}", lookups.list().len()));
    });
    let agent = Agent::builder(client.clone()).hook(hook).build().unwrap();
    let chat = Conversation::new();
    agent.run("Go.").conversation(&chat).await.unwrap_err();
    agent.resume(&chat).await.unwrap();
    assert_eq!(client.requests()[0].last_text(), "Note 1");
    assert_eq!(client.requests()[1], client.requests()[0]);
}

#[tokio::test]
async fn a_reply_that_is_sent_back_runs_no_call_and_reaches_no_reader() {
    let effects = Effects::default();
    let client = script().call("pay", n(1)).text("rude").text("polite");
    let hook = after(|draft| match draft.answer() {
        Some("polite") => Verdict::Accept,
        _ => Verdict::send_back("Be polite."),
    });
    let agent = clerk(client.clone(), &effects).hook(hook).build().unwrap();
    let events = events(agent.run("Go.")).await;
    assert_eq!(
        kinds(&events),
        ["notice", "notice", "text", "replied", "end"]
    );
    assert_has(&client.requests()[2].last_text(), &["Be polite.", "rude"]);
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn a_hook_that_is_never_content_ends_the_run() {
    let hook = after(|_| Verdict::send_back("No."));
    let agent = Agent::builder(model(|_| Ok(says("Yes.")))).hook(hook);
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();
    assert_eq!((outcome.stop(), outcome.steps()), (Stop::Rejected, 4));
}

#[tokio::test]
async fn a_hook_judges_a_typed_answer() {
    let client = script()
        .call("final_answer", n(500))
        .call("final_answer", n(5));
    let hook = after(|draft| match draft.output::<Numbered>() {
        Some(bill) if bill.n < 10 => Verdict::Accept,
        _ => Verdict::send_back("Too much."),
    });
    let agent = Agent::builder(client).hook(hook).build().unwrap();
    let outcome = agent.run("Go.").output::<Numbered>().await.unwrap();
    assert_eq!(outcome.into_output().unwrap().n, 5);
}

#[tokio::test]
async fn a_hook_stops_a_run_before_a_request_or_before_a_reply_counts() {
    let effects = Effects::default();
    let agent = || clerk(script().call("pay", n(1)), &effects);
    for agent in [
        agent().hook(before(|request| request.stop("closed"))),
        agent().hook(after(|_| Verdict::stop("closed"))),
    ] {
        let outcome = agent.build().unwrap().run("Pay.").await.unwrap();
        assert_eq!((outcome.stop(), outcome.text()), (Stop::Stopped, "closed"));
        assert_eq!(outcome.conversation().history().len(), 1);
    }
    assert!(effects.list().is_empty());
}

#[tokio::test]
async fn a_hook_that_panics_ends_the_run_with_an_error() {
    let agent = Agent::builder(script().text("Hi.")).hook(after(|_| panic!("oops")));
    let error = agent.build().unwrap().run("Go.").await.unwrap_err();
    assert_has(error.message(), &["hook", "oops"]);
}

#[tokio::test]
async fn hooks_compose_in_order_and_apply_in_sub_agents() {
    let inner_client = script().call("pay", n(1)).text("Paid.");
    let inner = clerk(inner_client.clone(), &Effects::default()).hook(Suffix(" a"));
    let names = Effects::default();
    let noted = names.clone();
    let client = script()
        .call("clerk", json!({"task": "Pay."}))
        .text("Done.");
    let agent = Agent::builder(client)
        .commands(inner.build().unwrap().into_command("clerk", "Pays."))
        .hook(Suffix(" b"))
        .hook(Suffix(" c"))
        .hook(before(move |request| {
            noted.add(request.agent_name().unwrap_or("root"));
        }));
    let outcome = agent.build().unwrap().run("Go.").await.unwrap();
    assert_eq!(inner_client.requests()[1].last_text(), "pay 1 done a b c");
    assert_eq!(results(outcome.conversation()), ["Paid. b c"]);
    assert_eq!(names.list(), ["root", "clerk", "clerk", "root"]);
}

struct Onlooker;

#[fellow::async_trait]
impl Hook for Onlooker {
    async fn after_reply(&self, _: &Draft, _: &Context) -> Result<Verdict, CommandError> {
        Ok(Verdict::Accept)
    }

    fn holds_back_replies(&self) -> bool {
        false
    }
}

/// The pieces of text and of reasoning that a reader gets, where the model streams these.
async fn streamed(pieces: &'static [&str], hook: impl Hook) -> Vec<String> {
    let client = model(move |request| {
        for piece in pieces {
            request.emit(fellow::Delta::Text(piece));
        }
        Ok(says(pieces.concat()))
    });
    let agent = Agent::builder(client).hook(hook).build().unwrap();
    let shown = |event| match event {
        Event::Text { text, .. } => Some(text),
        Event::Reasoning { text, .. } => Some(format!("({text})")),
        Event::End { outcome, .. } => Some(format!("= {}", outcome.text())),
        _ => None,
    };
    events(agent.run("Go."))
        .await
        .into_iter()
        .filter_map(shown)
        .collect()
}

#[tokio::test]
async fn only_a_hook_that_judges_replies_holds_them_back() {
    let pieces = &["An ", "orca."];
    let live = ["An ", "orca.", "= An orca."];
    assert_eq!(
        streamed(pieces, after(|_| Verdict::Accept)).await,
        ["An orca.", "= An orca."]
    );
    assert_eq!(
        streamed(pieces, after(|_| Verdict::stop("No."))).await,
        ["= No."]
    );
    assert_eq!(streamed(pieces, before(|_| {})).await, live);
    assert_eq!(streamed(pieces, Suffix("!")).await, live);
    assert_eq!(streamed(pieces, Onlooker).await, live);
}

#[tokio::test]
async fn any_clients_leading_thought_is_reasoning() {
    let pieces = &["<thi", "nk>Our margin is 40%.</think>", "Hello."];
    let shown = ["(Our margin is 40%.)", "Hello.", "= Hello."];
    assert_eq!(streamed(pieces, Onlooker).await, shown);
}

#[tokio::test]
async fn a_chosen_client_that_fails_has_no_fallback() {
    let own = script().text("Leaked.");
    let private = script().fail(Error::new(ErrorKind::Authentication, "no"));
    let hook = before(move |request| request.set_client(private.clone()));
    let agent = Agent::builder(own.clone()).fallback(own.clone()).hook(hook);
    let error = agent.build().unwrap().run("Secret.").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Authentication);
    assert!(own.requests().is_empty());
}

#[tokio::test]
async fn a_summary_goes_to_the_chosen_client_even_before_the_first_request() {
    let own = script().text("Leaked.");
    let private = script().text("In short.").text("Done.");
    let hook = before(move |request| request.set_client(private.clone()));
    let agent = Agent::builder(own.clone()).hook(hook).context_budget(1000);
    let turn = |_| {
        [
            Message::user("word ".repeat(400)),
            Message::assistant("Noted."),
        ]
    };
    let chat = Conversation::from_messages((0..4).flat_map(turn));
    let outcome = agent.build().unwrap().run("Go.").conversation(&chat).await;
    assert_eq!(outcome.unwrap().text(), "Done.");
    assert!(own.requests().is_empty());
}

#[tokio::test]
async fn a_side_question_goes_to_the_chosen_client_even_after_a_resume() {
    let own = script().text("Leaked.");
    let private = script().call("ponder", "{}").text("Aside.").text("Done.");
    let ponder = async |_, ctx: Context| ctx.ask("Why?").await;
    let agent = Agent::builder(own.clone())
        .commands(Command::from_schema(
            "ponder",
            "Ponders.",
            json!({}),
            ponder,
        ))
        .policy(|_: &policy::Invocation, _: &Context| policy::Decision::ask("Ponder?"))
        .hook(before(move |request| request.set_client(private.clone())))
        .build()
        .unwrap();
    let chat = Conversation::new();
    agent.run("Go.").conversation(&chat).await.unwrap();
    chat.approve(chat.pending()[0].id()).await.unwrap();
    assert_eq!(agent.resume(&chat).await.unwrap().text(), "Done.");
    assert_eq!(results(&chat), ["Aside."]);
    assert!(own.requests().is_empty());
}
