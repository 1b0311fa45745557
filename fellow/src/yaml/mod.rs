//! Reads a config from YAML, and makes an agent of it.

#[cfg(feature = "mcp")]
pub(crate) mod assignment;
mod catalog;
pub(crate) mod client;
mod commands;
#[cfg(feature = "local")]
pub(crate) mod local;
#[cfg(feature = "mcp-oauth")]
mod oauth;
mod parse;
mod places;
#[cfg(feature = "mcp")]
mod servers;
pub(crate) mod variables;
#[cfg(feature = "builtins")]
mod workspace;

use std::path::Path;

pub use catalog::Catalog;

use crate::{
    agent::{Agent, AgentBuilder},
    client::{Client, Price},
    command::Registry,
    config::Config,
    error::Error,
    text_file,
};

const TASK_PLACEHOLDER: &str = "{{TASK}}";

impl Config {
    /// Reads a YAML file. Keys that it does not have keep their defaults.
    ///
    /// An unknown key or a wrong type is an error that names the line. What depends on a
    /// [`Catalog`], such as a command's name or a policy's keys, is checked by
    /// [`agent`](Self::agent).
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        parse::config(&text_file::read(path)?, Some(path.display().to_string()))
    }

    /// Like [`load`](Self::load), from text.
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        parse::config(text, None)
    }

    /// Starts the agent that the config describes, from what is `available`: a [`Registry`], or a
    /// [`Catalog`].
    ///
    /// ```
    /// use fellow::{Config, command, commands};
    ///
    /// /// Tells the time.
    /// #[command(read_only)]
    /// fn clock() -> &'static str {
    ///     "noon"
    /// }
    ///
    /// let config = Config::from_yaml("
    /// ai_client: { client: ollama, config: { model: qwen3 } }
    /// commands: [clock]
    /// planning: { active: no }
    /// ")?;
    /// let agent = config.agent(commands![clock])?.build()?;
    /// assert_eq!(agent.commands().len(), 1);
    /// # Ok::<(), fellow::Error>(())
    /// ```
    pub fn agent(&self, available: impl Into<Catalog>) -> Result<AgentBuilder, Error> {
        let catalog = available.into();
        let commands = commands::enabled(self, &catalog)?;
        self.assemble(client::build(self, &catalog)?, commands, &catalog)
    }

    /// Like [`agent`](Self::agent), with this client in place of the one that the config names.
    pub fn agent_with_client(
        &self,
        client: impl Client,
        available: impl Into<Catalog>,
    ) -> Result<AgentBuilder, Error> {
        let catalog = available.into();
        self.assemble(client, commands::enabled(self, &catalog)?, &catalog)
    }

    /// The commands that the config enables, under its policies. It needs no model.
    pub fn registry(&self, available: impl Into<Catalog>) -> Result<Registry, Error> {
        commands::enabled(self, &available.into())
    }

    fn assemble(
        &self,
        client: impl Client,
        mut commands: Registry,
        catalog: &Catalog,
    ) -> Result<AgentBuilder, Error> {
        let on_demand = commands::take_on_demand(&mut commands, self, catalog);
        let mut instructions = catalog.with_instructions(self.introduction());
        if self.planning.active {
            instructions = format!("{}\n\n{}", instructions.trim_end(), self.planning.prompt);
        }
        let mut builder = Agent::builder(client)
            .commands(commands)
            .commands_on_demand(on_demand)
            .config(self.clone())
            .instructions(instructions)
            .max_steps(self.max_steps());
        if self.scripts {
            builder = self.with_scripts(builder)?;
        }
        match self.max_cost {
            Some(dollars) if dollars >= 0.0 && dollars.is_finite() => {
                builder = builder.max_cost(dollars)
            }
            Some(_) => {
                let problem = "expected a number of dollars, 0 or more, or null for no limit";
                return Err(self.origin.mistake(&["max_cost"], problem));
            }
            None => {}
        }
        for (model, rates) in &self.prices {
            let price = Price::per_million(rates.input, rates.output);
            let price = rates.cache_read.into_iter().fold(price, Price::cache_read);
            let price = rates
                .cache_write
                .into_iter()
                .fold(price, Price::cache_write);
            builder = builder.price(model, price);
        }
        Ok(client::AgentLimits::of(self)?.apply(builder))
    }

    #[cfg(feature = "scripts")]
    fn with_scripts(&self, builder: AgentBuilder) -> Result<AgentBuilder, Error> {
        Ok(builder.scripts(crate::Scripts::new()))
    }

    #[cfg(not(feature = "scripts"))]
    fn with_scripts(&self, _: AgentBuilder) -> Result<AgentBuilder, Error> {
        let problem = "this program was built without Fellow's feature `scripts`";
        Err(self.origin.mistake(&["scripts"], problem))
    }

    pub(crate) fn introduction(&self) -> String {
        let task = self.task().unwrap_or("what the user asks for.");
        self.introduction_prompt.replace(TASK_PLACEHOLDER, task)
    }

    pub(crate) fn max_steps(&self) -> usize {
        self.steps_limit.map_or(usize::MAX, usize::from)
    }
}
