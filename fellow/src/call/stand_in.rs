//! What takes the place of the host's handlers in a rehearsal.

use futures_util::future::BoxFuture;

use crate::{
    command::{Command, policy::Invocation},
    journal::CallNode,
    output::CommandOutput,
};

/// It is asked about each call that is valid and has its consent. Sub-agents and Fellow's own
/// commands run as ever.
pub(crate) trait StandIn: Send + Sync {
    /// Whether this call is to get its own handler after all.
    fn lets_run(&self, call: &Invocation) -> bool;

    /// A result that has passed the hooks once already. Without one, the call stays open.
    fn result_of(
        &self,
        node: &CallNode,
        call: &Invocation,
    ) -> BoxFuture<'static, Option<CommandOutput>>;

    /// Whether the run is to make no further request.
    fn has_ended_the_run(&self) -> bool;
}

impl Command {
    /// Whether a call of it ends in the host's own code, which is where a stand-in comes in.
    pub(crate) fn has_hosts_handler(&self) -> bool {
        self.is_hosts() && self.sub_agent().is_none()
    }
}
