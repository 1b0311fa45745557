//! An agent as a command of another.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Agent, Event, Stop, driver, model::Model};
use crate::{
    command::{Command, CommandError, Context, MAX_DEPTH, Rules},
    error::ErrorKind,
};

#[derive(Deserialize, JsonSchema)]
struct Delegation {
    /// The whole task, with all that is needed for it: the agent sees nothing else
    task: String,
}

impl Agent {
    /// This agent as a command with one field, `task`. Each call is a run in a conversation of its
    /// own, and its answer is the result.
    ///
    /// The run counts toward the caller's usage and limits, shows in the caller's stream as
    /// [`Event::Nested`], and is cancelled with it. The caller's state, approver, `map_output` and
    /// policies for every command apply inside. Nothing there can wait for a later run: an ask with
    /// no approver is denied.
    pub fn into_command(self, name: impl Into<String>, description: impl Into<String>) -> Command {
        let (name, mut agent) = (name.into(), self);
        Arc::make_mut(&mut agent.0)
            .name
            .get_or_insert_with(|| name.as_str().into());
        Command::new(name, description, move |input: Delegation, context| {
            agent.clone().serve(input.task, context)
        })
    }

    async fn serve(self, task: String, context: Context) -> Result<String, CommandError> {
        if context.depth() > MAX_DEPTH {
            return Err(CommandError::new(format!(
                "not run: agents are nested more than {MAX_DEPTH} deep"
            )));
        }
        let emitter = Model::of(&context)
            .map(|parent| parent.emitter.nested(context.call_id()))
            .unwrap_or_default();
        let token = context.token().child_token();
        let mut run = self.run(task);
        inherit(&mut run.settings().rules, &context.scope().rules);
        run.order.parent = Some(context);

        let outcome = match Box::pin(driver::run(run.order, emitter.clone(), token)).await {
            Ok(outcome) => outcome,
            Err(error) if error.kind() == ErrorKind::Command => {
                return Err(CommandError::fatal(error.to_string()).with_source(error));
            }
            Err(error) => {
                return Err(
                    CommandError::new(format!("the agent failed: {error}")).with_source(error)
                );
            }
        };
        emitter.emit(|| Event::End {
            outcome: Box::new(outcome.clone()),
        });
        match (outcome.stop(), outcome.text()) {
            (Stop::Finished, answer) => Ok(answer.to_owned()),
            (stop, "") => Err(CommandError::new(format!(
                "the agent stopped early: {stop}"
            ))),
            (stop, text) => Err(CommandError::new(format!(
                "the agent stopped early: {stop}. It last said: {text}"
            ))),
        }
    }
}

fn inherit(rules: &mut Rules, outer: &Rules) {
    rules.registry.inherit_general_policies(&outer.registry);
    rules.states.inherit(&outer.states);
    rules.approver = outer.approver.clone().or(rules.approver.take());
    rules.trace_content |= outer.trace_content;
    rules.map_output = match (rules.map_output.take(), outer.map_output.clone()) {
        (Some(own), Some(outer)) => {
            Some(Arc::new(move |name, output| outer(name, own(name, output))))
        }
        (own, outer) => own.or(outer),
    };
}
