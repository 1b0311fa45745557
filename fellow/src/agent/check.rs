//! Finds the open calls in a store that an agent could not serve.

use std::{collections::BTreeSet, fmt};

use super::handle::Agent;
use crate::{
    call::{may_run_again, why_unservable},
    command::Registry,
    error::Error,
    journal::{CallState, Journal, Stage},
    store::{ConversationQuery, ConversationStatus, Store},
};

/// An open call that an agent could not serve. See [`Agent::check`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blocked {
    conversation_id: String,
    call_id: String,
    name: String,
    reason: String,
}

impl Blocked {
    /// The id of its conversation in the store.
    pub fn conversation_id(&self) -> &str {
        &self.conversation_id
    }

    /// The call's own id.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// The command's name, as it was stored.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What is in the way.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            conversation_id,
            call_id,
            name,
            reason,
        } = self;
        write!(
            f,
            "call {call_id:?} of `{name}` in {conversation_id:?}: {reason}"
        )
    }
}

impl Agent {
    /// The open calls in this store that this agent could not serve, since it lacks their command,
    /// cannot read their arguments, or cannot go on with what they have begun. Run it before a deploy.
    ///
    /// It reads every conversation that is not idle, takes no lease, and runs no handler or policy.
    ///
    /// ```
    /// # async fn deploy(agent: fellow::Agent, store: fellow::FileStore) -> Result<(), fellow::Error> {
    /// for blocked in agent.check(&store).await? {
    ///     eprintln!("This build cannot serve the {blocked}");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn check(&self, store: &impl Store) -> Result<Vec<Blocked>, Error> {
        let mut blocked = Vec::new();
        for id in ids_with_work(store).await? {
            let facts = Journal::load(&id, store.read(&id, 0).await?)?.facts;
            let has_typed_output = facts.root.overrides.output.is_some();
            for call in facts.open_calls() {
                // The command for a typed output is a run's own, and needs no approval.
                if has_typed_output
                    && call.node.parent.is_none()
                    && matches!(call.stage, Stage::Queued | Stage::Made)
                {
                    continue;
                }
                blocked.extend(obstacle(call, self.commands()).map(|reason| Blocked {
                    conversation_id: id.clone(),
                    call_id: call.node.id.clone(),
                    name: call.node.call().name().to_owned(),
                    reason,
                }));
            }
        }
        Ok(blocked)
    }
}

async fn ids_with_work(store: &impl Store) -> Result<BTreeSet<String>, Error> {
    use ConversationStatus::{Halted, Interrupted, Running, Waiting};
    let mut ids = BTreeSet::new();
    for status in [Waiting, Interrupted, Running, Halted] {
        let mut query = Some(ConversationQuery::new().status(status).limit(usize::MAX));
        while let Some(next) = query {
            let page = store.find(&next).await?;
            ids.extend(
                page.conversations()
                    .iter()
                    .map(|found| found.id().to_owned()),
            );
            query = page.next().map(|cursor| next.after(cursor));
        }
    }
    Ok(ids)
}

fn obstacle(call: &CallState, root: &Registry) -> Option<String> {
    let is_decided = matches!(call.stage, Stage::Denied(_) | Stage::Supplied(_));
    if is_decided || call.node.is_a_wait() || call.start.as_ref().is_some_and(|start| start.private)
    {
        return None;
    }
    let commands = root.of_sub_agent(&call.node.agents());
    let Some(command) =
        commands.and_then(|commands| commands.serving(call.node.call().intended_name()))
    else {
        return Some(
            "there is no such command. If it has a new name, give it the old one with `was`"
                .to_owned(),
        );
    };
    let was_promised = call
        .start
        .as_ref()
        .is_some_and(|start| start.promise.is_some());
    if was_promised && !may_run_again(call, Some(command)) {
        return Some(
            "it has started, and its command no longer promises to go on with it".to_owned(),
        );
    }
    why_unservable(call, command)
}
