//! Answers a policy's ask: by `--yes`, by an earlier "always", or at the terminal.

use std::{collections::HashSet, sync::Arc};

use tokio::sync::Mutex;

use super::system::keyboard;
use crate::{
    PendingCall,
    builtins::{Workspace, has_shell_syntax, quote},
    policy::Approval,
};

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
        let mut always = self.0.always.lock().await;
        let kind = kind_of(&call);
        // Whether to do again what may have been done is for a person to say, each time.
        let needs_person = call.repeats_unknown_outcome();
        if !needs_person && (self.0.says_yes || always.contains(&kind)) {
            return Approval::Approve;
        }
        if !keyboard::is_interactive() {
            return Approval::Later;
        }
        let choices = if needs_person {
            "[y/N, or say why not]".to_owned()
        } else {
            format!("[y/N, a = always allow {kind} in this run, or say why not]")
        };
        let answer = keyboard::ask(format!("{} {choices}", self.question(&call))).await;
        match answer.to_lowercase().as_str() {
            "" | "n" | "no" => false.into(),
            "a" | "always" if needs_person => false.into(),
            "a" | "always" => {
                always.insert(kind);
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

/// What an "always" to this call covers: the command, or for `run_command` the one program. A line
/// with a shell's syntax, which could run anything, stands for itself alone.
fn kind_of(call: &PendingCall) -> String {
    let arguments = call.arguments();
    let ("run_command", Some(program)) = (call.name(), arguments["program"].as_str()) else {
        return call.name().to_owned();
    };
    let rest = arguments["args"].as_array().into_iter().flatten();
    let mut words = vec![program];
    words.extend(rest.filter_map(|word| word.as_str()));
    let name = program.rsplit(['/', '\\']).next().unwrap_or(program);
    let is_shell = SHELLS.contains(&name.trim_end_matches(".exe"));
    if !is_shell && !words.iter().any(|word| has_shell_syntax(word)) {
        words.truncate(1);
    }
    let line = words.into_iter().map(quote).collect::<Vec<_>>().join(" ");
    match arguments["directory"].as_str() {
        Some(directory) if name != program => format!("`{line}` in {}", quote(directory)),
        _ => format!("`{line}`"),
    }
}

const SHELLS: [&str; 9] = [
    "sh",
    "bash",
    "dash",
    "zsh",
    "fish",
    "env",
    "cmd",
    "powershell",
    "pwsh",
];
