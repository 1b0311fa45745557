//! Carries out a run.

use std::{
    future::{pending, poll_fn},
    pin::pin,
    sync::{Arc, OnceLock},
    task::Poll,
};

use futures_util::future::{BoxFuture, select_all};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Event, Outcome, Settings, Start, Stop, compaction,
    decide::{Next, Standing, decide},
    event::Emitter,
    model::Model,
    run::Order,
};
use crate::{
    client::{Finish, Request},
    command::{Context, Scope},
    conversation::{Conversation, Entry, Session},
    error::{Error, ErrorKind},
    trace,
};

pub(super) struct Driver<'a> {
    pub(super) settings: &'a Settings,
    pub(super) session: &'a Session,
    pub(super) model: &'a Model,
    pub(super) context: &'a Context,
    pub(super) conversation: &'a Conversation,
    /// False for a sub-agent, whose conversation nobody could resume.
    pub(super) can_wait: bool,
    halt: &'a OnceLock<Halt>,
    step_limit: (usize, Stop),
    steps: usize,
    overhead: usize,
    pub(super) overflow: Option<Error>,
    /// Whether a side effect's result has been written, but not made durable.
    pub(super) owes_sync: bool,
}

/// Why the run's token was cancelled.
#[derive(Clone, Copy)]
enum Halt {
    Stop(Stop),
    LeaseLost,
}

