//! "Refund the 300 customers who were charged twice, and mail each", with and without a script.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use fellow::{
    Agent, Client, Conversation, Json, Reply, Request, Role, State, command, commands,
    policy::RequireUserConfirmation,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::*;
use crate::bulk::approve_all;

const CUSTOMERS: u32 = 300;
const SCRIPT: &str = "
const charges = await commands.double_charges({});
const results = await Promise.allSettled(charges.map(async ({customer, cents}) => {
  await commands.refund({customer, cents});
  await commands.mail({customer, text: `We charged you twice, and have refunded ${cents} cents.`});
}));
return {refunded: results.filter(it => !it.reason).length, failed: results.flatMap(it => it.reason ?? [])};";

#[derive(Serialize, JsonSchema)]
struct Charge {
    customer: u32,
    email: String,
    cents: u32,
    charged_at: [&'static str; 2],
}

/// Lists the customers who were charged twice.
#[command(read_only)]
fn double_charges() -> Json<Vec<Charge>> {
    let charge = |customer| Charge {
        customer,
        email: format!("customer-{customer}@example.com"),
        cents: 1_000 + customer,
        charged_at: ["2030-01-02T03:04:05Z", "2030-01-02T03:04:09Z"],
    };
    Json((0..CUSTOMERS).map(charge).collect())
}

/// Refunds a customer.
#[command(distinct_by = "customer", concurrency = 8)]
async fn refund(#[arg] customer: u32, #[arg] cents: u32, effects: State<Effects>) -> String {
    effects.add(format!("refund {customer} {cents}"));
    format!("Refunded {cents} cents to customer {customer}.")
}

/// Mails a customer.
#[command(distinct_by = "customer")]
async fn mail(#[arg] customer: u32, #[arg] text: String, effects: State<Effects>) {
    effects.add(format!("mail {customer} {text}"));
}

#[derive(Debug)]
struct Cost {
    requests: usize,
    bytes: usize,
    visits: usize,
}

/// `reply` gets the number of replies so far.
fn measured(
    reply: fn(u32) -> Reply,
    requests: &Arc<AtomicUsize>,
    bytes: &Arc<AtomicUsize>,
) -> impl Client {
    let requests = requests.clone();
    let bytes = bytes.clone();
    model(move |request: Request<'_>| {
        requests.fetch_add(1, SeqCst);
        let tools = request.commands().iter();
        let tools = tools.map(|tool| json!([tool.name(), tool.description(), tool.parameters()]));
        let body = json!([Vec::from_iter(tools), request.messages()]);
        bytes.fetch_add(body.to_string().len(), SeqCst);
        let replies = request
            .messages()
            .iter()
            .filter(|it| it.role() == Role::Assistant);
        Ok(reply(replies.count() as u32))
    })
}

async fn cost_of(reply: fn(u32) -> Reply, scripts: Option<Scripts>) -> Cost {
    let effects = Effects::default();
    let requests = Arc::default();
    let bytes = Arc::default();
    let agent = Agent::builder(measured(reply, &requests, &bytes))
        .commands(commands![double_charges, refund, mail])
        .policy_for("refund", RequireUserConfirmation::default())
        .state(effects.clone());
    let agent = scripts
        .into_iter()
        .fold(agent, AgentBuilder::scripts)
        .build()
        .unwrap();
    let chat = Conversation::new();
    chat.push("Refund the customers who were charged twice, and mail each.")
        .await
        .unwrap();
    let mut visits = 0;
    while !agent.resume(&chat).await.unwrap().pending().is_empty() {
        visits += 1;
        approve_all(&chat).await;
    }
    let mut done = effects.list();
    done.sort();
    done.dedup();
    assert_eq!((done.len(), effects.list().len()), (600, 600));
    Cost {
        requests: requests.load(SeqCst),
        bytes: bytes.load(SeqCst),
        visits,
    }
}

fn forty_calls_a_reply(replies: u32) -> Reply {
    let for_one = |customer: u32| {
        let cents = 1_000 + customer;
        let text = format!("We charged you twice, and have refunded {cents} cents.");
        [
            ("refund", json!({"customer": customer, "cents": cents})),
            ("mail", json!({"customer": customer, "text": text})),
        ]
    };
    match replies {
        0 => calls([("double_charges", json!({}))]),
        1..=15 => calls((20 * (replies - 1)..20 * replies).flat_map(for_one)),
        _ => says("Done."),
    }
}

fn one_script(replies: u32) -> Reply {
    match replies {
        0 => calls([("run_script", json!({"code": SCRIPT}))]),
        _ => says("Done."),
    }
}

#[tokio::test]
async fn a_script_needs_two_requests_one_visit_and_a_hundredth_of_the_bytes() {
    let direct = cost_of(forty_calls_a_reply, None).await;
    let scripted = cost_of(one_script, Some(Scripts::new())).await;
    println!("{direct:?}\n{scripted:?}");
    assert_eq!((direct.requests, direct.visits), (17, 15));
    assert_eq!((scripted.requests, scripted.visits), (2, 1));
    assert!(scripted.bytes * 100 < direct.bytes);
}
