//! Tries a changed agent on recorded conversations.

mod commands;
mod matcher;
mod play;
mod recording;
mod report;
mod turn;

use std::{
    collections::BTreeSet,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::{StreamExt, TryStreamExt, future::BoxFuture, stream};

use crate::{
    agent::Run, conversation::Conversation, error::Error, event::timeline::Timeline,
    output::CommandError,
};
use recording::Recording;
pub use report::RehearsalReport;
use turn::Findings;
pub use turn::{EffectChange, RehearsedTurn};

type MakeRun = dyn Fn(&Conversation) -> Run + Send + Sync;
type Check = dyn Fn(RehearsedTurn) -> BoxFuture<'static, Result<(), CommandError>> + Send + Sync;

/// Gives a candidate agent each recorded prompt in turn, with the recorded history before it, and
/// reports which effects would differ. The model is live and the policies run, but no handler does.
///
/// - A call gets the result of its recorded equal, and a question its recorded decision. Only the
///   order of fields, nulls and the spelling of numbers may differ. The notes and the plan that its
///   handler set are set again. What that handler called is not rehearsed, nor are the policies for it.
/// - Sub-agents and scripts do run, and their calls are matched in the same way.
/// - A read may also get the result from another turn, if no effect came between. Without any, it gets
///   an error, unless it is one of the [`live_reads`](Self::live_reads).
/// - An effect without a recorded equal ends its turn. A new question about an effect that has one
///   is approved.
/// - What the user sent during a run is sent after as many replies as it was then, and a run
///   that stops is resumed as often as it was then.
///
/// Each turn is played in a copy in memory, which has the conversation's id and metadata. It keeps
/// the recorded run's subset of commands and limits, but not its instructions or model settings. The
/// agent's approver, budget and `reconcile` fns are not called. Its hooks are, but not for a recorded
/// result, which has passed them before.
///
/// ```
/// use fellow::{Agent, command, commands, testing::{Rehearsal, ScriptedClient}};
///
/// /// Refunds an order.
/// #[command]
/// fn refund(#[arg] dollars: u32) -> String {
///     format!("Refunded ${dollars}.")
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), fellow::Error> {
/// let agent_that_refunds = |dollars: u32| {
///     let client = ScriptedClient::new().call("refund", format!(r#"{{"dollars": {dollars}}}"#));
///     Agent::builder(client.text("Done.")).commands(commands![refund]).build()
/// };
/// let outcome = agent_that_refunds(20)?.run("The lamp is broken.").await?;
///
/// let candidate = agent_that_refunds(25)?;
/// let rehearsal = Rehearsal::new(move |chat| candidate.resume(chat));
/// let report = rehearsal.run(outcome.conversation()).await?;
/// assert_eq!(report.changed_effects().len(), 1);
/// assert!(report.to_string().contains("1 of 1 conversation now calls `refund` with another `dollars`"));
/// # Ok(()) }
/// ```
#[must_use = "a rehearsal does nothing until it is run"]
pub struct Rehearsal {
    make_run: Box<MakeRun>,
    live_reads: BTreeSet<String>,
    checks: Vec<(String, Box<Check>)>,
    concurrency: usize,
    repetitions: usize,
    on_progress: Box<dyn Fn(usize, usize) + Send + Sync>,
}

impl Rehearsal {
    /// `make_run` gives `candidate.resume(chat)`, with whatever state that conversation's runs need,
    /// as for a [`Worker`](crate::Worker).
    pub fn new<T>(make_run: impl Fn(&Conversation) -> Run<T> + Send + Sync + 'static) -> Self {
        Self {
            make_run: Box::new(move |chat| make_run(chat).untyped()),
            live_reads: BTreeSet::new(),
            checks: Vec::new(),
            concurrency: 4,
            repetitions: 1,
            on_progress: Box::new(|_, _| {}),
        }
    }

    /// Lets these read-only commands run when a call has no recorded equal. They then read today's
    /// data. Any other name is an error.
    pub fn live_reads(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.live_reads.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a check of each rehearsed turn, such as a model as judge. An `Err` is the reason why the
    /// turn fails it.
    ///
    /// ```
    /// # use fellow::{Agent, testing::{Rehearsal, ScriptedClient}};
    /// # let candidate = Agent::builder(ScriptedClient::new()).build()?;
    /// let rehearsal = Rehearsal::new(move |chat| candidate.resume(chat)).check("no promises", async |turn| {
    ///     match turn.rehearsed().answer() {
    ///         Some(answer) if answer.contains("guarantee") => Err("it gives a guarantee".into()),
    ///         _ => Ok(()),
    ///     }
    /// });
    /// # Ok::<(), fellow::Error>(())
    /// ```
    pub fn check<F, Fut>(mut self, name: impl Into<String>, check: F) -> Self
    where
        F: Fn(RehearsedTurn) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), CommandError>> + Send + 'static,
    {
        self.checks
            .push((name.into(), Box::new(move |turn| Box::pin(check(turn)))));
        self
    }

    /// Sets how many conversations are rehearsed at once. The default is 4.
    pub fn concurrency(mut self, conversations: usize) -> Self {
        self.concurrency = conversations;
        self
    }

    /// Rehearses each conversation this many times, since a model does not always do the same.
    pub fn repetitions(mut self, times: usize) -> Self {
        self.repetitions = times;
        self
    }

    /// Hears after each turn how many have been rehearsed, and how many there are in all.
    pub fn on_progress(mut self, listener: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.on_progress = Box::new(listener);
        self
    }

    /// Rehearses one conversation, as [`run_all`](Self::run_all) does.
    pub async fn run(&self, chat: &Conversation) -> Result<RehearsalReport, Error> {
        self.run_all(std::slice::from_ref(chat)).await
    }

    /// Rehearses these conversations, and writes to none of them.
    ///
    /// It fails if there is no prompt with a reply among them, and on an error of the set-up, the key or
    /// the quota. Any other error of a run is in the report, as [`EffectChange::Unknown`].
    pub async fn run_all(&self, chats: &[Conversation]) -> Result<RehearsalReport, Error> {
        if self.concurrency == 0 || self.repetitions == 0 {
            return Err(Error::setup(
                "a rehearsal's `concurrency` and `repetitions` must be 1 or more",
            ));
        }
        let recordings: Vec<_> = chats.iter().map(Recording::of).map(Arc::new).collect();
        let turns: usize = recordings
            .iter()
            .map(|recording| recording.turns.len())
            .sum();
        if turns == 0 {
            return Err(Error::setup(
                "there is nothing to rehearse: no prompt in these conversations has a reply",
            ));
        }
        let done = AtomicUsize::new(0);
        let note_progress = || {
            (self.on_progress)(
                done.fetch_add(1, Relaxed) + 1,
                turns.saturating_mul(self.repetitions),
            )
        };

        let mut plays = Vec::new();
        for (place, recording) in recordings.iter().enumerate() {
            for repetition in 0..self.repetitions {
                plays.push(self.rehearse(recording, place, repetition, &note_progress));
            }
        }
        let played = stream::iter(plays).buffer_unordered(self.concurrency);
        let mut turns: Vec<RehearsedTurn> = played.try_concat().await?;
        turns.sort_by_key(|turn| (turn.0.conversation, turn.0.number, turn.0.repetition));
        Ok(RehearsalReport {
            turns,
            repetitions: self.repetitions,
        })
    }

    async fn rehearse(
        &self,
        recording: &Arc<Recording>,
        conversation: usize,
        repetition: usize,
        note_progress: &(dyn Fn() + Sync),
    ) -> Result<Vec<RehearsedTurn>, Error> {
        let mut turns = Vec::new();
        for (number, turn) in recording.turns.iter().enumerate() {
            let played = Box::pin(play::play(self, recording, number)).await?;
            let mut rehearsed = RehearsedTurn(Arc::new(Findings {
                conversation,
                id: recording.id().map(str::to_owned),
                number,
                repetition,
                prompt: turn.prompt.clone(),
                recorded: Timeline::of_part(&recording.entries[turn.positions.clone()]),
                rehearsed: played.timeline,
                changes: played.comparison.changes,
                unreached_effects: played.comparison.unreached_effects,
                unrecorded_reads: played.comparison.unrecorded_reads,
                is_whole: played.is_whole,
                failed_checks: Vec::new(),
            }));
            for (name, check) in &self.checks {
                if let Err(reason) = check(rehearsed.clone()).await {
                    let failed = &mut Arc::make_mut(&mut rehearsed.0).failed_checks;
                    failed.push((name.clone(), reason.to_string()));
                }
            }
            turns.push(rehearsed);
            note_progress();
        }
        Ok(turns)
    }
}

impl fmt::Debug for Rehearsal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rehearsal")
            .field("live_reads", &self.live_reads)
            .field("concurrency", &self.concurrency)
            .field("repetitions", &self.repetitions)
            .finish_non_exhaustive()
    }
}
