//! What an agent has used in this run, and whether it may use more.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use crate::{
    client::{Client, Price, Usage},
    conversation::Conversation,
    error::Error,
    journal::{Spending, Stop},
    sync::lock,
};

#[derive(Clone, Default)]
pub(crate) struct Limits {
    pub(crate) max_tokens: Option<u64>,
    pub(crate) max_cost: Option<f64>,
    pub(crate) prices: Arc<HashMap<String, Price>>,
}

pub(crate) struct Meter {
    limits: Limits,
    conversation: Conversation,
    /// The call that the agent serves, if it is a sub-agent.
    agent: Option<String>,
    outer: Option<Arc<Meter>>,
    spent: Mutex<Spending>,
}

impl Meter {
    pub(crate) fn new(
        limits: Limits,
        conversation: &Conversation,
        agent: Option<&str>,
        outer: Option<Arc<Self>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            limits,
            conversation: conversation.clone(),
            agent: agent.map(str::to_owned),
            outer,
            spent: Mutex::default(),
        })
    }

    /// This meter, and those of the agents above.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.outer.as_deref())
    }

    pub(crate) fn spent(&self) -> Spending {
        lock(&self.spent).clone()
    }

    pub(crate) fn count(&self, usage: Usage, model: Option<&str>, cost: Option<f64>) {
        for meter in self.chain() {
            lock(&meter.spent).add(usage, model, cost);
        }
    }

    fn price(&self, model: &str) -> Option<&Price> {
        self.chain()
            .find_map(|meter| meter.limits.prices.get(model))
    }

    pub(crate) fn cost_of(&self, model: &str, usage: Usage) -> Option<f64> {
        self.price(model)?.cost_of(usage)
    }

    pub(crate) fn limits_cost(&self) -> bool {
        self.chain().any(|meter| meter.limits.max_cost.is_some())
    }

    /// Fails if there is a limit on cost, and what this client uses could not be priced.
    pub(crate) fn check_price(&self, client: &dyn Client) -> Result<(), Error> {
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
    pub(crate) fn reached_limit(&self) -> Result<Option<Stop>, Error> {
        for meter in self.chain() {
            if let Some(limit) = meter.limits.max_tokens
                && lock(&meter.spent).total.total_tokens() >= limit
            {
                return Ok(Some(Stop::TokenLimit));
            }
        }
        if self.is_out_of_money()? {
            return Ok(Some(Stop::CostLimit));
        }
        Ok(None)
    }

    pub(crate) fn is_out_of_money(&self) -> Result<bool, Error> {
        for meter in self.chain() {
            if let Some(limit) = meter.limits.max_cost
                && self.recorded_cost(meter)? >= limit
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The cost of all that the journal records of that meter's agent.
    fn recorded_cost(&self, meter: &Self) -> Result<f64, Error> {
        meter.conversation.read(|facts| {
            let spending = &facts.thread(meter.agent.as_deref()).spending;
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
