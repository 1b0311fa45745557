//! What each conversation in format 2 must do, in whichever store the release has left it.

use std::sync::{Arc, Mutex};

use fellow::{
    Agent, Command, CommandError, Context, Conversation, ConversationQuery,
    ConversationStatus::{self, Halted, Idle, Interrupted, Waiting},
    Stop, Store,
    policy::{Decision, Invocation},
    testing::ScriptedClient,
};
use serde_json::json;

/// What a model does when the conversation goes on.
#[derive(Clone, Copy)]
enum Next {
    Finishes,
    /// It calls this command for this bill, in the turn that was left.
    Retries(&'static str, u32),
    /// It makes that call after a new prompt.
    IsAskedAgain(&'static str, u32),
    SubAgentRetries(u32),
}

use Next::{Finishes, IsAskedAgain, Retries, SubAgentRetries};

/// What comes of it, when every call that was left pending has been approved.
enum Then {
    Does(&'static [&'static str]),
    AsksAboutARepeat,
}

use Then::{AsksAboutARepeat, Does};

/// `settle`, `checkout` and the sub-agent had each paid bill 1 before their second bill.
#[rustfmt::skip]
const CASES: &[(&str, ConversationStatus, Next, Then)] = &[
    ("finished",                  Idle,        IsAskedAgain("pay", 6), Does(&["pay 6"])),
    ("forked",                    Idle,        IsAskedAgain("pay", 1),      Does(&[])),
    ("waiting-in-a-handler",      Waiting,     Finishes,               Does(&["pay 100"])),
    ("waiting-in-a-sub-agent",    Waiting,     Finishes,               Does(&["pay 100"])),
    ("waiting-in-the-background", Waiting,     Finishes,               Does(&["pay 200"])),
    ("approved-in-a-handler",     Interrupted, Finishes,               Does(&["pay 100"])),
    ("in-a-payment",              Interrupted, Retries("pay", 7),      AsksAboutARepeat),
    ("in-an-idempotent-call",     Interrupted, Finishes,               Does(&["file 2"])),
    ("in-a-resumable-handler",    Interrupted, Retries("pay", 2),      AsksAboutARepeat),
    ("in-a-plain-handler",        Interrupted, Retries("checkout", 2), AsksAboutARepeat),
    ("in-a-sub-agent",            Interrupted, SubAgentRetries(2),     AsksAboutARepeat),
    ("stopped",                   Halted,      Finishes,               Does(&["pay 6"])),
    ("cancelled",                 Halted,      Retries("pay", 2),      AsksAboutARepeat),
    ("at-the-step-limit",         Halted,      Finishes,               Does(&[])),
    ("fatal-error",               Halted,      Finishes,               Does(&["pay 6"])),
    ("refused-request",           Halted,      Finishes,               Does(&[])),
    ("provider-down",             Interrupted, Finishes,               Does(&[])),
    ("unknown-outcome",           Idle,        IsAskedAgain("pay", 7), AsksAboutARepeat),
    ("partly-done",               Idle,        IsAskedAgain("checkout", 5), AsksAboutARepeat),
];

type Effects = Arc<Mutex<Vec<String>>>;

#[fellow::input]
struct Bill {
    /// Which one
    n: u32,
    /// How many seconds it takes
    #[serde(default)]
    seconds: u64,
}

fn effect(verb: &'static str, effects: &Effects) -> Command {
    let effects = effects.clone();
    Command::new(verb, "Acts.", move |bill: Bill, _: Context| {
        assert_eq!(bill.seconds, 0);
        effects.lock().unwrap().push(format!("{verb} {}", bill.n));
        async { "done" }
    })
}

fn two_payments(name: &str) -> Command {
    Command::new(name, "Pays two bills.", async |bill: Bill, ctx: Context| {
        ctx.call("pay", json!({"n": 1})).await;
        ctx.call("pay", json!({"n": bill.n})).await
    })
}

fn agent(next: Next, effects: &Effects) -> Agent {
    let calling = |name, bill: u32| ScriptedClient::new().call(name, json!({"n": bill}));
    let (client, clerks_client) = match next {
        Finishes => (ScriptedClient::new(), ScriptedClient::new()),
        Retries(name, bill) | IsAskedAgain(name, bill) => {
            (calling(name, bill), ScriptedClient::new())
        }
        SubAgentRetries(bill) => (ScriptedClient::new(), calling("pay", bill)),
    };
    let clerk = Agent::builder(clerks_client.text("Done.")).commands(effect("pay", effects));
    let screen = Command::from_schema("screen", "Screens.", json!({}), |_, _| async {
        Err::<(), _>(CommandError::fatal("fraud"))
    });
    let ask = |call: &Invocation, _: &Context| match call.arguments()["n"].as_u64() {
        Some(100) if call.name() == "pay" => Decision::ask("Pay?"),
        Some(200) => Decision::ask_in_background("Pay?"),
        _ => Decision::Allow,
    };
    Agent::builder(client.text("Done."))
        .commands(effect("pay", effects))
        .commands(effect("file", effects).idempotent())
        .commands(two_payments("settle").resumable())
        .commands(two_payments("checkout"))
        .commands(screen)
        .commands(clerk.build().unwrap().into_command("clerk", "Pays."))
        .policy(ask)
        .build()
        .unwrap()
}

async fn ids(store: &impl Store, query: ConversationQuery) -> Vec<String> {
    let page = store.find(&query).await.unwrap();
    let found = page.conversations().iter();
    found.map(|found| found.id().to_owned()).collect()
}

pub(crate) async fn each_has_its_status(store: &impl Store) {
    assert_eq!(store.list().await.unwrap().len(), CASES.len());
    for &(id, status, ..) in CASES {
        let found = ids(store, ConversationQuery::new().status(status)).await;
        assert!(found.contains(&id.to_owned()), "{id} is not {status:?}");
    }
    let of_ada = ids(store, ConversationQuery::new().metadata("user", "ada")).await;
    assert_eq!(of_ada, ["forked", "finished"]);
}

pub(crate) async fn each_goes_on(store: &(impl Store + Clone)) {
    for (id, _, next, then) in CASES {
        let written = store.read(id, 0).await.unwrap();
        let chat = Conversation::open(store.clone(), *id).await.unwrap();
        for call in chat.pending() {
            chat.approve(call.id()).await.unwrap();
        }
        let effects = Effects::default();
        let agent = agent(*next, &effects);
        let run = match next {
            IsAskedAgain(..) => agent.run("Once more.").conversation(&chat),
            _ => agent.resume(&chat),
        };
        let outcome = run.await.unwrap_or_else(|error| panic!("{id}: {error}"));

        let done = effects.lock().unwrap().clone();
        match then {
            Does(expected) => {
                assert_eq!(outcome.stop(), Stop::Finished, "{id}");
                assert_eq!(done, *expected, "{id}");
            }
            AsksAboutARepeat => {
                assert_eq!(outcome.stop(), Stop::Waiting, "{id}");
                assert!(outcome.pending()[0].repeats_unknown_outcome(), "{id}");
                assert!(done.iter().all(|it| it == "pay 6"), "{id}: {done:?}");
            }
        }
        assert!(store.read(id, 0).await.unwrap().starts_with(&written));
        let reopened = Conversation::open(store.clone(), *id).await.unwrap();
        assert_eq!(reopened.history(), chat.history(), "{id}");
    }
}
