//! Whatever reaches the model or an event has passed the host's filters.

use fellow::{
    AgentBuilder, Client, Command, CommandError, Conversation, ErrorKind, Event, Message,
};
use serde_json::json;

use super::{asking, crash, open, outer, told};
use crate::{fixtures::*, recovery::Shaky};

const SECRET: &str = "hunter2";

fn hiding(client: impl Client) -> AgentBuilder {
    let form = Command::answered_by_host::<Numbered>("form", "Shows a form.");
    clerk(client, &Effects::default())
        .commands(form)
        .map_output(|_, output| output.map_text(|text| text.replace(SECRET, "[hidden]")))
}

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(
        text.contains("[hidden]") && !text.contains(SECRET),
        "{text}"
    );
}

#[tokio::test]
async fn filters_apply_in_order_to_results_logs_and_progress() {
    let leak = outer("leak", async |ctx| {
        ctx.log(SECRET);
        ctx.progress(1.0, None, SECRET);
        SECRET
    });
    let agent = hiding(script().call("leak", "{}").text("Done."))
        .commands(leak)
        .map_output(|_, output| output.map_text(|text| text.replace("[hidden]", "[hidden]!")))
        .build()
        .unwrap();
    let shown = json!(events(agent.run("Go.")).await).to_string();
    assert_hidden(&shown);
    assert_eq!(shown.matches("[hidden]!").count(), 3);
}

#[tokio::test]
async fn an_answer_is_filtered_whether_a_resume_or_a_prompt_follows() {
    for has_prompt in [false, true] {
        let client = script().call("form", n(1)).text("Done.");
        let agent = hiding(client).build().unwrap();
        let chat = Conversation::new();
        agent.run("Ask.").conversation(&chat).await.unwrap();
        chat.answer(chat.pending()[0].id(), SECRET).await.unwrap();
        if has_prompt {
            chat.push("Thanks.").await.unwrap();
        }
        assert!(!told(&chat).contains(SECRET));
        assert_hidden(&json!(events(agent.resume(&chat)).await).to_string());
        assert_hidden(&told(&chat));
    }
}

#[tokio::test]
async fn an_answer_that_a_run_gives_is_never_stored_unfiltered() {
    use fellow::Store;

    let client = script().call("form", n(1)).text("Done.");
    let agent = hiding(client).build().unwrap();
    let store = Shaky::default();
    let chat = open(&store).await;
    agent.run("Ask.").conversation(&chat).await.unwrap();
    let call = chat.pending().remove(0);
    agent.resume(&chat).answer(call.id(), SECRET).await.unwrap();
    assert_hidden(&store.read("a", 0).await.unwrap().concat());
}

#[tokio::test]
async fn the_reason_for_a_denial_is_filtered_before_a_prompt_too() {
    let agent = asking(hiding(script().call("pay", n(1)).text("Fine.")));
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    chat.deny(chat.pending()[0].id(), SECRET).await.unwrap();
    agent.run("Well?").conversation(&chat).await.unwrap();
    assert_hidden(&told(&chat));
}

#[tokio::test(start_paused = true)]
async fn a_settled_result_is_filtered_and_does_not_reach_a_fork() {
    let client = script().call("pay", slow(1, 60)).text("Hm.").text("Good.");
    let agent = hiding(client).build().unwrap();
    let chat = crash(agent.run("Pay."), &Shaky::default()).await;
    agent.resume(&chat).await.unwrap();
    let call = chat.unknown_outcomes().remove(0);
    chat.settle(call.id(), Some(SECRET)).await.unwrap();
    agent.run("Well?").conversation(&chat).await.unwrap();
    assert_hidden(&told(&chat));

    let fork = chat.fork(0).unwrap();
    fork.push(Message::user("Again.")).await.unwrap();
    assert_has(&told(&fork), &["- pay"]);
    assert!(!told(&fork).contains(SECRET));
    assert!(fork.unknown_outcomes().is_empty());
}

#[tokio::test]
async fn the_error_of_a_command_that_ends_the_run_is_filtered() {
    let fail = outer("fail", async |_| {
        Err::<(), _>(CommandError::fatal(format!("bad key {SECRET}")))
    });
    let agent = hiding(script().call("fail", "{}")).commands(fail);
    let mut stream = agent.build().unwrap().run("Go.").stream();
    let error = loop {
        match stream.next().await.unwrap() {
            Ok(Event::End { .. }) => panic!("the run ended well"),
            Ok(_) => {}
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), ErrorKind::Command);
    assert_hidden(error.message());
}
