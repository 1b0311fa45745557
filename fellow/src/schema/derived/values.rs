//! Visits all that is in a valid value, each part with the shape that it fits.

use crate::{
    message::arguments::Tree,
    schema::{
        node::Graph,
        problem::Step,
        shape::{Fuel, Shape},
        validate::problems_in,
    },
};

type Visit<'v, 'a> = dyn FnMut(&[Step<'a>], &Shape<'a>, &'a Tree) + 'v;

pub(super) fn for_each<'a>(graph: &'a Graph, value: &'a Tree, visit: &mut Visit<'_, 'a>) {
    let mut walk = Walk {
        graph,
        path: Vec::new(),
        visit,
    };
    walk.enter(value, Shape::root(graph));
}

struct Walk<'w, 'v, 'a> {
    graph: &'a Graph,
    path: Vec<Step<'a>>,
    visit: &'w mut Visit<'v, 'a>,
}

impl<'a> Walk<'_, '_, 'a> {
    fn enter(&mut self, value: &'a Tree, shape: Shape<'a>) {
        let shape = self.settle(value, shape);
        (self.visit)(&self.path, &shape, value);
        match value {
            Tree::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.step_into(Step::Item(index), item, shape.item(index));
                }
            }
            Tree::Object(fields) => {
                for (name, value) in fields.iter() {
                    if let Some(field) = shape.field(name) {
                        self.step_into(Step::Field(name), value, field);
                    }
                }
            }
            _ => {}
        }
    }

    fn step_into(&mut self, step: Step<'a>, value: &'a Tree, shape: Shape<'a>) {
        self.path.push(step);
        self.enter(value, shape);
        self.path.pop();
    }

    /// The shape with the branch of each union that the value fits first.
    fn settle(&self, value: &Tree, mut shape: Shape<'a>) -> Shape<'a> {
        while let Some(mut options) = shape.options_for(value) {
            if options.len() > 1 {
                let fuel = Fuel::for_value(value, self.graph);
                options.retain(|option| problems_in(value, option, &fuel).is_empty());
            }
            match options.into_iter().next() {
                Some(first) => shape = first,
                None => break,
            }
        }
        shape
    }
}
