//! What an agent has used in this run, and whether it may use more.

use std::{collections::HashMap, sync::Arc};

use super::{budget::Budget, state::AgentState};
use crate::{
    client::{Client, Price, Usage, listed_cost},
    error::Error,
    journal::{Spending, Stop},
};

#[derive(Clone, Default)]
pub(super) struct Limits {
    pub(super) max_tokens: Option<u64>,
    pub(super) max_cost: Option<f64>,
    pub(super) budget: Option<Arc<dyn Budget>>,
    pub(super) prices: Arc<HashMap<String, Price>>,
}

/// Counts an agent's requests, for it and for every agent above it.
#[derive(Clone, Copy)]
pub(super) struct Meter<'a>(pub(super) &'a AgentState);

impl<'a> Meter<'a> {
    pub(super) fn spent(self) -> Spending {
        self.0.live().spent.clone()
    }

    pub(super) fn count(self, usage: Usage, model: Option<&str>, cost: Option<f64>) {
        for agent in self.0.and_those_above() {
            agent.live().spent.add(usage, model, cost);
        }
    }

    fn price(self, model: &str) -> Option<&'a Price> {
        let mut agents = self.0.and_those_above();
        agents.find_map(|agent| agent.settings.limits.prices.get(model))
    }

    /// By the host's own price if there is one, even one that lacks a rate, and else by the list.
    pub(super) fn cost_of(self, provider: Option<&str>, model: &str, usage: Usage) -> Option<f64> {
        match self.price(model) {
            Some(price) => price.cost_of(usage),
            None => listed_cost(provider, model, usage),
        }
    }

    #[cfg(feature = "prices")]
    pub(super) fn prepare_for(self, client: &dyn Client) {
        if self.price(client.model()).is_none() {
            crate::client::prepare_prices(client.provider());
        }
    }

    pub(super) fn limits_cost(self) -> bool {
        let mut agents = self.0.and_those_above();
        agents.any(|agent| agent.settings.limits.max_cost.is_some())
    }

    /// Fails if there is a limit on cost, and what this client uses could not be priced.
    pub(super) fn check_price(self, client: &dyn Client) -> Result<(), Error> {
        if !self.limits_cost() {
            return Ok(());
        }
        let model = client.model();
        let missing = match self.price(model) {
            None if listed_cost(Some(client.provider()), model, Usage::new(1, 1)).is_some() => {
                return Ok(());
            }
            None => "a price".to_owned(),
            Some(price) => match price.missing_rate(client.cache_use()) {
                Some(rate) => format!("the `{rate}` rate"),
                None => return Ok(()),
            },
        };
        Err(lacks(&missing, model))
    }

    /// The limit that allows no further request, if one has been reached.
    pub(super) fn reached_limit(self) -> Result<Option<Stop>, Error> {
        for agent in self.0.and_those_above() {
            if let Some(limit) = agent.settings.limits.max_tokens
                && agent.live().spent.total.total_tokens() >= limit
            {
                return Ok(Some(Stop::TokenLimit));
            }
        }
        if self.is_out_of_money()? {
            return Ok(Some(Stop::CostLimit));
        }
        Ok(None)
    }

    fn is_out_of_money(self) -> Result<bool, Error> {
        for agent in self.0.and_those_above() {
            if let Some(limit) = agent.settings.limits.max_cost
                && self.recorded_cost(agent)? >= limit
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The cost of all that the journal records of this agent.
    fn recorded_cost(self, agent: &AgentState) -> Result<f64, Error> {
        agent.thread(|thread| {
            let spending = &thread.spending;
            let mut cost = spending.known_cost;
            for (model, usage) in &spending.unpriced {
                // Only the sum is known, so a tier for long prompts errs on the high side.
                let priced = self.cost_of(None, model, *usage);
                cost += priced.ok_or_else(|| lacks("a price with its cache rates", model))?;
            }
            Ok(cost)
        })
    }
}

fn lacks(what: &str, model: &str) -> Error {
    Error::setup(format!(
        "`max_cost` needs {what} for the model `{model}`: set it with `.price({model:?}, ..)`"
    ))
}
