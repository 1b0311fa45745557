//! The stages that decide whether a call is valid, and what the policies say of it.

use super::{
    context::Context,
    edit,
    ticket::{Exit, Ticket},
    worker,
};
use crate::{
    command::{
        Command, Purpose, Refusal,
        policy::{Decision, Invocation},
    },
    host_code::host_code,
    journal::Wait,
    output::{CommandError, CommandOutput, Failure},
};

/// A call that is valid, and that no policy denies.
pub(super) struct Checked {
    pub(super) invocation: Invocation,
    /// What a person must be asked first.
    pub(super) questions: Vec<String>,
    /// Whether every one of those can wait in the background.
    pub(super) is_for_background: bool,
    /// Whether its arguments are an approver's.
    pub(super) is_edited: bool,
    /// Whether those get a default that the approver was not shown.
    pub(super) has_unseen_default: bool,
    pub(super) repeats_unknown_outcome: bool,
    /// Why the approval that it has does not count.
    pub(super) problem: Option<String>,
}

pub(super) fn look_up(ticket: &Ticket) -> Result<Command, CommandOutput> {
    let registry = &ticket.context.scope().rules.registry;
    let command = registry.look_up(ticket.node.call().intended_name());
    command.cloned().map_err(CommandOutput::error)
}

/// The inner error says what is wrong with arguments that an approver has just given.
pub(super) async fn arguments_and_policies(
    ticket: &Ticket,
    command: &Command,
) -> Result<Result<Checked, String>, Exit> {
    let progress = &ticket.progress;
    let started_with = progress
        .start
        .as_ref()
        .and_then(|start| start.arguments.as_ref());
    let standing = started_with.or(progress.edited.as_ref());
    let standing = standing.map_or(ticket.node.call().raw_arguments(), String::as_str);
    let new_edit = match &progress.wait {
        Some(Wait::Approved {
            shown,
            arguments: Some(edited),
        }) if progress.start.is_none() => Some(edit::without_shown_defaults(
            edited,
            shown.arguments(),
            standing,
        )),
        _ => None,
    };

    let accepted = match &new_edit {
        Some(edited) => match command.reader().read(edited) {
            Ok(accepted) => accepted,
            Err(refusal) => return Ok(Err(refusal.message(command.name()))),
        },
        None if progress.lost_arguments => return Err(refused(command, &Refusal::cut_off()).into()),
        None => {
            let read = command.reader().read(standing);
            read.map_err(|refusal| refused(command, &refusal))?
        }
    };
    let context = &ticket.context;
    let needs = command.check_needs(&context.scope().rules.states);
    needs.map_err(|error| CommandOutput::error(error.message()))?;
    check_effects(command, context)?;

    let invocation = Invocation::accepted(command, accepted);
    let has_unseen_default = match &progress.wait {
        Some(Wait::Approved { shown, .. }) if new_edit.is_some() => {
            edit::has_unseen_default(&invocation, shown.arguments(), standing)
        }
        _ => false,
    };
    let mut checked = Checked {
        invocation,
        has_unseen_default,
        questions: Vec::new(),
        is_for_background: false,
        is_edited: new_edit.is_some() || progress.edited.is_some(),
        repeats_unknown_outcome: false,
        problem: None,
    };
    let mut policies = context.scope().rules.registry.policies_for(command.name());
    if command.is_hosts() && policies.next().is_some() {
        let consulting = Box::pin(consult(&mut checked, context));
        ticket.unless_cancelled(consulting).await??;
    }
    Ok(Ok(checked))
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
    if command.is_read_only() {
        return Ok(());
    }
    if context.frame.is_read_only {
        let name = command.name();
        return Err(CommandOutput::error(format!(
            "not run: a read-only command cannot call `{name}`, which has side effects"
        )));
    }
    match worker::any_straggler(context) {
        Some(straggler) => Err(CommandOutput::error(format!(
            "not run: {straggler} is still running"
        ))),
        None => Ok(()),
    }
}

/// Runs a call's policies. It fails with the first denial, and else notes what they want asked.
async fn consult(checked: &mut Checked, context: &Context) -> Result<(), CommandOutput> {
    let scope = context.scope();
    let call = &checked.invocation;
    let policies: Vec<_> = scope.rules.registry.policies_for(call.name()).collect();
    let mut must_wait_here = false;
    for policy in policies {
        let decision = tokio::select! {
            biased;
            decision = host_code(async { policy.check(call, context).await }) => decision,
            () = scope.clock.sleep(context.timeout_of(call.command())) => {
                return Err(CommandOutput::denied("a policy timed out"));
            }
        };
        let decision = decision
            .map_err(|panic| CommandOutput::denied(&format!("a policy panicked: {panic}")))?
            .map_err(failed_policy)?;
        must_wait_here |= matches!(decision, Decision::Ask(_));
        match decision {
            Decision::Allow => {}
            Decision::Deny(reason) => return Err(CommandOutput::denied(&reason)),
            Decision::Ask(question) | Decision::AskInBackground(question) => {
                if !checked.questions.contains(&question) {
                    checked.questions.push(question);
                }
            }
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
