//! A conversation that is taken back under its own id.

use fellow::{
    Agent, Command, Context, Conversation, ErrorKind, FileStore, Message, Reply, Role, Store,
    Usage,
    policy::{Decision, Invocation},
    testing::ScriptedClient,
    ui::View,
};
use serde_json::json;
use tempfile::tempdir;

use crate::fixtures::{Effects, assert_has, calls, clerk, model, n, results, says, script};

fn texts(messages: &[Message]) -> Vec<String> {
    let texts = messages.iter().map(|message| message.text().into_owned());
    texts.collect()
}

fn with_a_manager(client: ScriptedClient, effects: &Effects) -> Agent {
    let ask = |_: &Invocation, _: &Context| Decision::ask_in_background("Pay?");
    clerk(client, effects).policy(ask).build().unwrap()
}

#[tokio::test]
async fn the_model_forgets_what_is_left_behind_and_the_records_do_not() {
    let folder = tempdir().unwrap();
    let open = || Conversation::open(FileStore::new(&folder), "chat");
    let client = model(|_| Ok(says("Yes.").with_usage(Usage::new(10, 1))));
    let agent = clerk(client, &Effects::default()).build().unwrap();
    let chat = open().await.unwrap();
    for text in ["one", "my card is 4111", "three"] {
        chat.push_once(text, text).await.unwrap();
        agent.resume(&chat).await.unwrap();
    }
    chat.push(Message::system("Be brief.")).await.unwrap();
    chat.set_metadata("title", "late").await.unwrap();
    let before = FileStore::new(&folder).read("chat", 0).await.unwrap();

    chat.rewind(1, "two").await.unwrap();
    agent.resume(&chat).await.unwrap();
    chat.push_once("three", "three").await.unwrap();
    for chat in [chat, open().await.unwrap()] {
        let expected = ["one", "Yes.", "Be brief.", "two", "Yes."];
        assert_eq!(texts(&chat.messages()), expected);
        assert_eq!(texts(&chat.history()), expected);
        assert_eq!(chat.usage().input_tokens(), 40);
        assert_eq!(chat.metadata()["title"], "late");
        assert_eq!(texts(&chat.fork(1).unwrap().history()), expected[..3]);
        let error = chat.rewind(2, "none").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
    }
    let after = FileStore::new(&folder).read("chat", 0).await.unwrap();
    assert_eq!(after[..before.len()], before);
}

#[tokio::test]
async fn an_effect_that_is_left_behind_is_not_repeated_however_often_that_happens() {
    let effects = Effects::default();
    let pays = |client: ScriptedClient| client.call("pay", n(1)).text("Paid.");
    let client = pays(pays(pays(script()))).text("Hello.");
    let agent = clerk(pays(pays(client)), &effects).build().unwrap();
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    for _ in 0..2 {
        chat.rewind(0, "Pay.").await.unwrap();
        agent.resume(&chat).await.unwrap();
        assert_has(&results(&chat)[0], &["pay 1 done"]);
    }
    // The news of the payment comes in a later turn, which is then left behind too.
    chat.rewind(0, "Hello.").await.unwrap();
    agent.resume(&chat).await.unwrap();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    chat.rewind(1, "Pay.").await.unwrap();
    agent.resume(&chat).await.unwrap();

    assert_eq!(effects.list(), ["pay 1"]);
    let warnings = texts(&chat.messages()).concat();
    assert_eq!(warnings.matches("taken back").count(), 1);
}

#[tokio::test]
async fn only_the_calls_that_are_left_behind_stop_waiting() {
    let effects = Effects::default();
    let client = script().call("pay", n(1)).text("Asked.");
    let client = client.call("pay", n(2)).text("Asked.").text("Paid.");
    let agent = with_a_manager(client, &effects);
    let chat = Conversation::new();
    agent.run("Pay 1.").conversation(&chat).await.unwrap();
    agent.run("Pay 2.").conversation(&chat).await.unwrap();
    let [first, second] = &chat.pending()[..] else {
        panic!("two calls wait");
    };
    chat.approve(second.id()).await.unwrap();

    chat.rewind(1, "Never mind.").await.unwrap();
    assert_eq!(chat.pending(), std::slice::from_ref(first));
    chat.approve(first.id()).await.unwrap();
    agent.resume(&chat).await.unwrap();
    assert_eq!(effects.list(), ["pay 1"]);
    assert_eq!(chat.decisions().len(), 2);
}

#[tokio::test]
async fn the_late_result_of_an_earlier_call_is_told_again() {
    let client = script().call("pay", n(1)).text("Asked.").text("Hello.");
    let agent = with_a_manager(client.text("Denied."), &Effects::default());
    let chat = Conversation::new();
    agent.run("Pay.").conversation(&chat).await.unwrap();
    agent.run("Hello.").conversation(&chat).await.unwrap();
    chat.deny(chat.pending()[0].id(), "too dear").await.unwrap();
    agent.resume(&chat).await.unwrap();

    for _ in 0..2 {
        chat.rewind(1, "Hi.").await.unwrap();
        let read = texts(&chat.messages()).concat();
        assert_eq!(read.matches("too dear").count(), 1, "{read}");
        assert!(!read.contains("Hello."), "{read}");
    }
}

