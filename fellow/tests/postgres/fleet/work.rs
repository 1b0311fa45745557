//! The work of each conversation: an effect, one that needs an approval, and a job that has one before
//! its sleep and its signal, and one after. The prompt is the conversation's id, `WAVE-NUMBER`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use fellow::{
    Agent, Call, Client, Context, Error, Message, Reply, Request, Role, State, command, commands,
    policy::{Decision, Invocation},
};
use serde_json::json;
use tokio::time::sleep;

use super::ledger::{Fact, Ledger};

pub(super) const EFFECTS_EACH: usize = 4;
pub(super) const NEEDS_APPROVAL: usize = 1;
pub(super) const SIGNAL: &str = "exported";
const HOUR: Duration = Duration::from_secs(3600);

/// One effect of each conversation of a wave does not end until the test makes this file. So however
/// slow the machine, a blow falls on calls that are under way.
pub(super) fn gate(folder: &Path, wave: usize) -> PathBuf {
    folder.join(format!("gate-{wave}"))
}

pub(super) fn wave_of(id: &str) -> usize {
    id.split_once('-').unwrap().0.parse().unwrap()
}

pub(super) fn agent(folder: &Path, ledger: Ledger) -> Agent {
    Agent::builder(Model)
        .commands(commands![effect, job])
        .policy_for("effect", ask_for_one)
        .state(ledger)
        .state(folder.to_owned())
        .build()
        .unwrap()
}

/// Makes its calls in turn, and never one again.
struct Model;

#[fellow::async_trait]
impl Client for Model {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        sleep(Duration::from_millis(fastrand::u64(..40))).await;
        let messages = request.messages().iter();
        let call = match messages.filter(|it| it.role() == Role::Assistant).count() {
            number @ 0..2 => Call::new("", "effect", json!({"number": number}).to_string()),
            2 => Call::new("", "job", "{}"),
            _ => return Ok(Reply::new(Message::assistant("done"))),
        };
        Ok(Reply::new(Message::assistant("").with_call(call)))
    }
}

fn ask_for_one(call: &Invocation, _: &Context) -> Decision {
    match call.input::<EffectInput>().map(|input| input.number) {
        Some(NEEDS_APPROVAL) => Decision::ask("Pay?").expires_in(HOUR),
        _ => Decision::Allow,
    }
}

#[fellow::input]
struct EffectInput {
    /// Which of the conversation's effects this is
    number: usize,
}

/// Does something that must never be done twice.
#[command(distinct_by = "number")]
async fn effect(
    args: EffectInput,
    context: &Context,
    ledger: State<Ledger>,
    folder: State<PathBuf>,
) -> String {
    let id = context.task();
    let wave = wave_of(&id);
    let number = args.number;
    sleep(Duration::from_millis(fastrand::u64(..20))).await;
    ledger.note(Fact::Effect { id, number });
    if number == wave % EFFECTS_EACH {
        let process = std::process::id();
        ledger.note(Fact::AtGate { wave, process });
        while !gate(&folder, wave).exists() {
            sleep(Duration::from_millis(10)).await;
        }
    }
    sleep(Duration::from_millis(fastrand::u64(..60))).await;
    format!("did {number}")
}

/// Goes on whatever becomes of its effects, as the model does.
#[command(resumable)]
async fn job(context: &Context) -> Result<String, Error> {
    let _ = context.call("effect", json!({"number": 2})).await;
    context.sleep(Duration::from_millis(300)).await?;
    let heard = context.wait_for(SIGNAL, HOUR).await?;
    let _ = context.call("effect", json!({"number": 3})).await;
    Ok(format!("heard {}", heard.unwrap_or_default()))
}
