//! Answers a policy's ask: by `--yes`, or at the terminal.

use std::thread;

use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, oneshot};

use super::{args::Args, terminal};
use crate::{command::policy::Approval, conversation::PendingCall};

type Approver = fn(PendingCall) -> BoxFuture<'static, Approval>;

/// Calls that run together may ask together, and an answer must belong to one question.
static KEYBOARD: Mutex<()> = Mutex::const_new(());

/// `None` if nobody can answer.
pub(super) fn approver(args: &Args) -> Option<Approver> {
    match args.yes {
        true => Some(|_| Box::pin(async { Approval::Approve })),
        false if terminal::is_interactive() => Some(|call| Box::pin(ask(call))),
        false => None,
    }
}

/// The policies' question, and the whole arguments if it does not quote them.
pub(super) fn question(call: &PendingCall) -> String {
    let (reason, arguments) = (call.reason(), call.arguments().to_string());
    match reason.contains(&arguments) {
        true => reason.to_owned(),
        false => format!("{} {arguments}\n{reason}", call.name()),
    }
}

async fn ask(call: PendingCall) -> Approval {
    let _turn = KEYBOARD.lock().await;
    let (send, answer) = oneshot::channel();
    // Not the runtime's own blocking pool, which would wait for the keyboard when it shuts down.
    thread::spawn(move || {
        send.send(terminal::ask(&format!(
            "{} [y/N, or say why not]",
            question(&call)
        )))
    });
    let answer = answer.await.unwrap_or_default();
    match answer.to_lowercase().as_str() {
        "" | "n" | "no" => false.into(),
        yes if terminal::is_yes(yes) => true.into(),
        _ => Approval::Deny(format!("the user declined: {answer}")),
    }
}