#[tokio::test]
async fn notes_and_the_plan_go_back() {
    let note = Command::from_schema(
        "note",
        "Notes.",
        json!({}),
        |args, ctx: Context| async move {
            let earlier = json!(ctx.memory().keys());
            ctx.memory().set(args["key"].as_str().unwrap(), 1).unwrap();
            ctx.set_plan(args["key"].as_str().unwrap());
            earlier.to_string()
        },
    );
    let notes =
        |client: ScriptedClient, key| client.call("note", json!({"key": key})).text("Done.");
    let client = ["a", "b", "c"].into_iter().fold(script(), notes);
    let agent = Agent::builder(client)
        .commands(note.read_only())
        .build()
        .unwrap();
    let chat = Conversation::new();
    agent.run("One.").conversation(&chat).await.unwrap();
    agent.run("Two.").conversation(&chat).await.unwrap();

    chat.rewind(1, "Three.").await.unwrap();
    assert_eq!(chat.plan().as_deref(), Some("a"));
    agent.resume(&chat).await.unwrap();
    assert_eq!(results(&chat), ["[]", r#"["a"]"#]);
}

#[tokio::test]
async fn a_summary_that_may_tell_of_what_is_left_behind_goes_too() {
    let client = model(|request| -> Result<Reply, fellow::Error> {
        if request.commands().is_empty() {
            return Ok(says(format!(
                "Summary {}.",
                request.messages()[0].text().len()
            )));
        }
        Ok(says("word ".repeat(300)))
    });
    let agent = clerk(client, &Effects::default()).context_budget(3_000);
    let agent = agent.build().unwrap();
    let chat = Conversation::new();
    let mut read = Vec::new();
    for number in 0..24 {
        read.push(chat.messages());
        let prompt = format!("Prompt {number}.");
        agent.run(prompt).conversation(&chat).await.unwrap();
    }
    let has_summary = |messages: &[Message]| messages.iter().any(Message::is_from_fellow);
    assert!(has_summary(&read[16]) && !has_summary(&read[2]));

    for prompts in [23, 16, 9, 2, 0] {
        chat.rewind(prompts, "Again.").await.unwrap();
        let mut messages = chat.messages();
        assert_eq!(messages.pop().unwrap().role(), Role::User);
        assert_eq!(messages, read[prompts]);
    }
}

/// Pays each bill that the last prompt names, at once or within `settle`, and however often it has.
fn forgetful_clerk(effects: &Effects) -> Agent {
    let client = model(|request| {
        let last = request.messages().last().unwrap();
        let text = last.text();
        let wish = text
            .split_once(' ')
            .filter(|_| last.role() == Role::User && !last.is_from_fellow());
        Ok(match wish {
            Some((name @ ("pay" | "settle"), bill)) => calls([(name, n(bill.parse().unwrap()))]),
            _ => says("Done."),
        })
    });
    let settle = Command::from_schema(
        "settle",
        "Pays.",
        json!({}),
        |args, ctx: Context| async move { ctx.call("pay", args).await.text().to_owned() },
    );
    let policy = |call: &Invocation, _: &Context| match call.arguments()["n"].as_u64().unwrap() % 3
    {
        1 if call.name() == "pay" => Decision::ask("Pay?"),
        2 if call.name() == "pay" => Decision::ask_in_background("Pay?"),
        _ => Decision::Allow,
    };
    clerk(client, effects)
        .commands(settle.resumable())
        .policy(policy)
        .build()
        .unwrap()
}

#[tokio::test]
async fn in_any_order_of_prompts_decisions_and_rewinds_no_bill_is_paid_twice() {
    let mut payments = 0;
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let effects = Effects::default();
        let agent = forgetful_clerk(&effects);
        let chat = Conversation::new();
        let mut prompts: Vec<String> = Vec::new();
        for step in 0..14 {
            let new = format!("{} {step}", ["pay", "settle", "hello"][random.usize(..3)]);
            let call = random.choice(chat.pending());
            match (random.usize(..6), call) {
                (0 | 1, Some(call)) if !call.repeats_unknown_outcome() => {
                    chat.approve(call.id()).await.unwrap()
                }
                (2, Some(call)) => chat.deny(call.id(), "no").await.unwrap(),
                (3 | 4, _) if !prompts.is_empty() => {
                    let kept = random.usize(..prompts.len());
                    let prompt = if random.bool() {
                        new
                    } else {
                        prompts[kept].clone()
                    };
                    chat.rewind(kept, &*prompt).await.unwrap();
                    prompts.truncate(kept);
                    prompts.push(prompt);
                }
                _ => {
                    chat.push(&*new).await.unwrap();
                    prompts.push(new);
                }
            }
            match random.usize(..4) {
                0 => {}
                1 => drop(agent.step(&chat).await.unwrap()),
                _ => drop(agent.resume(&chat).await.unwrap()),
            }

            let mut read = chat.messages();
            read.retain(|message| message.role() == Role::User && !message.is_from_fellow());
            assert_eq!(texts(&read), prompts, "seed {seed}");
            let page = json!(View::new().messages(&chat));
            let messages = page.as_array().unwrap().iter();
            let shown = messages.clone().filter(|message| message["role"] == "user");
            let shown: Vec<_> = shown
                .map(|message| message["parts"][0]["text"].as_str().unwrap())
                .collect();
            assert_eq!(shown, prompts, "seed {seed}");
            let parts = messages.flat_map(|message| message["parts"].as_array().unwrap());
            let asked = parts.filter(|part| part["state"] == "approval-requested");
            assert_eq!(asked.count(), chat.pending().len(), "seed {seed}: {page}");
        }
        let mut paid = effects.list();
        let count = paid.len();
        paid.sort();
        paid.dedup();
        assert_eq!(paid.len(), count, "seed {seed}: {:?}", effects.list());
        payments += count;
    }
    assert!(payments > 150, "{payments}");
}
