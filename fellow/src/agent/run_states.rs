//! Makes sure that a run which goes on from another does not act with an agent's default state, such
//! as a default user, where the earlier run had its own.

use crate::{call::Rules, error::Error, journal::Overrides};

/// The names of the types of state that this agent and its sub-agents have.
pub(super) fn defaults_of(rules: &Rules) -> Vec<&'static str> {
    let agents = rules
        .all_commands()
        .iter()
        .filter_map(|command| command.sub_agent());
    let below = agents.flat_map(|agent| defaults_of(&agent.rules));
    rules.states.type_names().chain(below).collect()
}

/// What one run has of the types of state.
#[derive(Default)]
pub(super) struct RunStates {
    /// Those that the host has given it.
    own: Vec<String>,
    /// Those of them that stand in place of an agent's.
    replacing: Vec<String>,
    /// Those that only an agent has.
    defaults: Vec<&'static str>,
}

impl RunStates {
    pub(super) fn new(rules: &Rules, run: &Overrides) -> Self {
        let own = &run.states;
        let mut defaults = defaults_of(rules);
        defaults.retain(|name| !own.iter().any(|own| own == name));
        Self {
            own: own.clone(),
            replacing: run.replaced_states.clone(),
            defaults,
        }
    }

    /// Gives the earlier run's states that this one lacks and does not need.
    ///
    /// A type may have moved to another module since, or have another name. A default that this run
    /// replaces, and that the earlier one did not, is taken to be such a renamed one.
    pub(super) fn check<'a>(&self, earlier: &'a Overrides) -> Result<Vec<&'a String>, Error> {
        let is_among =
            |name: &str, names: &[String]| names.iter().any(|other| is_same_type(name, other));
        let mut new = self
            .replacing
            .iter()
            .filter(|own| !is_among(own, &earlier.states));
        let mut lacking = Vec::new();
        for name in earlier
            .states
            .iter()
            .filter(|name| !is_among(name, &self.own))
        {
            let has_default = self
                .defaults
                .iter()
                .any(|default| is_same_type(name, default));
            let had_replaced_one = earlier.replaced_states.contains(name);
            if had_replaced_one && !has_default && new.next().is_some() {
                continue;
            }
            if has_default || had_replaced_one && !self.defaults.is_empty() {
                return Err(Error::setup(format!(
                    "the run that this goes on from had its own State<{name}>: supply one with `.state(..)`"
                )));
            }
            lacking.push(name);
        }
        Ok(lacking)
    }
}

/// Whether two type names are the same but for their modules.
fn is_same_type(one: &str, other: &str) -> bool {
    fn without_modules(name: &str) -> impl Iterator<Item = &str> {
        let paths =
            name.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | ':' | '{' | '}'));
        paths.filter_map(|path| path.rsplit("::").next())
    }
    without_modules(one).eq(without_modules(other))
}
