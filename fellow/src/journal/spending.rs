//! Tokens and dollars, by model.

use std::collections::BTreeMap;

use crate::client::Usage;

#[derive(Debug, Clone, Default)]
pub(crate) struct Spending {
    pub(crate) total: Usage,
    pub(crate) by_model: BTreeMap<String, Usage>,
    /// The cost of the requests whose cost was known when they were made.
    pub(crate) known_cost: f64,
    /// The usage of the others.
    pub(crate) unpriced: BTreeMap<String, Usage>,
}

impl Spending {
    /// Usage without a model, which is format 1's, counts only toward the total.
    pub(crate) fn add(&mut self, usage: Usage, model: Option<&str>, cost: Option<f64>) {
        self.total += usage;
        let Some(model) = model else { return };
        add_to(&mut self.by_model, model, usage);
        match cost {
            Some(cost) => self.known_cost += cost,
            None => add_to(&mut self.unpriced, model, usage),
        }
    }

    pub(crate) fn cost(&self) -> Option<f64> {
        if !self.unpriced.is_empty() {
            return None;
        }
        Some(self.known_cost)
    }
}

fn add_to(by_model: &mut BTreeMap<String, Usage>, model: &str, usage: Usage) {
    match by_model.get_mut(model) {
        Some(sum) => *sum += usage,
        None => drop(by_model.insert(model.to_owned(), usage)),
    }
}
