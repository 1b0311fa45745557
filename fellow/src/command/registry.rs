//! A set of commands, with the policies that guard them.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::{Arc, OnceLock},
};

use indexmap::IndexMap;

use super::{
    definition::{Command, Purpose},
    input::CallArguments,
    policy::{AnyPolicy, Policy, check_fields},
    search::Index,
};
use crate::{
    call::Context,
    client::CommandSpec,
    error::Error,
    output::CommandOutput,
    text::{excerpt, nearest_first},
};

const MAX_SUGGESTED: usize = 50;
const MAX_SUGGESTED_ON_DEMAND: usize = 5;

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
    /// The policies for commands that have not been added yet.
    early_policies: IndexMap<String, Vec<Arc<dyn Policy>>>,
    /// For a name, the commands that were denied it, and that its policies guard too.
    namesakes: HashMap<String, HashSet<String>>,
    general_policies: Vec<Arc<dyn Policy>>,
    specs: OnceLock<Vec<CommandSpec>>,
    index: OnceLock<Arc<Index>>,
}

impl Contents {
    fn own_policies(&self, name: &str) -> Option<&Vec<Arc<dyn Policy>>> {
        match self.commands.get(name) {
            Some(command) => Some(&command.0.policies),
            None => self.early_policies.get(name),
        }
    }

    fn guard_namesakes(&mut self, name: &str) {
        let Some(namesakes) = self.namesakes.get(name) else {
            return;
        };
        let policies = self.own_policies(name).cloned().unwrap_or_default();
        for namesake in namesakes {
            if let Some(command) = self.commands.get_mut(namesake) {
                add_missing(&mut Arc::make_mut(&mut command.0).policies, &policies);
            }
        }
    }
}

