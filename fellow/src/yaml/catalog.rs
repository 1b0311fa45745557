//! Everything that a config can name.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::variables::Variables;
use crate::{
    client::Client,
    command::{
        Registry,
        policy::{DenyIfFieldInBlacklist, Policy, RequireUserConfirmation},
    },
    config::Origin,
    error::{BoxError, Error, cause_chain},
};

/// Makes a `T` from the `config` map at a path of the config file.
pub(crate) type Maker<T> =
    Arc<dyn Fn(&Origin, &[&str], &Map<String, Value>) -> Result<Arc<T>, Error> + Send + Sync>;

/// What a [`Config`](crate::Config) can choose from: commands, and policies and clients by name.
///
/// It starts with the two built-in policies and the provider presets. A [`Registry`] converts into
/// one, so it is needed only for a policy or a client of your own, or for `mcp_servers`.
///
/// ```
/// use fellow::{Catalog, Config, Context, Error, policy::{Decision, Invocation}};
///
/// #[fellow::input]
/// struct Limit {
///     most: u64,
/// }
///
/// let catalog = Catalog::new().policy("spending_limit", |limit: Limit| {
///     Ok::<_, Error>(move |call: &Invocation, _: &Context| match call.arguments()["amount"].as_u64() {
///         Some(amount) if amount > limit.most => Decision::deny("that is too much"),
///         _ => Decision::Allow,
///     })
/// });
/// let config = Config::from_yaml("
/// commands: []
/// default_policies: [{ name: spending_limit, config: { most: 100 } }]
/// ")?;
/// let registry = config.registry(catalog)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Catalog {
    pub(crate) commands: Registry,
    pub(crate) policies: BTreeMap<String, Maker<dyn Policy>>,
    pub(crate) clients: BTreeMap<String, Maker<dyn Client>>,
    /// The names of each MCP server's tools. One that was not started has none.
    pub(crate) servers: BTreeMap<String, Vec<String>>,
    /// What the user should know of those servers, such as that a tool was left out.
    pub(crate) notices: Vec<String>,
    /// What those servers tell the model, as far as the config asks for it.
    pub(crate) instructions: Vec<String>,
    #[cfg(feature = "mcp-oauth")]
    pub(crate) oauth: Option<crate::mcp::OAuth>,
    pub(crate) variables: Variables,
    /// What a project defines but has not built, so that a slip in a name can point to it.
    pub(crate) unbuilt_commands: Vec<String>,
    pub(crate) unbuilt_policies: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Blacklist {
    fields: Vec<String>,
    blacklist: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    message: Option<String>,
}

impl Catalog {
    /// A catalog with no commands.
    pub fn new() -> Self {
        Self {
            commands: Registry::new(),
            policies: BTreeMap::new(),
            clients: BTreeMap::new(),
            servers: BTreeMap::new(),
            notices: Vec::new(),
            instructions: Vec::new(),
            #[cfg(feature = "mcp-oauth")]
            oauth: None,
            variables: Variables::default(),
            unbuilt_commands: Vec::new(),
            unbuilt_policies: Vec::new(),
        }
        .policy("deny_if_field_in_blacklist", |config: Blacklist| {
            DenyIfFieldInBlacklist::new(config.fields, config.blacklist)
        })
        .policy("require_user_confirmation", |config: Confirmation| {
            Ok::<_, Error>(
                config
                    .message
                    .map(RequireUserConfirmation::new)
                    .unwrap_or_default(),
            )
        })
    }

    /// Adds commands, with their policies. One with the name of an earlier one replaces it, and
    /// comes under its policies.
    pub fn commands(mut self, commands: impl Into<Registry>) -> Self {
        self.commands.merge(commands.into());
        self
    }

    /// Adds a policy by name. `make` gets the `config` of each entry that names it.
    pub fn policy<C: DeserializeOwned, P: Policy, E: Into<BoxError>>(
        mut self,
        name: impl Into<String>,
        make: impl Fn(C) -> Result<P, E> + Send + Sync + 'static,
    ) -> Self {
        let make = maker(move |config| Ok::<_, E>(Arc::new(make(config)?) as Arc<dyn Policy>));
        self.policies.insert(name.into(), make);
        self
    }

    /// Adds a client that `ai_client.client` can name, ahead of any preset of that name. `make`
    /// gets `ai_client.config`, without the keys that are the agent's.
    pub fn client<C: DeserializeOwned, T: Client, E: Into<BoxError>>(
        mut self,
        name: impl Into<String>,
        make: impl Fn(C) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        let make = maker(move |config| Ok::<_, E>(Arc::new(make(config)?) as Arc<dyn Client>));
        self.clients.insert(name.into(), make);
        self
    }

    /// The introduction, and after it the instructions of the MCP servers.
    pub(crate) fn with_instructions(&self, introduction: String) -> String {
        let add = |text: String, more: &String| format!("{}\n\n{more}", text.trim_end());
        self.instructions.iter().fold(introduction, add)
    }
}

fn maker<C: DeserializeOwned, T: ?Sized, E: Into<BoxError>>(
    make: impl Fn(C) -> Result<Arc<T>, E> + Send + Sync + 'static,
) -> Maker<T> {
    Arc::new(move |origin, path, config| {
        make(origin.read(path, config)?)
            .map_err(|error| origin.mistake(path, cause_chain(&*error.into())))
    })
}

impl Default for Catalog {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Registry> for Catalog {
    fn from(commands: Registry) -> Self {
        Self::new().commands(commands)
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog")
            .field("commands", &self.commands)
            .field("policies", &self.policies.keys())
            .field("clients", &self.clients.keys())
            .field("notices", &self.notices)
            .finish_non_exhaustive()
    }
}
