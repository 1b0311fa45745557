//! Why a command cannot be used.

use super::Command;
use crate::{
    command::state::{Need, States},
    error::Error,
    message::is_legal_name,
    text::nearest_first,
};

impl Command {
    /// Whether a model can be offered this command.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let flaw = match &self.0.flaw {
            _ if !is_legal_name(self.name()) => {
                "providers take only names of 1 to 64 ASCII letters, digits, `_` or `-`"
            }
            Some(flaw) => flaw,
            None => return self.check_distinct_by(),
        };
        Err(Error::setup(format!(
            "the command `{}` cannot be used: {flaw}",
            self.name()
        )))
    }

    /// Whether each name in `distinct_by` is a field of the input.
    fn check_distinct_by(&self) -> Result<(), Error> {
        let fields = self.spec().parameters()["properties"].as_object();
        let fields = || fields.into_iter().flat_map(|fields| fields.keys());
        let mut names = self.0.distinct_by.iter();
        let Some(unknown) = names.find(|name| !fields().any(|field| field == *name)) else {
            return Ok(());
        };
        let known = nearest_first(unknown, fields().map(String::as_str));
        Err(Error::setup(format!(
            "the command `{}` is `distinct_by` the field `{unknown}`, which its input does not \
             have. Its fields are: {}",
            self.name(),
            known.join(", ")
        )))
    }

    pub(crate) fn check_needs(&self, states: &States) -> Result<(), Error> {
        let is_met = |need: &Need| states.meets(need) || self.0.own_states.meets(need);
        let unmet = self.0.needs.iter().find(|need| !is_met(need));
        unmet.map_or(Ok(()), |need| Err(Error::setup(need.unmet(self.name()))))
    }
}
