//! How a host reaches a run that is under way.

use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

use crate::{
    conversation::{Writer, check_prompt},
    error::Error,
    journal::Entry,
    message::Message,
    sync::lock,
};

#[derive(Default)]
pub(super) struct Control {
    pub(super) cancel: CancellationToken,
    pub(super) stop: CancellationToken,
    steering: Mutex<Steering>,
}

enum Steering {
    /// The run does not hold its conversation yet.
    Early(Vec<Message>),
    Open(Writer),
    Closed,
}

impl Default for Steering {
    fn default() -> Self {
        Self::Early(Vec::new())
    }
}

impl Control {
    /// Gives the message back if it cannot be recorded.
    pub(super) fn steer(&self, message: Message) -> Option<Message> {
        if check_prompt(&message).is_err() {
            return Some(message);
        }
        let is_taken = match &mut *lock(&self.steering) {
            Steering::Early(early) => {
                early.push(message.clone());
                true
            }
            Steering::Open(writer) => record(writer, message.clone()).is_ok(),
            Steering::Closed => false,
        };
        if is_taken { None } else { Some(message) }
    }

    pub(super) fn open_steering(&self, writer: &Writer) -> Result<(), Error> {
        let mut steering = lock(&self.steering);
        if let Steering::Early(early) =
            std::mem::replace(&mut *steering, Steering::Open(writer.clone()))
        {
            early
                .into_iter()
                .try_for_each(|message| record(writer, message))?;
        }
        Ok(())
    }

    /// Takes no more messages, unless the model has yet to read one. Says whether it has closed.
    pub(super) fn close_steering_if_all_read(&self) -> bool {
        let mut steering = lock(&self.steering);
        if let Steering::Open(writer) = &*steering
            && writer
                .conversation()
                .read(|facts| !facts.root.unread_steering.is_empty())
        {
            return false;
        }
        *steering = Steering::Closed;
        true
    }

    /// Takes no more messages, unless one came before the run began. Says whether it has closed.
    pub(super) fn close_steering_if_none_came(&self) -> bool {
        let mut steering = lock(&self.steering);
        if matches!(&*steering, Steering::Early(early) if !early.is_empty()) {
            return false;
        }
        *steering = Steering::Closed;
        true
    }

    /// Takes no more messages, and gives those that were never recorded.
    pub(super) fn close_steering(&self) -> Vec<Message> {
        match std::mem::replace(&mut *lock(&self.steering), Steering::Closed) {
            Steering::Early(early) => early,
            Steering::Open(_) | Steering::Closed => Vec::new(),
        }
    }
}

fn record(writer: &Writer, message: Message) -> Result<(), Error> {
    writer.check()?;
    writer.add(None, Entry::Steering { message })
}
