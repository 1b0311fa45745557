//! What an agent has used in this run, and whether it may use more.

use std::{collections::HashMap, sync::Arc};

use super::state::AgentState;
use crate::{
    client::{Client, Price, Usage},
    error::Error,
    journal::{Spending, Stop},
};

#[derive(Clone, Default)]
pub(super) struct Limits {
    pub(super) max_tokens: Option<u64>,
    pub(super) max_cost: Option<f64>,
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

    pub(super) fn cost_of(self, model: &str, usage: Usage) -> Option<f64> {
        self.price(model)?.cost_of(usage)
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

    pub(super) fn is_out_of_money(self) -> Result<bool, Error> {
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
                let priced = self.cost_of(model, *usage);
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
