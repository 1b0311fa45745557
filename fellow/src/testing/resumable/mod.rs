//! Checks a command's promise that it is resumable.

mod crashing_store;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;

use crate::{
    agent::{Agent, AgentBuilder},
    client::{Client, Reply, Request},
    conversation::Conversation,
    error::Error,
    journal::Entry,
    message::{Call, Message, Role},
    output::Failure,
    sync::lock,
};
use crashing_store::{Crash, CrashingStore};

/// Runs a [resumable](crate::Command::resumable) command to its end, and then again with a crash
/// at each of its nested calls in turn: once before that call's result is stored, and once after.
///
/// `set_up` adds the command, the commands that it calls, and their state. It is used once for each
/// round, so give each fresh state. Approvals are given, and a side question gets a fixed answer.
///
/// # Panics
///
/// If the pass after a crash differs from the one before it, or starts more effects than a run with
/// no crash does. It cannot see an effect that does not go through [`Context::call`].
///
/// ```
/// use fellow::{Context, command, commands, testing::check_resumable};
///
/// /// Pays a month's rent.
/// #[command]
/// fn pay() {}
///
/// /// Pays for two months.
/// #[command(resumable)]
/// async fn catch_up(ctx: &Context) {
///     ctx.call("pay", "{}").await;
///     ctx.call("pay", "{}").await;
/// }
///
/// # #[tokio::main] async fn main() {
/// check_resumable("catch_up", "{}", |agent| agent.commands(commands![catch_up, pay])).await;
/// # }
/// ```
///
/// [`Context::call`]: crate::Context::call
pub async fn check_resumable(
    name: &str,
    arguments: impl Display,
    set_up: impl Fn(AgentBuilder) -> AgentBuilder,
) {
    let call = Call::new("checked", name, arguments.to_string());
    let round = async |crash: Option<Crash>| match Round::run(&call, crash, &set_up).await {
        Ok(round) => round,
        Err(error) => panic!("`{name}` could not be run: {error}"),
    };
    let whole = round(None).await;
    let result = &whole.result;
    assert!(
        whole.results > 0,
        "`{name}` made no nested call. It gave: {result}"
    );

    for result in 0..whole.results {
        for is_stored in [false, true] {
            let crashed = round(Some(Crash { result, is_stored })).await;
            if let Some(fault) = crashed.fault(&whole) {
                panic!(
                    "after a crash at its nested call {}, `{name}` {fault}",
                    result + 1
                );
            }
        }
    }
}

/// What happened in one run of the command, through its crash.
#[derive(Default)]
struct Round {
    /// How often each command was called.
    made: BTreeMap<String, usize>,
    /// For each command, the calls that started an effect under a key of their own.
    started: BTreeMap<String, BTreeSet<String>>,
    /// How many nested calls have a result.
    results: usize,
    /// Whether a result was lost, so that the handler had reason to take another way.
    has_unknown_outcome: bool,
    left_behind: Vec<Call>,
    result: String,
}

impl Round {
    async fn run(
        call: &Call,
        crash: Option<Crash>,
        set_up: impl Fn(AgentBuilder) -> AgentBuilder,
    ) -> Result<Self, Error> {
        let left_behind = Arc::new(Mutex::new(Vec::new()));
        let noted = left_behind.clone();
        let agent = set_up(Agent::builder(Caller(call.clone())))
            .approver(|call| async move { !call.repeats_unknown_outcome() })
            .on_call_left_behind(move |call| lock(&noted).push(call.clone()))
            .build()?;
        let command = agent
            .commands()
            .look_up(call.name())
            .map_err(Error::setup)?;
        if !command.is_resumable() {
            return Err(Error::setup("it is not marked as `resumable`"));
        }

        let store = CrashingStore::new(crash);
        let chat = Conversation::open(store.clone(), "check").await?;
        let first = agent.run("Go.").conversation(&chat).await;
        if !store.restart() {
            first?;
        }
        let chat = Conversation::open(store, "check").await?;
        agent.resume(&chat).await?;
        let left_behind = std::mem::take(&mut *lock(&left_behind));
        Ok(Self {
            left_behind,
            ..Self::of(&chat)
        })
    }

    fn of(chat: &Conversation) -> Self {
        let mut round = Self::default();
        for (record, subject) in &chat.journal().entries {
            let Some(node) = subject.call.as_ref().filter(|call| !call.is_aside) else {
                continue;
            };
            let name = node.call().name().to_owned();
            match &record.entry {
                Entry::CallFinished { message, .. } if node.parent.is_none() => {
                    round.result = message.text().into_owned();
                }
                Entry::CallFinished { failure, .. } => {
                    round.results += 1;
                    round.has_unknown_outcome |= *failure == Some(Failure::Unknown);
                }
                Entry::CallMade { .. } => *round.made.entry(name).or_default() += 1,
                Entry::CallStarted { start, .. }
                    if start.promise.is_none() && start.key.is_none() =>
                {
                    round
                        .started
                        .entry(name)
                        .or_default()
                        .insert(node.id.clone());
                }
                _ => {}
            }
        }
        round
    }

    fn fault(&self, whole: &Self) -> Option<String> {
        if let Some(call) = self.left_behind.first() {
            return Some(format!(
                "did not make the call `{}` {} again. Keep times and random ids out of its \
                 arguments, and let it decide only by what its context gives it.",
                call.name(),
                call.raw_arguments()
            ));
        }
        for (name, ids) in &self.started {
            let usual = whole.started.get(name).map(BTreeSet::len);
            if usual.is_some_and(|usual| ids.len() > usual) {
                return Some(format!(
                    "started `{name}` once more than it does with no crash"
                ));
            }
        }
        if !self.has_unknown_outcome && self.made != whole.made {
            let now = &self.made;
            let usual = &whole.made;
            return Some(format!(
                "made the calls {now:?}, where with no crash it makes {usual:?}"
            ));
        }
        None
    }
}

/// A model that makes the one call, and has a fixed answer to all else.
struct Caller(Call);

#[async_trait]
impl Client for Caller {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let has_called = request
            .messages()
            .iter()
            .any(|message| message.role() == Role::Tool);
        if has_called || request.commands().is_empty() {
            return Ok(Reply::new(Message::assistant("Done.")));
        }
        Ok(Reply::new(Message::assistant("").with_call(self.0.clone())))
    }
}
