//! A set of commands, with the policies that guard them.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;

use super::{Command, CommandOutput, Context, policy::Policy};
use crate::{
    client::CommandSpec,
    error::Error,
    text::{excerpt, nearest_first},
};

const MAX_SUGGESTED: usize = 50;

/// Commands by name, in the order in which they were added, and the policies that guard them.
///
/// [`commands!`](crate::commands) makes one. A clone is cheap.
///
/// ```
/// use fellow::{Context, command, commands};
///
/// /// Tells the time.
/// #[command]
/// fn clock() -> &'static str {
///     "noon"
/// }
///
/// # #[tokio::main] async fn main() {
/// let output = commands![clock].call("clock", "{}", &Context::default()).await;
/// assert_eq!(output.text(), "noon");
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Registry(Arc<Contents>);

#[derive(Clone, Default)]
struct Contents {
    commands: IndexMap<String, Command>,
    own_policies: IndexMap<String, Vec<Arc<dyn Policy>>>,
    general_policies: Vec<Arc<dyn Policy>>,
    specs: OnceLock<Vec<CommandSpec>>,
}

impl Registry {
    /// A registry with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    fn edit(&mut self) -> &mut Contents {
        let contents = Arc::make_mut(&mut self.0);
        contents.specs.take();
        contents
    }

    /// Adds a command. One of the same name is replaced in its place, and its policies stay: that
    /// is how a built-in is overridden.
    pub fn add(&mut self, command: Command) -> &mut Self {
        self.edit()
            .commands
            .insert(command.name().to_owned(), command);
        self
    }

    /// Adds all commands and policies of another registry. Its policies for every command then
    /// apply to these too.
    pub fn merge(&mut self, other: Registry) -> &mut Self {
        let (contents, other) = (self.edit(), Arc::unwrap_or_clone(other.0));
        contents.commands.extend(other.commands);
        contents.general_policies.extend(other.general_policies);
        for (name, policies) in other.own_policies {
            contents
                .own_policies
                .entry(name)
                .or_default()
                .extend(policies);
        }
        self
    }

    /// Takes out a command, and its own policies with it.
    pub fn remove(&mut self, name: &str) -> Option<Command> {
        self.clear_policies_for(name)
            .edit()
            .commands
            .shift_remove(name)
    }

    /// The commands with these names, in this registry's order and under the same policies. A name
    /// that is not registered is an error that suggests the nearest.
    pub fn subset(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut kept = std::collections::HashSet::new();
        for name in names {
            kept.insert(self.look_up(name.as_ref()).map_err(Error::setup)?.name());
        }
        let mut subset = self.clone();
        let contents = subset.edit();
        contents
            .commands
            .retain(|name, _| kept.contains(name.as_str()));
        contents
            .own_policies
            .retain(|name, _| kept.contains(name.as_str()) || self.get(name).is_none());
        Ok(subset)
    }

    /// Adds a policy for every command. These run after a command's own.
    pub fn policy(&mut self, policy: impl Policy) -> &mut Self {
        self.edit().general_policies.push(Arc::new(policy));
        self
    }

    /// Adds a policy for the command of this name.
    pub fn policy_for(&mut self, name: impl Into<String>, policy: impl Policy) -> &mut Self {
        self.edit()
            .own_policies
            .entry(name.into())
            .or_default()
            .push(Arc::new(policy));
        self
    }

    /// Takes away a command's own policies. Those for every command stay.
    pub fn clear_policies_for(&mut self, name: &str) -> &mut Self {
        self.edit().own_policies.shift_remove(name);
        self
    }

    /// The policies that a call to this command must pass, in the order in which they run.
    pub fn policies_for(&self, name: &str) -> impl Iterator<Item = &dyn Policy> + use<'_> {
        let own = self.0.own_policies.get(name).into_iter().flatten();
        own.chain(&self.0.general_policies).map(Arc::as_ref)
    }

    /// The command of this name.
    pub fn get(&self, name: &str) -> Option<&Command> {
        self.0.commands.get(name)
    }

    /// The commands, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Command> {
        self.0.commands.values()
    }

    /// How many commands there are.
    pub fn len(&self) -> usize {
        self.0.commands.len()
    }

    /// Whether there are no commands.
    pub fn is_empty(&self) -> bool {
        self.0.commands.is_empty()
    }

    /// Runs one call with no model, through the same checks and policies as a model's.
    ///
    /// `arguments` is JSON, as text or as a `serde_json::Value`. It cannot fail or panic: every
    /// failure is a result that starts `[ERROR]`. A policy's ask is a denial, unless the context
    /// has an [approver](crate::ContextBuilder::approver).
    pub fn call<A: fmt::Display>(
        &self,
        name: &str,
        arguments: A,
        context: &Context,
    ) -> impl Future<Output = CommandOutput> + Send + use<A> {
        context.with_registry(self).call(name, arguments)
    }

    pub(crate) fn look_up(&self, name: &str) -> Result<&Command, String> {
        self.get(name).ok_or_else(|| {
            let names = nearest_first(name, self.iter().map(Command::name));
            let (listed, others) = names.split_at(names.len().min(MAX_SUGGESTED));
            let known = match (listed.join(", "), others.len()) {
                (listed, _) if listed.is_empty() => "There are no commands.".to_owned(),
                (listed, 0) => format!("The commands, nearest first, are: {listed}."),
                (listed, more) => {
                    format!("The commands, nearest first, are: {listed}, and {more} more.")
                }
            };
            format!("unknown command `{}`. {known}", excerpt(name, 100))
        })
    }

    pub(crate) fn specs(&self) -> &[CommandSpec] {
        self.0
            .specs
            .get_or_init(|| self.iter().map(|command| command.spec().clone()).collect())
    }

    pub(crate) fn inherit_general_policies(&mut self, outer: &Self) {
        self.edit()
            .general_policies
            .extend(outer.0.general_policies.iter().cloned());
    }

    /// Whether a model can be offered every command, and every policy has its command.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.iter().try_for_each(Command::check)?;
        self.0
            .own_policies
            .keys()
            .try_for_each(|name| match self.look_up(name) {
                Ok(_) => Ok(()),
                Err(unknown) => Err(Error::setup(format!("a policy is set for an {unknown}"))),
            })
    }
}

impl From<Command> for Registry {
    fn from(command: Command) -> Self {
        Self::from_iter([command])
    }
}

impl FromIterator<Command> for Registry {
    fn from_iter<I: IntoIterator<Item = Command>>(commands: I) -> Self {
        let mut registry = Self::new();
        registry.extend(commands);
        registry
    }
}

impl Extend<Command> for Registry {
    fn extend<I: IntoIterator<Item = Command>>(&mut self, commands: I) {
        for command in commands {
            self.add(command);
        }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.commands.keys()).finish()
    }
}

/// A [`Registry`] of the fns that have [`#[command]`](macro@crate::command), by name or path.
///
/// ```
/// mod count_word {
///     /// Counts a word.
///     #[fellow::command]
///     pub fn count_word() {}
/// }
///
/// /// Waves.
/// #[fellow::command]
/// fn wave() {}
///
/// let registry = fellow::commands![wave, count_word::count_word];
/// assert_eq!(registry.len(), 2);
/// ```
#[macro_export]
macro_rules! commands {
    ($($command:path),* $(,)?) => {
        <$crate::Registry as ::core::iter::FromIterator<$crate::Command>>::from_iter([
            $(<$command>::command()),*
        ])
    };
}
