//! Answers a policy's ask: by `--yes`, by an earlier "always", or at the terminal.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
    sync::Arc,
    time::Duration,
};

use tokio::sync::Mutex;

use super::{always, system::keyboard};
use crate::{Conversation, PendingCall, WaitingFor, builtins::Workspace, policy::Approval};

/// A batch counts as complete when no further call has been asked about for this long.
const BATCH_GAP: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Approver(Arc<Shared>);

struct Shared {
    says_yes: bool,
    workspace: Workspace,
    /// A custom command with a built-in's name may do something else.
    custom_names: Vec<String>,
    /// Calls that run together may ask together, so this is held for as long as a question is open.
    answers: Mutex<Answers>,
}

#[derive(Default)]
struct Answers {
    /// What the user has allowed for the rest of the run.
    always: HashSet<String>,
    /// The calls of a batch that was shown, by their ids, with the answer.
    in_advance: HashMap<String, (PendingCall, Approval)>,
}

impl Approver {
    pub(super) fn new(says_yes: bool, workspace: Workspace, custom_names: Vec<String>) -> Self {
        Self(Arc::new(Shared {
            says_yes,
            workspace,
            custom_names,
            answers: Mutex::default(),
        }))
    }

    /// Whether anybody is there to answer.
    pub(super) fn can_answer(&self) -> bool {
        self.0.says_yes || keyboard::is_interactive()
    }

    pub(super) async fn decide(self, call: PendingCall, chat: Conversation) -> Approval {
        let mut answers = self.0.answers.lock().await;
        let scope = always::scope_of(&call);
        // Whether to do again what may have been done is for a person to say, each time.
        let needs_person = call.repeats_unknown_outcome();
        if !needs_person && (self.0.says_yes || answers.always.contains(&scope)) {
            return Approval::Approve;
        }
        if !keyboard::is_interactive() {
            return Approval::Later;
        }
        let was_shown = |(shown, _): &(PendingCall, _)| *shown == call;
        if !needs_person && !answers.in_advance.get(call.id()).is_some_and(was_shown) {
            self.ask_about_batch(&call, &chat, &mut answers).await;
        }
        match answers.in_advance.remove(call.id()).filter(was_shown) {
            Some((_, answer)) => answer,
            None => self.ask_about(&call, &mut answers.always).await,
        }
    }

    async fn ask_about(&self, call: &PendingCall, allowed: &mut HashSet<String>) -> Approval {
        let scope = always::scope_of(call);
        let needs_person = call.repeats_unknown_outcome();
        if !needs_person && allowed.contains(&scope) {
            return Approval::Approve;
        }
        let choices = if needs_person {
            "[y/N, or say why not]".to_owned()
        } else {
            format!("[y/N, a = always allow {scope} in this run, or say why not]")
        };
        let answer = keyboard::ask(format!("{} {choices}", self.question(call))).await;
        match answer.to_lowercase().as_str() {
            "" | "n" | "no" => false.into(),
            "a" | "always" if needs_person => false.into(),
            "a" | "always" => {
                allowed.insert(scope);
                Approval::Approve
            }
            yes if keyboard::is_yes(yes) => Approval::Approve,
            _ => Approval::Deny(format!("the user declined: {answer}")),
        }
    }

    /// Asks once about all the calls that a script or a handler has made side by side with this one.
    async fn ask_about_batch(
        &self,
        call: &PendingCall,
        chat: &Conversation,
        answers: &mut Answers,
    ) {
        if call.within().is_empty() {
            return;
        }
        let mut batch = complete_batch(call, chat).await;
        batch.retain(|other| !answers.always.contains(&always::scope_of(other)));
        let count = batch.len();
        if count < 2 {
            return;
        }
        let mut question = String::new();
        for (call, number) in batch.iter().zip(1..) {
            let _ = writeln!(question, "({number} of {count}) {}", self.question(call));
        }
        let _ = write!(
            question,
            "Allow all {count} calls? [y/N, o = one by one, or say why not]"
        );
        let typed = keyboard::ask(question).await;
        let answer = match typed.to_lowercase().as_str() {
            "" | "n" | "no" => Some(false.into()),
            "o" | "one" | "one by one" => None,
            yes if keyboard::is_yes(yes) || matches!(yes, "a" | "all") => Some(Approval::Approve),
            _ => Some(Approval::Deny(format!("the user declined: {typed}"))),
        };
        // The calls reach the approver in any order, so they are all asked about here, as listed.
        for call in batch {
            let answer = match &answer {
                Some(answer) => answer.clone(),
                None => self.ask_about(&call, &mut answers.always).await,
            };
            let id = call.id().to_owned();
            answers.in_advance.insert(id, (call, answer));
        }
    }

    /// The policies' question, after the diff or the command line. Without those, it has the whole
    /// arguments.
    pub(super) fn question(&self, call: &PendingCall) -> String {
        let problem = call.problem().map(|problem| format!("{problem}\n"));
        let reason = problem.unwrap_or_default() + call.reason();
        let arguments = call.arguments().to_string();
        let is_built_in = !self.0.custom_names.iter().any(|name| name == call.name());
        if is_built_in && let Some(preview) = self.0.workspace.preview(call) {
            format!("{preview}\n{}", reason.replace(&arguments, "the above"))
        } else if reason.contains(&arguments) {
            reason
        } else {
            format!("{} {arguments}\n{reason}", call.name())
        }
    }
}

/// Whether one answer may cover this call and others. A repeat is looked at by itself.
pub(super) fn may_be_in_a_batch(call: &PendingCall) -> bool {
    call.waiting_for() == WaitingFor::Approval && !call.repeats_unknown_outcome()
}

async fn complete_batch(first: &PendingCall, chat: &Conversation) -> Vec<PendingCall> {
    let mut known = 0;
    loop {
        let mut batch = chat.pending();
        batch.retain(|call| may_be_in_a_batch(call) && call.within() == first.within());
        if batch.len() <= known {
            return batch;
        }
        known = batch.len();
        tokio::time::sleep(BATCH_GAP).await;
    }
}
