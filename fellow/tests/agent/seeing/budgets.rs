//! The host's own account of what requests use.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    Agent, Budget, CommandError, Context, Conversation, Error, ErrorKind, Spent, Stop, Usage,
    command, commands,
};
use serde_json::json;
use tokio::time::sleep;

use crate::fixtures::*;

/// Each tenant's tokens.
#[derive(Clone)]
pub(super) struct Tokens {
    used: Arc<Mutex<BTreeMap<String, u64>>>,
    limit: u64,
}

impl Tokens {
    pub(super) fn up_to(limit: u64) -> Self {
        let used = Arc::default();
        Self { used, limit }
    }

    fn of(&self, tenant: &str) -> u64 {
        self.used.lock().unwrap().get(tenant).copied().unwrap_or(0)
    }
}

fn tenant_of(chat: &Conversation) -> String {
    chat.metadata().remove("tenant").unwrap_or_default()
}

#[fellow::async_trait]
impl Budget for Tokens {
    async fn allows(&self, chat: &Conversation) -> Result<bool, CommandError> {
        Ok(self.of(&tenant_of(chat)) < self.limit)
    }

    async fn charge(&self, chat: &Conversation, spent: &Spent) -> Result<(), CommandError> {
        sleep(Duration::from_secs(1)).await;
        *self
            .used
            .lock()
            .unwrap()
            .entry(tenant_of(chat))
            .or_default() += spent.usage().total_tokens();
        Ok(())
    }
}

/// Thinks it over.
#[command(read_only)]
async fn ponder(context: &Context) -> Result<String, Error> {
    context.ask("Why?").await
}

async fn chat_of(tenant: &str) -> Conversation {
    let chat = Conversation::new();
    chat.set_metadata("tenant", tenant).await.unwrap();
    chat
}

#[tokio::test(start_paused = true)]
async fn it_hears_of_steps_sub_agents_side_questions_and_summaries() {
    let used = |reply: fellow::Reply, tokens| Ok(reply.with_usage(Usage::new(0, tokens)));
    let helper = Agent::builder(model(move |_| used(says("Helped."), 10)));
    let client = model(move |request| {
        let has_summary = request
            .messages()
            .iter()
            .any(|it| it.text().contains("In short"));
        match (request.commands().is_empty(), request.instructions()) {
            (true, Some(_)) => used(says("In short."), 1000),
            (true, None) => used(says("Because. ".repeat(500)), 100),
            _ if has_summary => used(says("Done."), 1),
            _ if request.messages().len() == 1 => {
                used(calls([("helper", json!({"task": "Go."}))]), 1)
            }
            _ => used(calls([("ponder", json!({}))]), 1),
        }
    });
    let budget = Tokens::up_to(u64::MAX);
    let agent = Agent::builder(client)
        .commands(commands![ponder])
        .commands(helper.build().unwrap().into_command("helper", "Helps."))
        .context_budget(2_500)
        .budget(budget.clone());
    let chat = chat_of("acme").await;
    let outcome = agent
        .build()
        .unwrap()
        .run("Go.")
        .conversation(&chat)
        .await
        .unwrap();

    assert_eq!(outcome.stop(), Stop::Finished);
    assert_eq!(budget.of("acme"), chat.usage().total_tokens());
    let digits = budget.of("acme").to_string();
    assert!(
        digits.len() == 4 && !digits.contains('0'),
        "one kind of request is missing in {digits}"
    );
}

