//! What one request has used.

use serde::Serialize;

use super::{Reply, Usage};

/// What one request has used, as a [`Budget`](crate::Budget) hears of it and a
/// [timeline](crate::timeline) shows it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Spent {
    pub(crate) model: Option<String>,
    pub(crate) usage: Usage,
    pub(crate) cost: Option<f64>,
}

impl Spent {
    pub(crate) fn on(reply: &Reply) -> Self {
        Self {
            model: reply.model().map(str::to_owned),
            usage: reply.usage(),
            cost: reply.cost(),
        }
    }

    /// The model that answered. Journal format 1 and imported messages name none.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    /// The tokens.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The cost in dollars, if the provider reported one or the model has a
    /// [price](crate::AgentBuilder::price).
    pub fn cost(&self) -> Option<f64> {
        self.cost
    }
}
