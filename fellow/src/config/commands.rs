//! The allow-list of commands, and the policies that a config names, in each form that they take.

use std::fmt;

use indexmap::IndexMap;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::{Map, Value, json};

/// The name of the policy that asks, and of the question that a built-in command comes with.
#[cfg(feature = "yaml")]
pub(crate) const ASKING_POLICY: &str = "require_user_confirmation";

const DEFAULT_COMMANDS: [&str; 16] = [
    "view_file",
    "list_files",
    "search_files",
    "list_definitions",
    "get_code",
    "summarize_file",
    "make_plan",
    "create_file",
    "edit_file",
    "replace_in_file",
    "move_file",
    "delete_file",
    "run_command",
    "run_python",
    "run_pytest",
    "pip_install",
];

#[derive(Clone, PartialEq)]
pub(crate) struct CommandList(pub(crate) IndexMap<String, CommandEntry>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a map with keys such as `policies` and `ask`"
)]
pub(crate) struct CommandEntry {
    /// These come before the policies that the command came with. An empty list takes those away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policies: Option<Vec<PolicyEntry>>,
    /// `None` leaves it to the command's MCP server, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) on_demand: Option<bool>,
    /// Whether each call needs an approval. `None` leaves it as the command came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ask: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repeatable: Option<bool>,
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "field_names"
    )]
    pub(crate) distinct_by: Option<Vec<String>>,
}

impl CommandEntry {
    /// This entry, with the other's value for each key that it does not set.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            policies: self.policies.or(other.policies),
            on_demand: self.on_demand.or(other.on_demand),
            ask: self.ask.or(other.ask),
            repeatable: self.repeatable.or(other.repeatable),
            distinct_by: self.distinct_by.or(other.distinct_by),
        }
    }
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct PolicyEntry {
    pub(crate) name: String,
    pub(crate) config: Map<String, Value>,
}

impl Default for CommandList {
    fn default() -> Self {
        let names = DEFAULT_COMMANDS.into_iter();
        Self(
            names
                .map(|name| (name.to_owned(), CommandEntry::default()))
                .collect(),
        )
    }
}

pub(crate) fn default_policies() -> Vec<PolicyEntry> {
    let config = Map::from_iter([
        ("fields".to_owned(), json!(["filepath"])),
        (
            "blacklist".to_owned(),
            json!(["**/.git/*", "**/.fellow/*", "**/.venv/*"]),
        ),
    ]);
    vec![PolicyEntry {
        name: "deny_if_field_in_blacklist".to_owned(),
        config,
    }]
}

/// A key with nothing after it switches no protection off; that takes `[]`.
pub(super) fn default_policies_unless_given<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<PolicyEntry>, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_else(default_policies))
}

/// A list, or names with commas between them, as `#[command]` takes them.
fn field_names<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a field's name, or a list of names")]
    enum Written {
        Text(String),
        List(Vec<String>),
    }
    Ok(Option::deserialize(from)?.map(|written| match written {
        Written::Text(text) => text.split(',').map(|name| name.trim().to_owned()).collect(),
        Written::List(names) => names,
    }))
}

impl Serialize for CommandList {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(&self.0)
    }
}

impl<'de> Deserialize<'de> for CommandList {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut list = Self(IndexMap::new());
        Entries {
            list: &mut list,
            is_item: false,
        }
        .deserialize(from)?;
        Ok(list)
    }
}

/// Adds what it reads to the list: a map, or a list whose items are names or maps.
struct Entries<'a> {
    list: &'a mut CommandList,
    is_item: bool,
}

impl<'de> DeserializeSeed<'de> for Entries<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_item {
            "a command's name"
        } else {
            "a list of names, or a map"
        })
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<(), E> {
        if !self.is_item {
            return Err(E::invalid_type(de::Unexpected::Str(name), &self));
        }
        self.list.0.entry(name.to_owned()).or_default();
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items
            .next_element_seed(Entries {
                list: self.list,
                is_item: true,
            })?
            .is_some()
        {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some((name, entry)) = entries.next_entry::<String, Option<CommandEntry>>()? {
            let listed = self.list.0.entry(name).or_default();
            let mut entry = entry.unwrap_or_default();
            if let Some(policies) = entry.policies.take() {
                listed.policies.get_or_insert_default().extend(policies);
            }
            *listed = entry.or(std::mem::take(listed));
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for PolicyEntry {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(NameOrMap)
    }
}

struct NameOrMap;

impl<'de> Visitor<'de> for NameOrMap {
    type Value = PolicyEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a policy's name, or a map with `name` and `config`")
    }

    fn visit_str<E>(self, name: &str) -> Result<PolicyEntry, E> {
        Ok(PolicyEntry {
            name: name.to_owned(),
            config: Map::new(),
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<PolicyEntry, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            name: String,
            config: Option<Map<String, Value>>,
        }
        let Written { name, config } = Written::deserialize(MapAccessDeserializer::new(map))?;
        Ok(PolicyEntry {
            name,
            config: config.unwrap_or_default(),
        })
    }
}