impl Registry {
    /// A registry with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    fn edit(&mut self) -> &mut Contents {
        let contents = Arc::make_mut(&mut self.0);
        contents.specs.take();
        contents.index.take();
        contents
    }

    /// Adds a command. One of the same name is replaced in its place: that is how a built-in is
    /// overridden. The new command keeps the old one's policies, is [internal](Command::internal) if
    /// that was, and reaches it by a [call](Context::call) of its own name.
    pub fn add(&mut self, mut command: Command) -> &mut Self {
        let contents = self.edit();
        let name = command.name().to_owned();
        if let Some(replaced) = contents.commands.get(&name)
            && replaced.0.input_id != command.0.input_id
            && command.0.replaced.is_none()
        {
            command = command.wrapping(replaced.clone());
        }
        if contents
            .commands
            .get(&name)
            .is_some_and(Command::is_internal)
        {
            command = command.internal();
        }
        let mut policies = match contents.commands.get(&name) {
            Some(replaced) => {
                let own = replaced.0.policies.iter();
                own.chain(&replaced.0.override_policy).cloned().collect()
            }
            None => contents
                .early_policies
                .shift_remove(&name)
                .unwrap_or_default(),
        };
        let command = if policies.is_empty() {
            command
        } else {
            add_missing(&mut policies, &command.0.policies);
            command.edit(|definition| definition.policies = policies)
        };
        let denied_name = command.0.denied_name.clone();
        contents.commands.insert(name.clone(), command);
        contents.guard_namesakes(&name);
        if let Some(denied) = denied_name {
            let namesakes = contents.namesakes.entry(denied.clone()).or_default();
            namesakes.insert(name);
            contents.guard_namesakes(&denied);
        }
        self
    }

    /// Adds all commands and policies of another registry. Its policies for every command then
    /// apply to these too.
    pub fn merge(&mut self, other: Registry) -> &mut Self {
        let other = Arc::unwrap_or_clone(other.0);
        self.extend(other.commands.into_values());
        self.edit().general_policies.extend(other.general_policies);
        for (name, policies) in other.early_policies {
            self.change_policies(name, |own| own.extend(policies));
        }
        self
    }

    /// The same commands under the same policies, each named `{prefix}_{name}`.
    #[must_use]
    pub fn prefixed(mut self, prefix: &str) -> Self {
        let contents = self.edit();
        let commands = std::mem::take(&mut contents.commands);
        let early_policies = std::mem::take(&mut contents.early_policies);
        contents.namesakes.clear();
        for (name, policies) in early_policies {
            self.change_policies(format!("{prefix}_{name}"), |own| *own = policies);
        }
        for (name, command) in commands {
            let command = command.edit(|definition| {
                let denied = definition.denied_name.take();
                definition.denied_name = denied.map(|denied| format!("{prefix}_{denied}"));
            });
            self.add(command.renamed(format!("{prefix}_{name}")));
        }
        self
    }

    /// Takes out a command, which keeps its own policies.
    pub fn remove(&mut self, name: &str) -> Option<Command> {
        let contents = self.edit();
        contents.early_policies.shift_remove(name);
        contents.commands.shift_remove(name)
    }

    /// The commands with these names, in this registry's order and under the same policies. A name
    /// that is not registered is an error that suggests the nearest. The
    /// [internal](Command::internal) commands stay too.
    pub fn subset(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut kept = HashSet::new();
        let mut has_any_on_demand = false;
        let mut has_any_for_scripts = false;
        for name in names {
            let command = self.look_up(name.as_ref()).map_err(Error::setup)?;
            has_any_on_demand |= command.purpose() == Purpose::OnDemand && !command.is_internal();
            has_any_for_scripts |= command.is_for_scripts();
            kept.insert(command.name());
        }
        let mut subset = self.clone();
        subset.edit().commands.retain(|name, command| {
            let is_needed = match command.purpose() {
                Purpose::Finder | Purpose::Dispatcher => has_any_on_demand,
                Purpose::Scripts => has_any_for_scripts,
                _ => command.is_internal(),
            };
            is_needed || kept.contains(name.as_str())
        });
        Ok(subset)
    }

    /// Adds a policy for every command. These run after a command's own.
    pub fn policy<Kind>(&mut self, policy: impl AnyPolicy<Kind>) -> &mut Self {
        self.edit().general_policies.push(Arc::new(policy));
        self
    }

    /// Adds a policy for the command of this name. It stays with the command, in whichever registry
    /// that is put. It also guards an MCP tool that was renamed because it could not have this name.
    pub fn policy_for<Kind>(
        &mut self,
        name: impl Into<String>,
        policy: impl AnyPolicy<Kind>,
    ) -> &mut Self {
        self.change_policies(name.into(), |own| own.push(Arc::new(policy)));
        self
    }

    /// Takes away a command's own policies. Those for every command stay.
    pub fn clear_policies_for(&mut self, name: &str) -> &mut Self {
        self.change_policies(name.to_owned(), Vec::clear);
        self.edit().early_policies.shift_remove(name);
        self
    }

    fn change_policies(&mut self, name: String, change: impl FnOnce(&mut Vec<Arc<dyn Policy>>)) {
        let contents = self.edit();
        match contents.commands.get_mut(&name) {
            Some(command) => change(&mut Arc::make_mut(&mut command.0).policies),
            None => change(contents.early_policies.entry(name.clone()).or_default()),
        }
        contents.guard_namesakes(&name);
    }

    /// Runs one call with no model, through the same checks and policies as a model's.
    ///
    /// `arguments` is JSON: a text, a `serde_json::Value` or [`Json(value)`](crate::Json). It cannot fail or panic: every
    /// failure is a result that starts `[ERROR]`. A policy's ask is a denial, unless the context
    /// has an [approver](crate::ContextBuilder::approver).
    pub fn call<A: CallArguments>(
        &self,
        name: &str,
        arguments: A,
        context: &Context,
    ) -> impl Future<Output = CommandOutput> + Send + use<A> {
        context.call_in(self, name, arguments.to_string())
    }

    /// The policies that a call to this command must pass, in the order in which they run.
    pub fn policies_for(&self, name: &str) -> impl Iterator<Item = &dyn Policy> + use<'_> {
        let own = self.0.own_policies(name).into_iter().flatten();
        // Fellow's own commands only lead to the host's, each of which passes these.
        let is_hosts = self.get(name).is_none_or(Command::is_hosts);
        let general = self.0.general_policies.iter().filter(move |_| is_hosts);
        own.chain(general).map(Arc::as_ref)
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

    /// At most `limit` commands that match the query, the best first.
    ///
    /// It compares the stems of English words in each command's name, description and fields, and
    /// ranks by BM25. A command whose name is the query comes first. The first search builds an
    /// index, which clones of the registry share.
    ///
    /// Words of other languages match by their start, or by pieces of two or three characters. It
    /// knows no synonyms, and does not translate.
    ///
    /// ```
    /// /// Gives the money for an order back.
    /// #[fellow::command]
    /// fn refund_order() {}
    ///
    /// let registry = fellow::commands![refund_order];
    /// assert_eq!(registry.search("refunding orders", 5)[0].name(), "refund_order");
    /// ```
    pub fn search(&self, query: &str, limit: usize) -> Vec<&Command> {
        let build = || Arc::new(Index::of(self.iter().map(Command::spec)));
        let ranked = self.0.index.get_or_init(build).rank(query);
        let named = self.0.commands.get_index_of(query.trim());
        let others = ranked
            .into_iter()
            .filter(|position| Some(*position) != named);
        let best = named.into_iter().chain(others).take(limit);
        best.map(|position| &self.0.commands[position]).collect()
    }

    /// Changes the command of this name in its place, which is no override. It must keep its name.
    #[cfg_attr(not(feature = "yaml"), allow(dead_code))]
    pub(crate) fn update(&mut self, name: &str, change: impl FnOnce(Command) -> Command) {
        if let Some(command) = self.edit().commands.get_mut(name) {
            *command = change(command.clone());
        }
    }

    /// The host's commands, under the same policies, all with this purpose.
    pub(crate) fn with_purpose(mut self, purpose: Purpose) -> Self {
        let commands = &mut self.edit().commands;
        commands.retain(|_, command| command.is_hosts());
        for command in commands.values_mut() {
            *command = command.clone().with_purpose(purpose);
        }
        self
    }

    pub(crate) fn has(&self, purpose: Purpose) -> bool {
        self.iter().any(|command| command.purpose() == purpose)
    }

    pub(crate) fn look_up(&self, name: &str) -> Result<&Command, String> {
        self.get(name).ok_or_else(|| self.unknown(name))
    }

    /// The command for a stored call of this name: the one that has it, or the only one that had.
    pub(crate) fn serving(&self, name: &str) -> Option<&Command> {
        self.get(name).or_else(|| {
            let mut heirs = self
                .iter()
                .filter(|command| command.names().any(|former| former == name));
            heirs.next().filter(|_| heirs.next().is_none())
        })
    }

    /// The commands of the sub-agent that is reached through sub-agents of these stored names.
    pub(crate) fn of_sub_agent(&self, agents: &[String]) -> Option<&Self> {
        agents.iter().try_fold(self, |commands, name| {
            Some(&commands.serving(name)?.sub_agent()?.rules.registry)
        })
    }

    /// The commands that serve these stored names, as far as there are any.
    pub(crate) fn subset_serving(&self, names: &[String]) -> Result<Self, Error> {
        let served = names.iter().filter_map(|name| self.serving(name));
        self.subset(served.map(Command::name))
    }

    /// What to say of a name that no command has.
    pub(crate) fn unknown(&self, name: &str) -> String {
        let visible = self.iter().filter(|command| !command.is_internal());
        let names = nearest_first(name, visible.map(Command::name));
        if self.has(Purpose::Finder) {
            return format!(
                "unknown command `{}`. The nearest names are: {}. Do not ask the user which: \
                     your next reply is a call of find_commands, with words for what you want to do.",
                excerpt(name, 100),
                names[..names.len().min(MAX_SUGGESTED_ON_DEMAND)].join(", ")
            );
        }
        let (listed, others) = names.split_at(names.len().min(MAX_SUGGESTED));
        let known = match (listed.join(", "), others.len()) {
            (listed, _) if listed.is_empty() => "There are no commands.".to_owned(),
            (listed, 0) => format!("The commands, nearest first, are: {listed}."),
            (listed, more) => {
                format!("The commands, nearest first, are: {listed}, and {more} more.")
            }
        };
        format!("unknown command `{}`. {known}", excerpt(name, 100))
    }

    /// What every request says about the commands.
    pub(crate) fn specs(&self) -> &[CommandSpec] {
        self.0.specs.get_or_init(|| {
            let specs = self.listed().map(|command| match command.purpose() {
                #[cfg(feature = "scripts")]
                Purpose::Scripts => super::declarations::with_those_of(self, command.spec()),
                _ => command.spec().clone(),
            });
            specs.collect()
        })
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = &Command> {
        self.iter()
            .filter(|command| command.purpose() != Purpose::OnDemand && !command.is_internal())
    }

    pub(crate) fn inherit_general_policies(&mut self, outer: &Self) {
        self.edit()
            .general_policies
            .extend(outer.0.general_policies.iter().cloned());
    }

    /// Whether a model can be offered every command, and every policy has its command.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.iter().try_for_each(Command::check)?;
        check_fields(self, &self.0.general_policies)?;
        let must_be_found =
            |command: &Command| command.purpose() == Purpose::OnDemand && !command.is_internal();
        if self.iter().any(must_be_found)
            && !(self.has(Purpose::Finder) && self.has(Purpose::Dispatcher))
        {
            return Err(Error::setup(
                "commands on demand must be added with `commands_on_demand`, which needs the names \
                 `find_commands` and `call_command`: rename any command that has one of them",
            ));
        }
        self.0
            .early_policies
            .keys()
            .filter(|name| !self.0.namesakes.contains_key(*name))
            .try_for_each(|name| match self.look_up(name) {
                Ok(_) => Ok(()),
                Err(unknown) => Err(Error::setup(format!("a policy is set for an {unknown}"))),
            })
    }
}

fn add_missing(policies: &mut Vec<Arc<dyn Policy>>, more: &[Arc<dyn Policy>]) {
    for policy in more {
        if !policies.iter().any(|known| Arc::ptr_eq(known, policy)) {
            policies.push(policy.clone());
        }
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
/// If a command is in a module of the same name, list it by its path, since the name alone means
/// the module.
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
    ($($command:expr),* $(,)?) => {
        <$crate::Registry as ::core::iter::FromIterator<$crate::Command>>::from_iter([
            $($crate::__private::listed_command!($command)),*
        ])
    };
}
