//! Finds out whether a call is valid, and what the policies say of it.

use std::time::Duration;

use serde_json::Value;

use super::{blocking, context::Context, edit, gate::Concern, survey::survey, twin::refuse_twin};
use crate::{
    command::{
        Accepted, Command, Purpose, Refusal,
        policy::{Decision, Invocation},
    },
    host_code::host_code,
    journal::{Approved, CallNode, CallState, Stage},
    output::{CommandError, CommandOutput, Failure},
};

/// A call that is valid, and that no policy denies.
pub(super) struct Checked {
    pub(super) invocation: Invocation,
    /// What a person must be asked first.
    pub(super) questions: Vec<String>,
    /// Whether every one of those can wait in the background.
    pub(super) is_for_background: bool,
    /// How soon the first of those expires.
    pub(super) expires_in: Option<Duration>,
    /// The revision of the question whose approval it had when it was checked.
    pub(super) approved_revision: Option<u32>,
    /// Whether its arguments are an approver's.
    pub(super) is_edited: bool,
    /// Whether those get a default that the approver was not shown.
    pub(super) has_unseen_default: bool,
    /// The doubts about earlier calls that may concern it.
    pub(super) concerns: Vec<Concern>,
    /// Why the approval that it has does not count.
    pub(super) problem: Option<String>,
}

/// Why a call must not run, as the result that its caller is to get.
pub(super) enum Objection {
    /// This build has no command that could take it. Another build may.
    CannotServe(CommandOutput),
    Refused(CommandOutput),
}

/// What the journal says of a call's arguments.
#[derive(Default)]
pub(super) struct Written {
    /// What stands in place of the caller's arguments.
    standing: Option<String>,
    /// An approval with other arguments, which nothing has checked yet.
    new_edit: Option<Approved>,
    approved_revision: Option<u32>,
    was_edited: bool,
    has_started: bool,
}

impl Written {
    pub(super) fn of(call: &CallState) -> Self {
        let start = call.start.as_ref();
        let started_with = start.and_then(|start| start.arguments.as_ref());
        let new_edit = match &call.stage {
            Stage::Approved(approval) if approval.arguments.is_some() => Some(approval.clone()),
            _ => None,
        };
        Self {
            standing: started_with.or(call.edited.as_ref()).cloned(),
            new_edit,
            approved_revision: call.stage.approval().map(|it| it.shown.revision()),
            was_edited: call.edited.is_some(),
            has_started: start.is_some(),
        }
    }
}

/// `judged` are arguments that the same policies have let through for the call above this one.
pub(super) async fn check(
    node: &CallNode,
    command: Option<&Command>,
    written: Written,
    judged: Option<&Value>,
    context: &Context,
) -> Result<Checked, Objection> {
    let rules = context.rules();
    let cannot_serve = |why: &str| Objection::CannotServe(CommandOutput::error(why));
    let name = node.call().intended_name();
    let command = command.ok_or_else(|| cannot_serve(&rules.registry.unknown(name)))?;
    let mut checked = read_arguments(node, command, &written).map_err(Objection::CannotServe)?;
    let needs = command.check_needs(&rules.states);
    needs.map_err(|error| cannot_serve(error.message()))?;
    check_effects(command, context).map_err(Objection::Refused)?;

    let is_judged =
        judged.is_some_and(|judged| edit::is_same(judged, checked.invocation.arguments()));
    if !is_judged
        && command.purpose() != Purpose::ResultReader
        && rules.registry.policies_for(command.name()).next().is_some()
    {
        Box::pin(consult(&mut checked, context))
            .await
            .map_err(Objection::Refused)?;
    }
    if !written.has_started {
        refuse_twin(&checked.invocation, context).map_err(Objection::Refused)?;
    }
    if !command.is_read_only() && !command.is_answered_by_host() {
        checked.concerns = survey(&checked.invocation, context.is_private(), context);
    }
    Ok(checked)
}

/// Why this build could not serve an open call, if it could not.
pub(crate) fn why_unservable(call: &CallState, command: &Command) -> Option<String> {
    let read = read_arguments(&call.node, command, &Written::of(call));
    Some(read.err()?.error_message().to_owned())
}

