//! Sets up an agent.

use std::{sync::Arc, time::Duration};

use super::{
    budget::Budget,
    handle::Agent,
    settings::{Settings, bytes_in},
};
use crate::{
    call::Rules,
    client::{Client, Price},
    command::{
        Command, Hook, Registry,
        policy::{AnyPolicy, Approval},
    },
    config::Config,
    error::Error,
    journal::PendingCall,
    message::Call,
    output::CommandOutput,
};

/// Sets up an [`Agent`].
///
/// ```
/// use fellow::{Agent, testing::ScriptedClient};
///
/// let agent = Agent::builder(ScriptedClient::new())
///     .instructions("Be brief.")
///     .max_steps(20)
///     .build()?;
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct AgentBuilder(pub(crate) Settings);

impl Agent {
    /// Starts an agent that asks this model.
    pub fn builder(client: impl Client) -> AgentBuilder {
        AgentBuilder(Settings::new(vec![Arc::new(client)], Rules::default()))
    }
}

impl AgentBuilder {
    /// Sets the system message of every request.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.0.set_instructions(instructions.into());
        self
    }

    /// Adds commands, with their policies. One with the name of an earlier one replaces it.
    pub fn commands(mut self, commands: impl Into<Registry>) -> Self {
        self.0.rules.registry.merge(commands.into());
        self
    }

    /// Supplies the [`State`](crate::State) of this type to every run.
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.0.rules.states.insert(state);
        self
    }

    /// Sets what commands get from [`Context::config`](crate::Context::config).
    pub fn config(mut self, config: Config) -> Self {
        self.0.rules.config = Arc::new(config);
        self
    }

    /// Adds a policy for every command.
    pub fn policy<Kind>(mut self, policy: impl AnyPolicy<Kind>) -> Self {
        self.0.rules.registry.policy(policy);
        self
    }

    /// Adds a policy for the command of this name.
    pub fn policy_for<Kind>(
        mut self,
        name: impl Into<String>,
        policy: impl AnyPolicy<Kind>,
    ) -> Self {
        self.0.rules.registry.policy_for(name, policy);
        self
    }

    /// Sets who answers when a policy asks. The run waits in place, and no timeout runs meanwhile.
    ///
    /// Without an approver, the run ends as [waiting](crate::Stop::Waiting).
    ///
    /// ```
    /// # let builder = fellow::Agent::builder(fellow::testing::ScriptedClient::new());
    /// builder.approver(|call| async move { call.name() != "delete_file" });
    /// ```
    pub fn approver<F, Fut>(mut self, approver: F) -> Self
    where
        F: Fn(PendingCall) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: Into<Approval>> + Send + 'static,
    {
        self.0.rules.set_approver(approver);
        self
    }

    /// Changes every result, given its command's name, before it is cut, stored, sent or shown.
    /// What commands log passes through it too. It is the short way to add a [`Hook`] that has only
    /// [`map_output`](Hook::map_output), so several apply in order.
    ///
    /// ```
    /// # let builder = fellow::Agent::builder(fellow::testing::ScriptedClient::new());
    /// builder.map_output(|_, output| output.map_text(|text| text.replace("hunter2", "***")));
    /// ```
    pub fn map_output(
        mut self,
        map: impl Fn(&str, CommandOutput) -> CommandOutput + Send + Sync + 'static,
    ) -> Self {
        self.0.rules.map_output(map);
        self
    }

    /// Adds a hook, which runs after those that were added before it.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.0.rules.hooks.push(Arc::new(hook));
        self
    }

    /// Sets how many bytes of a result's text a model gets, as its head and tail. The default is 32 KiB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.0.rules.max_output = bytes;
        self
    }

    /// Sets how many bytes of a result that is cut are stored with the conversation, where the model
    /// can reach them through `read_result`. The default is 8 MiB. With 0 there is no `read_result`.
    ///
    /// The text is stored after [`map_output`](Self::map_output), in the result's own record. If
    /// your store limits the size of a record, stay below that. Once it is stored, an open
    /// conversation drops the text from memory, and reads it back on demand. A fork reads it from
    /// its origin until the fork is stored itself.
    ///
    /// If you have a command named `read_result`, yours stays, and nothing is kept.
    pub fn max_kept_output(mut self, bytes: usize) -> Self {
        self.0.rules.max_kept_output = bytes;
        self
    }

    /// Sets how long a call may take, unless its command says otherwise. The default is 10 minutes.
    pub fn call_timeout(mut self, timeout: Duration) -> Self {
        self.0.rules.timeout = timeout;
        self
    }

    /// Sets how many neighbouring read-only calls run at once. The default is 16.
    pub fn max_parallel_calls(mut self, calls: usize) -> Self {
        self.0.max_parallel_calls = calls.max(1);
        self
    }

    /// Sets how many calls one reply may have. None of a longer one runs, and the model is asked
    /// again. The default is 1,000.
    pub fn max_calls_per_reply(mut self, calls: usize) -> Self {
        self.0.max_calls_per_reply = calls;
        self
    }

    /// Sets how many replies one run may get. The default is 50.
    pub fn max_steps(mut self, steps: usize) -> Self {
        self.0.max_steps = steps;
        self
    }

    /// Sets how many tokens, in and out, one run may use. It is checked before each request, so the
    /// last one may go past it.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.0.limits.max_tokens = Some(tokens);
        self
    }

    /// Sets what the model of this name costs. It also holds for sub-agents that have no price of
    /// their own. It wins over the list of the feature `prices`, and a cost that the provider
    /// reports wins over both.
    ///
    /// ```
    /// # let builder = fellow::Agent::builder(fellow::testing::ScriptedClient::new());
    /// let price = fellow::Price::per_million(3.0, 15.0).cache_read(0.3).cache_write(3.75);
    /// builder.price("claude-sonnet-5-5", price).max_cost(2.0);
    /// ```
    pub fn price(mut self, model: impl Into<String>, price: Price) -> Self {
        Arc::make_mut(&mut self.0.limits.prices).insert(model.into(), price);
        self
    }

    /// Sets how many dollars a conversation may cost, over all its runs. It is checked before each
    /// request, so the last one may go past it.
    ///
    /// Every model that the agent or a sub-agent may ask then needs a [price](Self::price), with the
    /// cache rates that its provider charges, unless the feature `prices` lists it. A run without
    /// one fails before its first request.
    ///
    /// Usage that was stored in journal format 1 names no model, and does not count.
    pub fn max_cost(mut self, dollars: f64) -> Self {
        self.0.limits.max_cost = Some(dollars);
        self
    }

    /// Sets the [`Budget`] that hears of each request, also in sub-agents, and can refuse the next.
    pub fn budget(mut self, budget: impl Budget) -> Self {
        self.0.limits.budget = Some(Arc::new(budget));
        self
    }

    /// Sets how long one run may take. What is then under way is cancelled.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.0.max_time = Some(time);
        self
    }

    /// Sets how often a failed request is tried again with each client. The default is 3.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.0.max_retries = retries;
        self
    }

    /// Adds a client for when those before it have failed. It then serves the rest of that run.
    /// It is not asked when a provider's filter or policy has refused the task.
    pub fn fallback(mut self, client: impl Client) -> Self {
        self.0.clients.push(Arc::new(client));
        self
    }

    /// Summarizes the oldest turns whenever a request would have more tokens than this. One result
    /// may then take a quarter of it.
    ///
    /// Without a budget, that happens only when the provider reports an overflow.
    ///
    /// A summary never parts a call from its result. If the model refuses to write it, or it is cut
    /// off, Fellow asks once more. If that fails too, a run that is only past its budget goes on
    /// without a summary, and tries again after 2 steps, then after 4, and so on.
    ///
    /// Some messages are never summarized, such as the instructions. If they take more than three
    /// quarters of the budget, Fellow lets a request pass the budget, so that the turns have half a
    /// budget's room. Otherwise it would summarize after every step.
    ///
    /// If the last turn alone is too large, Fellow halves whatever is largest until it fits. It
    /// sends only the start and the end of long results and arguments, or leaves out images and
    /// documents.
    pub fn context_budget(mut self, tokens: u64) -> Self {
        self.0.context_budget = Some(tokens);
        self
    }

    /// Sets how many tokens the summary may reach before it is itself summarized. The default is an
    /// eighth of the [context budget](Self::context_budget), and the most is a quarter.
    pub fn summary_budget(mut self, tokens: u64) -> Self {
        self.0.summary_budget = Some(tokens);
        self
    }

    /// Sets whether the same call with the same result earns a warning in three replies, and stops
    /// the run in six. It is on by default; turn it off for a model that polls.
    pub fn detect_loops(mut self, detect: bool) -> Self {
        self.0.detect_loops = detect;
        self
    }

    /// Names the agent in traces.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = Some(name.into().into());
        self
    }

    /// Sets whether spans record prompts, replies, arguments and results. It is off by default.
    pub fn trace_content(mut self, record: bool) -> Self {
        self.0.rules.trace_content = record;
        self
    }

    pub(crate) fn on_call_left_behind(
        mut self,
        listener: impl Fn(&Call) + Send + Sync + 'static,
    ) -> Self {
        self.0.rules.on_call_left_behind = Some(Arc::new(listener));
        self
    }

    /// The agent. It fails if providers would refuse a command's name or schema, or if a policy
    /// names no command.
    pub fn build(mut self) -> Result<Agent, Error> {
        if let Some(runner) = self.0.script_runner.take() {
            let registry = &mut self.0.rules.registry;
            if registry.get(runner.name()).is_some_and(Command::is_hosts) {
                return Err(Error::setup(
                    "scripts need the name `run_script`: rename the command that has it",
                ));
            }
            registry.add(runner);
        }
        self.0.rules.registry.check()?;
        if self
            .0
            .limits
            .max_cost
            .is_some_and(|cost| cost.is_nan() || cost < 0.0)
        {
            return Err(Error::setup("`max_cost` must be zero or more"));
        }
        if let Some(budget) = self.0.context_budget {
            self.0.rules.max_output = self.0.rules.max_output.min(bytes_in(budget / 4));
        }
        Ok(Agent(Arc::new(self.0)))
    }
}
