//! An entry of `mcp_servers`, which may have been written for another client.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{
        DeserializeSeed, IgnoredAny, IntoDeserializer, MapAccess, Visitor,
        value::MapAccessDeserializer,
    },
};

use super::sections::default_if_null;

/// Other clients' keys that Fellow can ignore without allowing anything that they would not. One
/// that restricts, such as `excludeTools`, is unknown and so an error.
const FOREIGN_KEYS: [&str; 12] = [
    "alwaysAllow",
    "autoApprove",
    "description",
    "gallery",
    "icon",
    "name",
    "source",
    "timeout",
    "transportType",
    "trust",
    "version",
    "watchPaths",
];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct McpServer {
    #[serde(rename = "type")]
    pub(crate) transport: Option<Transport>,
    pub(crate) command: Option<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) args: Vec<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(rename = "envFile")]
    pub(crate) env_file: Option<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) url: Option<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) trusted: bool,
    pub(crate) on_demand: bool,
    pub(crate) repeatable: bool,
    /// Whether the server's own instructions are added to the model's.
    pub(crate) instructions: bool,
    pub(crate) oauth: Option<OAuthKeys>,
    pub(crate) disabled: bool,
    /// The other clients' keys that it had.
    #[serde(skip)]
    pub(crate) ignored_keys: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Transport {
    #[serde(alias = "local")]
    Stdio,
    #[serde(alias = "streamable-http", alias = "streamableHttp")]
    Http,
    Sse,
}

/// How to sign in. The other spellings are those of other clients.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OAuthKeys {
    #[serde(alias = "clientId")]
    pub(crate) client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    pub(crate) client_secret: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) issuer: Option<String>,
    #[serde(deserialize_with = "default_if_null")]
    pub(crate) scopes: Vec<String>,
    pub(crate) allow_private_addresses: bool,
    #[serde(alias = "callbackPort")]
    pub(crate) callback_port: Option<u16>,
}

impl Serialize for McpServer {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, to)
    }
}

impl<'de> Deserialize<'de> for McpServer {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(ServerVisitor)
    }
}

struct ServerVisitor;

impl<'de> Visitor<'de> for ServerVisitor {
    type Value = McpServer;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with `command` or `url`")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<McpServer, A::Error> {
        let mut ignored_keys = Vec::new();
        let server = McpServer::deserialize(MapAccessDeserializer::new(OwnKeys {
            map,
            ignored: &mut ignored_keys,
        }))?;
        Ok(McpServer {
            ignored_keys,
            ..server
        })
    }
}

/// A map without the foreign keys.
struct OwnKeys<'a, A> {
    map: A,
    ignored: &'a mut Vec<String>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for OwnKeys<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.map.next_key::<String>()? {
            if !FOREIGN_KEYS.contains(&key.as_str()) {
                return seed.deserialize(key.into_deserializer()).map(Some);
            }
            self.map.next_value::<IgnoredAny>()?;
            self.ignored.push(key);
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
