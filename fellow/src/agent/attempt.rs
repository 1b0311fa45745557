//! A run that a worker makes, in a conversation that it already holds.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{engine, options::Start, run::Run, spawned::RunControl};
use crate::{
    conversation::{Reception, Session},
    error::{Error, ErrorKind},
    event::Outcome,
    host_code::host_code,
};

pub(crate) struct Attempt {
    pub(crate) reception: Arc<Reception>,
    /// Set if it was asked for, since a run that nobody can read makes no events.
    pub(crate) control: Option<RunControl>,
    /// A panic is an error, and leaves the conversation as a crash would.
    pub(crate) ended: BoxFuture<'static, Result<Outcome, Error>>,
}

impl Run {
    pub(crate) fn into_attempt(self, session: Session, has_readers: bool) -> Attempt {
        let mut options = self.options;
        if matches!(options.start, Start::Prompt(_))
            || !options.conversation.is(session.conversation())
        {
            options.mistake = Some(Error::setup(
                "a worker's run must go on with the conversation that it is given: make it with \
                 `agent.resume(chat)`",
            ));
        }
        options.conversation = session.conversation().clone();
        options.session = Some(Box::new(session));
        if has_readers {
            let (control, running) = RunControl::of(options);
            let feed = control.feed.clone();
            return Attempt {
                reception: control.run.reception.clone(),
                control: Some(control),
                ended: Box::pin(async move {
                    running.await;
                    feed.ended().await
                }),
            };
        }
        let run = options.run_state(None);
        let panicked =
            |panic| Error::new(ErrorKind::Cancelled, format!("the run panicked: {panic}"));
        Attempt {
            reception: run.reception.clone(),
            control: None,
            ended: Box::pin(async move {
                host_code(engine::run(options, run))
                    .await
                    .map_err(panicked)?
            }),
        }
    }
}