/// Arguments of an approver's that are invalid give way to those that were shown.
fn read_arguments(
    node: &CallNode,
    command: &Command,
    written: &Written,
) -> Result<Checked, CommandOutput> {
    let standing = written.standing.as_deref();
    let standing = standing.unwrap_or(node.call().raw_arguments());
    let checked = |invocation| Checked {
        invocation,
        questions: Vec::new(),
        is_for_background: false,
        expires_in: None,
        approved_revision: written.approved_revision,
        is_edited: written.was_edited,
        has_unseen_default: false,
        concerns: Vec::new(),
        problem: None,
    };
    let mut problem = None;
    if let Some(Approved {
        shown,
        arguments: Some(edited),
    }) = &written.new_edit
    {
        match read_edit(edited, shown.arguments(), standing, written, command) {
            Ok(accepted) => {
                let invocation = Invocation::accepted(command, accepted);
                return Ok(Checked {
                    is_edited: true,
                    has_unseen_default: edit::has_unseen_default(
                        &invocation,
                        shown.arguments(),
                        standing,
                    ),
                    ..checked(invocation)
                });
            }
            Err(fault) => problem = Some(fault),
        }
    }
    if node.lost_arguments {
        return Err(refused(command, &Refusal::cut_off()));
    }
    let read = command.reader().read(standing);
    let accepted = read.map_err(|refusal| refused(command, &refusal))?;
    Ok(Checked {
        problem,
        ..checked(Invocation::accepted(command, accepted))
    })
}

fn read_edit(
    edited: &str,
    shown: &Value,
    standing: &str,
    written: &Written,
    command: &Command,
) -> Result<Accepted, String> {
    if written.has_started {
        return Err("its arguments cannot be changed, since it has started with them".to_owned());
    }
    let edited = edit::without_shown_defaults(edited, shown, standing);
    let read = command.reader().read(&edited);
    read.map_err(|refusal| refusal.message(command.name()))
}

fn refused(command: &Command, refusal: &Refusal) -> CommandOutput {
    let mut message = refusal.message(command.name());
    // The model may never have seen it.
    if command.purpose() == Purpose::OnDemand {
        let schema = command.spec().parameters();
        message += &format!(
            "\nThe schema of its arguments is: {schema}\nNothing has run. Correct the arguments \
             yourself, and call it again now."
        );
    }
    CommandOutput::error(message)
}

fn check_effects(command: &Command, context: &Context) -> Result<(), CommandOutput> {
    // Each call of a script comes here itself.
    if command.is_read_only() || command.runs_scripts() {
        return Ok(());
    }
    if context.is_read_only() {
        let name = command.name();
        return Err(CommandOutput::error(format!(
            "not run: a read-only command cannot call `{name}`, which has side effects"
        )));
    }
    match blocking::any_straggler(context) {
        Some(straggler) => Err(CommandOutput::error(format!(
            "not run: {straggler} is still running"
        ))),
        None => Ok(()),
    }
}

/// Runs a call's policies. It fails with the first denial, and else notes what they want asked.
async fn consult(checked: &mut Checked, context: &Context) -> Result<(), CommandOutput> {
    let call = &checked.invocation;
    let policies: Vec<_> = context.rules().registry.policies_for(call.name()).collect();
    let mut must_wait_here = false;
    for policy in policies {
        let decision = tokio::select! {
            biased;
            decision = host_code(async { policy.check(call, context).await }) => decision,
            () = context.time_is_up_for(call.command()) => {
                return Err(CommandOutput::denied("a policy timed out"));
            }
        };
        let decision = decision
            .map_err(|panic| CommandOutput::denied(&format!("a policy panicked: {panic}")))?
            .map_err(failed_policy)?;
        let question = match decision {
            Decision::Allow => continue,
            Decision::Deny(reason) => return Err(CommandOutput::denied(&reason)),
            Decision::AskInBackground(question) => question,
            Decision::Ask(question) => {
                must_wait_here = true;
                question
            }
            Decision::Expiring {
                question,
                in_background,
                expires_in,
            } => {
                must_wait_here |= !in_background;
                checked.expires_in =
                    Some(expires_in.min(checked.expires_in.unwrap_or(Duration::MAX)));
                question
            }
        };
        if !checked.questions.contains(&question) {
            checked.questions.push(question);
        }
    }
    checked.is_for_background = !checked.questions.is_empty() && !must_wait_here;
    Ok(())
}

fn failed_policy(error: CommandError) -> CommandOutput {
    let message = format!("denied: a policy failed: {error}");
    let mut output = CommandOutput::from(CommandError { message, ..error });
    output.failure = Some(Failure::Denied);
    output
}
