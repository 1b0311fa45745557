//! Finds out whether a call is valid, and what the policies say of it.

use super::{blocking, context::Context, edit, likeness::are_alike};
use crate::{
    command::{
        Command, Purpose, Refusal,
        policy::{Decision, Invocation},
    },
    host_code::host_code,
    journal::{Approved, CallNode, CallState, Stage, Unsettled},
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
    /// The earlier calls with the same command and arguments whose outcome is unknown.
    pub(super) twins: Vec<Unsettled>,
    /// Why the approval that it has does not count.
    pub(super) problem: Option<String>,
}

/// What the journal says of a call's arguments.
#[derive(Default)]
pub(super) struct Written {
    /// What stands in place of the caller's arguments.
    standing: Option<String>,
    /// An approval with other arguments, which nothing has checked yet.
    new_edit: Option<Approved>,
    was_edited: bool,
    has_started: bool,
}

impl Written {
    pub(super) fn of(call: &CallState) -> Self {
        let start = call.start.as_ref();
        let started_with = start.and_then(|start| start.arguments.as_ref());
        let new_edit = match &call.stage {
            Stage::Approved(approval) if approval.arguments.is_some() && start.is_none() => {
                Some(approval.clone())
            }
            _ => None,
        };
        Self {
            standing: started_with.or(call.edited.as_ref()).cloned(),
            new_edit,
            was_edited: call.edited.is_some(),
            has_started: start.is_some(),
        }
    }
}

/// Fails with the result of a call that must not run.
pub(super) async fn check(
    node: &CallNode,
    command: Option<&Command>,
    written: Written,
    context: &Context,
) -> Result<Checked, CommandOutput> {
    let rules = context.rules();
    let Some(command) = command else {
        return Err(CommandOutput::error(
            rules.registry.unknown(node.call().intended_name()),
        ));
    };
    let mut checked = read_arguments(node, command, &written)?;
    let needs = command.check_needs(&rules.states);
    needs.map_err(|error| CommandOutput::error(error.message()))?;
    check_effects(command, context)?;
    if command.is_hosts() && rules.registry.policies_for(command.name()).next().is_some() {
        Box::pin(consult(&mut checked, context)).await?;
    }
    if !written.has_started {
        refuse_twin(&checked.invocation, context)?;
        checked.twins = unsettled_twins(&checked.invocation, context);
    }
    Ok(checked)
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
        is_edited: written.was_edited,
        has_unseen_default: false,
        twins: Vec::new(),
        problem: None,
    };
    let mut problem = None;
    if let Some(Approved {
        shown,
        arguments: Some(edited),
    }) = &written.new_edit
    {
        let edited = edit::without_shown_defaults(edited, shown.arguments(), standing);
        match command.reader().read(&edited) {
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
            Err(refusal) => problem = Some(refusal.message(command.name())),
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

/// Refuses a call that repeats one which waits in the background.
fn refuse_twin(call: &Invocation, context: &Context) -> Result<(), CommandOutput> {
    let shown = context.recorded(|own, facts| {
        let others = facts.calls.background().filter(|_| !own.in_background);
        let alike = others.filter(|other| other.node.call().intended_name() == call.name());
        let shown = alike.filter_map(|other| other.stage.shown().cloned());
        shown.collect::<Vec<_>>()
    });
    let mut shown = shown.iter().flatten();
    if !shown.any(|other| are_alike(other.arguments(), call.arguments())) {
        return Ok(());
    }
    Err(CommandOutput::error(
        "not run: the same call already waits for a person's approval. You will be told its result.",
    ))
}

fn unsettled_twins(call: &Invocation, context: &Context) -> Vec<Unsettled> {
    let command = call.command();
    if command.is_read_only() || command.is_idempotent() && !command.is_resumable() {
        return Vec::new();
    }
    let same_name = context.recorded(|own, facts| {
        let others = facts
            .calls
            .unsettled()
            .filter(|other| other.node.id != own.node.id);
        let same_name = others.filter(|other| other.node.call().intended_name() == call.name());
        same_name.cloned().collect::<Vec<_>>()
    });
    let mut twins = same_name.unwrap_or_default();
    twins.retain(|other| {
        let is_alike = |read| {
            are_alike(
                Invocation::accepted(command, read).arguments(),
                call.arguments(),
            )
        };
        !context.run().is_under_way(&other.node)
            && command.reader().read(other.arguments()).is_ok_and(is_alike)
    });
    twins
}
