//! Answers a policy's ask: by `--yes`, by an earlier "always", or at the terminal.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::Mutex;

use super::{always, system::keyboard};
use crate::{PendingCall, builtins::Workspace, policy::Approval};

#[derive(Clone)]
pub(super) struct Approver(Arc<Shared>);

struct Shared {
    says_yes: bool,
    workspace: Workspace,
    /// A custom command with a built-in's name may do something else.
    custom_names: Vec<String>,
    /// What the user has allowed for the rest of the run. Calls that run together may ask
    /// together, so this is held for as long as a question is open.
    always: Mutex<HashSet<String>>,
}

impl Approver {
    pub(super) fn new(says_yes: bool, workspace: Workspace, custom_names: Vec<String>) -> Self {
        Self(Arc::new(Shared {
            says_yes,
            workspace,
            custom_names,
            always: Mutex::default(),
        }))
    }

    /// Whether anybody is there to answer.
    pub(super) fn can_answer(&self) -> bool {
        self.0.says_yes || keyboard::is_interactive()
    }

    pub(super) async fn decide(self, call: PendingCall) -> Approval {
        let mut allowed = self.0.always.lock().await;
        let scope = always::scope_of(&call);
        // Whether to do again what may have been done is for a person to say, each time.
        let needs_person = call.repeats_unknown_outcome();
        if !needs_person && (self.0.says_yes || allowed.contains(&scope)) {
            return Approval::Approve;
        }
        if !keyboard::is_interactive() {
            return Approval::Later;
        }
        let choices = if needs_person {
            "[y/N, or say why not]".to_owned()
        } else {
            format!("[y/N, a = always allow {scope} in this run, or say why not]")
        };
        let answer = keyboard::ask(format!("{} {choices}", self.question(&call))).await;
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
