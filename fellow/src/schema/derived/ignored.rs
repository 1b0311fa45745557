//! Finds fields that serde ignored because a value failed, in a flattened `Option` or in a variant of
//! an untagged enum.
//!
//! That serde dropped a [failure](Failures) proves nothing, since it tries each variant in turn. So a
//! field is sent twice. If its struct had been read to the end, serde now complains of the repeat.

use std::ptr;

use indexmap::IndexMap;

use super::{
    trial::{Trial, wrong_type},
    values,
};
use crate::{
    message::arguments::{Change, Failures, Fields, Tree},
    schema::{
        node::Id,
        problem::{MAX_REASON, Problems, Step},
        shape::{Fuel, Shape},
        types::Types,
    },
    text::excerpt,
};

struct Object<'a> {
    path: Vec<Step<'a>>,
    fields: &'a Fields,
}

impl Object<'_> {
    fn has(&self, name: &str) -> bool {
        self.fields.get(name).is_some_and(|value| !value.is_null())
    }
}

/// Objects that serde treats alike.
struct Group<'a> {
    shape: Shape<'a>,
    objects: Vec<Object<'a>>,
}

/// `failures` are those of decoding the value as it is.
pub(super) fn check(trial: &Trial<'_>, failures: &Failures) -> Result<(), Problems> {
    if failures.refused + failures.mismatched == 0 {
        return Ok(());
    }
    let inquiry = Inquiry {
        trial,
        failures,
        fuel: Fuel::for_value(trial.value, trial.graph),
        bytes: trial.value.footprint(),
    };
    for Group { shape, objects } in groups(trial) {
        // A required field of a plain struct is lost only with the field that holds the struct.
        let names = shape.declared_fields().map(|(name, _)| name);
        let suspects: Vec<&str> = names
            .filter(|name| is_untagged(&shape) || !shape.requires(name))
            .filter(|name| {
                let having = Vec::from_iter(objects.iter().filter(|object| object.has(name)));
                !having.is_empty() && !inquiry.is_read_in_all(&having, name)
            })
            .collect();
        for object in &objects {
            let ignored: Vec<&str> = suspects
                .iter()
                .copied()
                .filter(|name| object.has(name) && inquiry.is_ignored(object, &shape, name))
                .collect();
            if inquiry.fuel.is_used_up() {
                return Err(Problems::too_much_work());
            }
            if !ignored.is_empty() {
                return Err(Problems::one(&object.path, advice(&ignored, failures)));
            }
        }
    }
    Ok(())
}

/// Whether serde tries several variants here. An `Option` is a union too, but of one and null.
fn is_untagged(shape: &Shape<'_>) -> bool {
    let is_variant = |id: &&Id| shape.graph().nodes[**id].types != Types::NULL;
    let mut nodes = shape.nodes();
    nodes.any(|node| node.any_of.iter().filter(is_variant).count() > 1)
}

/// The value's objects by their shape. Which variant of an untagged enum serde goes on to also
/// depends on the fields that an object has.
fn groups<'a>(trial: &Trial<'a>) -> impl Iterator<Item = Group<'a>> {
    let mut groups = IndexMap::new();
    values::for_each(trial.graph, trial.value, &mut |path, shape, value| {
        let Tree::Object(fields) = value else {
            return;
        };
        let path = path.to_vec();
        let object = Object { path, fields };
        let mut names = Vec::new();
        if is_untagged(shape) {
            let declared = shape.declared_fields().map(|(name, _)| name);
            names.extend(declared.filter(|name| object.has(name)));
        }
        let group = groups
            .entry((shape.ids().to_vec(), names))
            .or_insert_with(|| Group {
                shape: shape.clone(),
                objects: Vec::new(),
            });
        group.objects.push(object);
    });
    groups.into_values()
}

struct Inquiry<'a> {
    trial: &'a Trial<'a>,
    failures: &'a Failures,
    fuel: Fuel,
    bytes: usize,
}

impl Inquiry<'_> {
    /// `None` if decoding fails with the change, which shows that the field counts.
    fn after(&self, objects: &[&Object<'_>], name: &str, change: Change<'_>) -> Option<Failures> {
        if !self.fuel.spend(self.bytes) {
            return None;
        }
        let objects = objects.iter().map(|object| ptr::from_ref(object.fields));
        self.trial.with_change(objects, name, change)
    }

    /// A refusal that the repeat forestalls is one of the whole struct, as by `try_from`.
    fn is_read_in_all(&self, objects: &[&Object<'_>], name: &str) -> bool {
        self.after(objects, name, Change::Twice)
            .is_none_or(|now| now.repeated >= objects.len() && now.refused >= self.failures.refused)
    }

    /// Not every type minds a repeat, but one that reads the field minds a wrong type.
    fn is_ignored(&self, object: &Object<'_>, shape: &Shape<'_>, name: &str) -> bool {
        let object = &[object];
        !self.is_read_in_all(object, name)
            && wrong_type(shape, name).is_none_or(|wrong| {
                let now = self.after(object, name, Change::Replaced(&wrong));
                now.is_some_and(|now| now.count() <= self.failures.count())
            })
    }
}

fn advice(ignored: &[&str], failures: &Failures) -> String {
    let advice = format!(
        "`{}` would be ignored, since a value there cannot be read",
        ignored.join("`, `")
    );
    match failures.reasons.join("; ") {
        reasons if reasons.is_empty() => advice,
        reasons => format!("{advice}: {}", excerpt(&reasons, MAX_REASON)),
    }
}
