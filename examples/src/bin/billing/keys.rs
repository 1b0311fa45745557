//! Who may use which routes. A real service has its own sign-in.

use std::{collections::HashMap, env};

use anyhow::Context;
use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    /// A tenant's own app, which speaks for its customers.
    App,
    Manager,
    Bank,
}

/// The tenant and the role of each key.
#[derive(Deserialize)]
pub(crate) struct Keys(HashMap<String, (String, Role)>);

impl Keys {
    pub(crate) fn from_environment() -> anyhow::Result<Self> {
        let hint = r#"BILLING_KEYS must be JSON like {"a secret": ["acme", "manager"]}"#;
        serde_json::from_str(&env::var("BILLING_KEYS").context(hint)?).context(hint)
    }

    /// The tenant whose key the request has, if that key has this role.
    pub(crate) fn tenant(&self, headers: &HeaderMap, role: Role) -> Result<&str, StatusCode> {
        let header = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let key = header.and_then(|value| value.strip_prefix("Bearer "));
        match key.and_then(|key| self.0.get(key)) {
            Some((tenant, own)) if *own == role => Ok(tenant),
            Some(_) => Err(StatusCode::FORBIDDEN),
            None => Err(StatusCode::UNAUTHORIZED),
        }
    }
}
