//! What a command can reach, and how a registry is put together.

use fellow::{
    Agent, Command, CommandError, Config, Context, Conversation, Error, ErrorKind, Event, Role,
    State, Usage, command, commands,
};
use serde_json::{Value, json};

use crate::fixtures::*;

/// Reports what it can see.
#[command]
fn inspect(ctx: &Context) -> Result<String, CommandError> {
    let visits = ctx.memory().get::<u32>("visits")?.unwrap_or(0) + 1;
    ctx.memory().set("visits", visits)?;
    ctx.log(format!("visit {visits}"));
    let colour = ctx.config().settings::<Value>()?["colour"].clone();
    Ok(format!(
        "{} {} {colour} {visits}",
        ctx.task(),
        ctx.messages()[0].text()
    ))
}

#[tokio::test]
async fn a_command_sees_the_task_the_config_and_its_notes() {
    let client = script()
        .call("inspect", "")
        .text("One.")
        .call("inspect", "")
        .text("Two.");
    let config = Config::default()
        .with_settings(json!({"colour": "teal"}))
        .unwrap();
    let agent = Agent::builder(client)
        .commands(commands![inspect])
        .config(config)
        .build()
        .unwrap();
    let chat = Conversation::new();
    agent.run("First.").conversation(&chat).await.unwrap();
    let events = events(agent.run("Second.").conversation(&chat)).await;
    assert_eq!(
        results(&chat),
        [r#"First. First. "teal" 1"#, r#"Second. First. "teal" 2"#]
    );
    assert!(
        events
            .iter()
            .any(|event| matches!(event, Event::Log { text, .. } if text == "visit 2"))
    );
}

/// Asks from a thread.
#[command]
fn ponder(ctx: &Context) -> Result<String, Error> {
    ctx.ask_blocking("Why?")
}

#[tokio::test]
async fn a_side_question_is_apart_retried_and_counted() {
    let busy = Error::new(ErrorKind::Server, "busy").with_retry_after(Default::default());
    let because = says("Because.").with_usage(Usage::new(7, 3));
    let client = script()
        .call("ponder", "")
        .fail(busy)
        .reply(because)
        .text("Done.");
    let agent = Agent::builder(client.clone())
        .instructions("Be brief.")
        .commands(commands![ponder]);
    let outcome = agent.build().unwrap().run("Think.").await.unwrap();

    let aside = &client.requests()[2];
    assert_eq!(
        (
            aside.messages().len(),
            aside.commands().len(),
            aside.instructions()
        ),
        (1, 0, None)
    );
    assert_eq!(results(outcome.conversation()), ["Because."]);
    assert_eq!(
        [outcome.usage(), outcome.conversation().usage()],
        [Usage::new(7, 3); 2]
    );
}

#[test]
fn a_command_is_an_ordinary_fn_for_a_unit_test() {
    let context = Context::builder().client(script().text("Because.")).build();
    assert_eq!(ponder(&context).unwrap(), "Because.");
    assert_eq!(
        ponder(&Context::default()).unwrap_err().kind(),
        ErrorKind::Setup
    );
}

/// Pays through another command.
#[command]
fn delegate(ctx: &Context) -> String {
    ctx.call_blocking("pay", n(9)).to_string()
}

/// Calls itself.
#[command]
async fn recurse(ctx: &Context) -> String {
    ctx.call("recurse", "").await.to_string()
}

#[tokio::test]
async fn a_command_calls_others_to_a_bounded_depth_and_within_its_promise() {
    let effects = Effects::default();
    let context = Context::builder().state(effects.clone()).build();
    let mut registry = commands![delegate, recurse, pay];
    registry.add(delegate::command().renamed("peek").read_only());

    assert_eq!(
        registry.call("delegate", "", &context).await.text(),
        "pay 9 done"
    );
    assert_has(
        registry.call("peek", "", &context).await.text(),
        &["[ERROR]", "read-only"],
    );
    assert_has(
        registry.call("recurse", "", &context).await.text(),
        &["[ERROR]", "more than 8"],
    );
    assert_eq!(effects.list(), ["pay 9"]);
}

struct User(&'static str);

/// Names the user.
#[command]
fn whoami(user: State<User>) -> &'static str {
    user.0
}

#[tokio::test]
async fn state_comes_from_the_command_then_the_run_then_the_agent() {
    let client = model(|request| {
        let last = request.messages().last().unwrap();
        Ok(if last.role() == Role::Tool {
            says(last.text())
        } else {
            calls([(&*last.text(), json!({}))])
        })
    });
    let bound = whoami::command()
        .renamed("bound")
        .with_state(State::new(User("own")));
    let agent = Agent::builder(client)
        .commands(commands![whoami])
        .commands(bound);
    let agent = agent.state(User("agent")).build().unwrap();

    assert_eq!(
        agent.run("whoami").state(User("run")).await.unwrap().text(),
        "run"
    );
    assert_eq!(agent.run("whoami").await.unwrap().text(), "agent");
    assert_eq!(
        agent.run("bound").state(User("run")).await.unwrap().text(),
        "own"
    );
}

#[tokio::test]
async fn missing_state_is_an_error_before_the_first_request() {
    let client = script().text("Hi.");
    let agent = Agent::builder(client.clone())
        .commands(commands![whoami])
        .build()
        .unwrap();
    assert_has(
        agent.run("Hi.").await.unwrap_err().message(),
        &["`whoami`", "User>"],
    );
    assert!(client.requests().is_empty());
    assert_has(
        &call(agent.commands(), "whoami", "").await,
        &["[ERROR]", "User>"],
    );
}

/// Sets a plan.
#[command]
fn plan(ctx: &Context) {
    ctx.set_plan("1. Pay.");
}

#[tokio::test]
async fn a_plan_is_appended_after_the_replys_results() {
    let client = script()
        .calls([("plan", json!({})), ("look", n(1))])
        .text("Done.");
    let agent = clerk(client.clone(), &Effects::default()).commands(commands![plan]);
    let outcome = agent.build().unwrap().run("Plan.").await.unwrap();
    assert!(client.requests()[1].last_text().ends_with("\n1. Pay."));
    assert_eq!(outcome.conversation().plan().as_deref(), Some("1. Pay."));
}

#[tokio::test]
async fn a_command_of_the_same_name_replaces_another_in_its_place() {
    let mut registry = commands![look, pay, file];
    registry.add(Command::new(
        "pay",
        "Refuses.",
        |args: Numbered, _| async move { format!("no {}", args.n) },
    ));
    assert_eq!(
        registry.iter().map(Command::name).collect::<Vec<_>>(),
        ["look", "pay", "file"]
    );
    assert_eq!(call(&registry, "pay", n(4)).await, "no 4");
}

#[test]
fn a_name_that_providers_refuse_is_an_error_when_the_agent_is_built() {
    let error = Agent::builder(script())
        .commands(pay::command().renamed("pay.now"))
        .build();
    assert_has(
        error.unwrap_err().message(),
        &["`pay.now`", "letters, digits"],
    );
}