impl Driver<'_> {
    async fn drive(&mut self) -> Result<(Stop, Option<String>), Error> {
        loop {
            let standing = self.standing()?;
            match self
                .conversation
                .read(|facts| decide(facts, self.settings, &standing))
            {
                Next::Ask => self.ask().await?,
                Next::Call(batch) => self.run_calls(batch).await?,
                Next::Compact(cut) => self.compact(cut).await?,
                Next::Notify(cause, text) => {
                    self.model
                        .emitter
                        .emit(|| Event::Notice { text: text.clone() });
                    self.conversation.add(Entry::Notice { cause, text });
                }
                Next::Finish(answer) => return Ok((Stop::Finished, Some(answer))),
                Next::Stop(stop) => return Ok((stop, None)),
                Next::GiveUp(stop) => {
                    self.conversation.add(Entry::GaveUp);
                    return Ok((stop, None));
                }
                Next::Overflow => return Err(self.too_large()),
            }
            self.session.flush().await?;
            self.let_others_run().await;
        }
    }

    fn standing(&self) -> Result<Standing, Error> {
        self.context.scope().take_fatal()?;
        let halt = match self.halt.get() {
            Some(Halt::LeaseLost) => {
                return Err(Error::new(
                    ErrorKind::Busy,
                    "the run lost its lease on the conversation",
                ));
            }
            Some(&Halt::Stop(stop)) => Some(stop),
            None => self.context.is_cancelled().then_some(Stop::Cancelled),
        };
        let (max_steps, at_limit) = self.step_limit;
        let out_of_tokens = self.model.is_out_of_tokens().then_some(Stop::TokenLimit);
        let limit = out_of_tokens.or((self.steps >= max_steps).then_some(at_limit));
        Ok(Standing {
            halt,
            limit,
            overflowed: self.overflow.is_some(),
            overhead: self.overhead,
        })
    }

    async fn ask(&mut self) -> Result<(), Error> {
        self.settle().await?;
        let messages = self
            .conversation
            .read(|facts| facts.view.messages().clone());
        let request = Request::new(&messages)
            .with_instructions(self.settings.instructions.as_ref())
            .with_commands(self.settings.rules.registry.specs());
        let reply = match self
            .context
            .token()
            .run_until_cancelled(self.model.converse(request))
            .await
        {
            Some(Ok(reply)) => reply,
            Some(Err(error)) if error.kind() == ErrorKind::ContextOverflow => {
                self.overflow = Some(error);
                return Ok(());
            }
            Some(Err(error)) => return Err(error),
            None => return Ok(()),
        };
        drop(messages);
        self.steps += 1;
        let is_refused = matches!(reply.finish(), Finish::Refusal | Finish::ContentFilter);
        let reply = reply.map_message(|message| {
            let message = if is_refused {
                message.with_calls(Vec::new())
            } else {
                message
            };
            self.conversation.read(|facts| facts.admit(message))
        });
        self.model.emitter.emit(|| Event::Replied {
            text: reply.message().text().into_owned(),
            usage: reply.usage(),
        });
        self.conversation.add(Entry::Reply(reply));
        Ok(())
    }

    /// Makes the results of side effects durable before anything is built on them.
    pub(super) async fn settle(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.owes_sync) {
            self.session.sync().await
        } else {
            Ok(())
        }
    }

    /// Gives a stream's reader, a cancellation and other tasks their turn, even if nothing waits.
    pub(super) async fn let_others_run(&self) {
        if self.model.emitter.is_heard() {
            yield_once().await;
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// Unlike tokio's `yield_now`, this does not wait for a poll of the sockets, which is a system call.
fn yield_once() -> impl Future<Output = ()> {
    let mut has_yielded = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

pub(super) async fn run(
    mut order: Order,
    emitter: Emitter,
    token: CancellationToken,
) -> Result<Outcome, Error> {
    let conversation = order.conversation.take().unwrap_or_default();
    let model = Arc::new(Model::new(&order, conversation.clone(), emitter));
    let span = trace::run_span(
        order.settings.name.as_deref(),
        &*order.settings.clients[0],
        conversation.id(),
    );

    let cancel_if_dropped = token.drop_guard_ref();
    let ended = in_session(order, &conversation, &model, &token)
        .instrument(span.clone())
        .await;
    cancel_if_dropped.disarm();

    trace::record_usage(&span, model.usage());
    let (stop, answer, steps) = ended.map_err(|error| {
        trace::record_error(&span, &error);
        error.left_by(conversation.clone(), model.usage())
    })?;
    let last_text = || {
        conversation.read(|facts| Some(facts.last_reply.as_ref()?.message().text().into_owned()))
    };
    let text = answer.or_else(last_text).unwrap_or_default();
    Ok(Outcome::new(stop, text, model.usage(), steps, conversation))
}

async fn in_session(
    mut order: Order,
    conversation: &Conversation,
    model: &Arc<Model>,
    token: &CancellationToken,
) -> Result<(Stop, Option<String>, usize), Error> {
    order.mistake.take().map_or(Ok(()), Err)?;
    if let Some(output) = order.settings.output.clone() {
        output.offer(Arc::make_mut(&mut order.settings))?;
    }
    let Order {
        settings,
        start,
        cancel_on,
        parent,
        ..
    } = order;
    settings
        .rules
        .registry
        .iter()
        .try_for_each(|command| command.check_needs(&settings.rules.states))?;

    let session = Session::open(conversation).await?;
    let work = async {
        let step_limit = match start {
            Start::Prompt(prompt) => session.prompt(prompt, None).await.map(|()| None)?,
            _ if conversation.is_empty() => {
                return Err(Error::setup(
                    "the conversation is empty: start it with `run` or `push`",
                ));
            }
            Start::Resume => None,
            Start::Step => Some((1, Stop::Stepped)),
        };
        let scope = Scope::new(settings.rules.clone(), conversation.clone(), model.clone());
        let context = Context::for_run(scope, token.clone(), parent.as_ref());
        let halt = OnceLock::new();
        let mut driver = Driver {
            settings: &settings,
            session: &session,
            model,
            context: &context,
            conversation,
            can_wait: parent.is_none(),
            halt: &halt,
            step_limit: step_limit.unwrap_or((settings.max_steps, Stop::StepLimit)),
            steps: 0,
            overhead: settings
                .context_budget
                .map_or(0, |_| compaction::overhead(&settings)),
            overflow: None,
            owes_sync: false,
        };
        let (stop, answer) = {
            let mut driving = pin!(driver.drive());
            tokio::select! {
                biased;
                cause = watch(cancel_on, &settings, &context, &session) => {
                    halt.get_or_init(|| cause);
                    token.cancel();
                    driving.await
                }
                ended = &mut driving => ended,
            }?
        };
        Ok((stop, answer, driver.steps))
    };
    let ended = work.await;
    session.close(ended).await
}

/// Completes when something outside the loop ends the run.
async fn watch(
    cancel_on: Vec<BoxFuture<'static, ()>>,
    settings: &Settings,
    context: &Context,
    session: &Session,
) -> Halt {
    let cancelled = async {
        if cancel_on.is_empty() {
            pending().await
        } else {
            drop(select_all(cancel_on).await)
        }
    };
    let out_of_time = async {
        match settings.max_time {
            Some(time) => context.scope().clock.sleep(time).await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        () = session.lost() => Halt::LeaseLost,
        () = cancelled => Halt::Stop(Stop::Cancelled),
        () = out_of_time => Halt::Stop(Stop::TimeLimit),
    }
}