#[tokio::test(start_paused = true)]
async fn it_refuses_the_next_request_of_that_tenant_alone() {
    let ten = Usage::new(9, 1);
    let client = script()
        .reply(calls([("pay", n(1)), ("ponder", json!({}))]).with_usage(ten))
        .text("For the other tenant.")
        .text("Paid.");
    let effects = Effects::default();
    let budget = Tokens::up_to(10);
    let agent = clerk(client.clone(), &effects)
        .commands(commands![ponder])
        .budget(budget.clone());
    let agent = agent.build().unwrap();

    let chat = chat_of("acme").await;
    let outcome = agent.run("Pay.").conversation(&chat).await.unwrap();
    assert_eq!(outcome.stop(), Stop::CostLimit);
    assert_eq!(
        results(&chat),
        ["pay 1 done", "[ERROR] the budget allows no further request"]
    );
    let second = agent
        .run("Hello.")
        .conversation(&chat_of("acme").await)
        .await;
    assert_eq!(
        (second.unwrap().stop(), client.requests().len()),
        (Stop::CostLimit, 1)
    );
    let other = agent
        .run("Hello.")
        .conversation(&chat_of("zenith").await)
        .await;
    assert_eq!(other.unwrap().stop(), Stop::Finished);

    budget.used.lock().unwrap().clear();
    assert_eq!(
        agent.resume(&chat).await.unwrap().finished().unwrap(),
        "Paid."
    );
    assert_eq!(effects.list(), ["pay 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_dropped_while_it_charges_is_still_charged() {
    let budget = Tokens::up_to(100);
    let client = script().reply(says("Hello.").with_usage(Usage::new(7, 0)));
    let agent = Agent::builder(client)
        .budget(budget.clone())
        .build()
        .unwrap();
    let run = tokio::time::timeout(Duration::from_millis(500), agent.run("Hi."));
    run.await.unwrap_err();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(budget.of(""), 7);
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_cannot_tell_ends_the_run_and_loses_no_reply() {
    struct Dollars;
    #[fellow::async_trait]
    impl Budget for Dollars {
        async fn allows(&self, chat: &Conversation) -> Result<bool, CommandError> {
            match tenant_of(chat).as_str() {
                "hung" => std::future::pending().await,
                "unknown" => Err("no such tenant".into()),
                _ => Ok(true),
            }
        }

        async fn charge(&self, _: &Conversation, spent: &Spent) -> Result<(), CommandError> {
            spent.cost().ok_or("the model has no price")?;
            Ok(())
        }
    }
    let client = script().text("Hello.");
    let agent = Agent::builder(client.clone())
        .budget(Dollars)
        .build()
        .unwrap();
    let mut chat = Conversation::new();
    for (tenant, why) in [
        ("hung", "it timed out"),
        ("unknown", "no such tenant"),
        ("acme", "the model has no price"),
    ] {
        chat = chat_of(tenant).await;
        let error = agent.run("Hi.").conversation(&chat).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.message()),
            (ErrorKind::Command, &*format!("the budget failed: {why}"))
        );
    }
    assert_eq!(
        agent.resume(&chat).await.unwrap().finished().unwrap(),
        "Hello."
    );
    assert_eq!(client.requests().len(), 1);
}

/// Its database is down for the question with this number.
struct Blip(Mutex<u32>);

#[fellow::async_trait]
impl Budget for Blip {
    async fn allows(&self, _: &Conversation) -> Result<bool, CommandError> {
        let mut questions = self.0.lock().unwrap();
        *questions = questions.wrapping_sub(1);
        if *questions == 0 {
            return Err("the database is down".into());
        }
        Ok(true)
    }

    async fn charge(&self, _: &Conversation, _: &Spent) -> Result<(), CommandError> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_outlasts_a_budget_that_cannot_answer_once_at_any_depth() {
    for question in 1..=4 {
        let effects = Effects::default();
        let helper = clerk(script().call("pay", n(1)).text("Paid."), &effects);
        let client = script().call("helper", json!({"task": "Pay."}));
        let agent = Agent::builder(client.text("Done."))
            .commands(helper.build().unwrap().into_command("helper", "Helps."))
            .budget(Blip(Mutex::new(question)));
        let agent = agent.build().unwrap();
        let store = crate::service::store::SharedStore::default();
        store.open("c").await.push("Go.").await.unwrap();

        let errors = Arc::new(Mutex::new(Vec::new()));
        let seen = errors.clone();
        let worker = fellow::Worker::new(store.clone(), move |chat| agent.resume(chat));
        let worker = worker.on_end(move |_, ended| {
            let error = ended.err().map(|error| error.message().to_owned());
            seen.lock().unwrap().extend(error);
            async {}
        });
        let _worker = worker.spawn();
        sleep(Duration::from_secs(60)).await;

        let chat = store.open("c").await;
        assert_eq!(results(&chat), ["Paid."], "at question {question}");
        assert_eq!(chat.history().pop().unwrap().text(), "Done.");
        assert_eq!(effects.list(), ["pay 1"]);
        let errors = errors.lock().unwrap();
        assert_eq!(*errors, ["the budget failed: the database is down"]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_further_sub_agent_of_a_batch_asks_once_a_request_has_gone_uncounted() {
    struct Uncounted;
    #[fellow::async_trait]
    impl Budget for Uncounted {
        async fn allows(&self, _: &Conversation) -> Result<bool, CommandError> {
            Ok(true)
        }

        async fn charge(&self, _: &Conversation, _: &Spent) -> Result<(), CommandError> {
            Err("the ledger is down".into())
        }
    }
    let helpers_client = script().text("One.").text("Two.").text("Three.");
    let helper = Agent::builder(helpers_client.clone()).budget(Uncounted);
    let batch = |args: Numbered, ctx: Context| async move {
        for task in 0..args.n {
            ctx.call("helper", json!({"task": task.to_string()})).await;
        }
    };
    let helper = helper.build().unwrap().into_command("helper", "Helps.");
    let agent = Agent::builder(script().call("batch", n(3)).text("Done."))
        .commands(helper)
        .commands(fellow::Command::new("batch", "Delegates.", batch));
    let error = agent.build().unwrap().run("Go.").await.unwrap_err();
    assert_eq!(error.message(), "the budget failed: the ledger is down");
    assert!(!error.is_retryable());
    assert_eq!(helpers_client.requests().len(), 1);
}
