//! Finds the secrets that the binary knows, and keeps them out of all that it shows or stores.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::secrets::Secrets;
use crate::{
    Config, Error,
    error::cause_chain,
    scrub::{self, HIDDEN, Scrubber, is_plain_word, names_a_secret},
    yaml::{
        client,
        variables::{Variables, in_environment, references},
    },
};

#[derive(Clone)]
pub(in crate::cli) struct Redactor {
    known: Arc<[String]>,
    scrubber: Scrubber,
}

impl Redactor {
    pub(in crate::cli) fn new(config: &Config, secrets: &Secrets) -> Self {
        let mut known: Vec<_> = scrub::in_environment().collect();
        known.extend(client::key_variables().filter_map(in_environment));
        let connections = json!([
            config.ai_client.config,
            config.mcp_servers,
            config.workspace.env
        ]);
        collect(&connections, "", &secrets.variables(), &mut known);
        known.retain(|value| !is_plain_word(value));
        // The user has said that these are secrets, whatever they look like.
        known.extend_from_slice(secrets.to_hide());
        Self {
            scrubber: Scrubber::new(&known),
            known: known.into(),
        }
    }

    /// With these secrets too.
    pub(in crate::cli) fn with(self, more: Vec<String>) -> Self {
        Self {
            scrubber: self.scrubber.with(more),
            ..self
        }
    }

    /// Those of the environment, the config and the secrets files.
    pub(in crate::cli) fn known(&self) -> &[String] {
        &self.known
    }

    pub(in crate::cli) fn text(&self, text: &str) -> String {
        self.scrubber.scrub(text).into_owned()
    }

    pub(in crate::cli) fn error(&self, error: Error) -> Error {
        let message = cause_chain(&error);
        let hidden = self.text(&message);
        if hidden == message {
            error
        } else {
            Error::new(error.kind(), hidden)
        }
    }

    /// Takes the start of a text that goes on, short of what may turn out to be a secret.
    pub(in crate::cli) fn take_settled(&self, text: &mut String) -> String {
        let rest = text.split_off(self.scrubber.settled(text));
        self.text(&std::mem::replace(text, rest))
    }

    pub(in crate::cli) fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.value(item)),
            _ => {}
        }
    }

    /// Also hides what is a secret by its place, however short.
    pub(in crate::cli) fn config(&self, config: &mut Value) {
        match config {
            Value::String(text) => *text = self.text(&without_credentials(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.config(item)),
            Value::Object(map) => {
                for (key, item) in map {
                    match item {
                        Value::Object(values) if key == "headers" || key == "env" => {
                            values.values_mut().for_each(|value| *value = HIDDEN.into());
                        }
                        Value::String(_) if names_a_secret(key) => *item = HIDDEN.into(),
                        _ => self.config(item),
                    }
                }
            }
            _ => {}
        }
    }
}

/// Adds the secrets in a value that stands under this key.
fn collect(value: &Value, key: &str, variables: &Variables, known: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            let expanded = variables.expand(text);
            known.extend(credentials_in(expanded.as_deref().unwrap_or(text)));
            if names_a_secret(key) {
                known.extend(references(text).filter_map(|found| variables.get(found.name)));
                // The last word leaves out a scheme, such as `Bearer`.
                if let Some(word) = text.split_whitespace().last()
                    && !word.contains("${")
                {
                    known.push(word.to_owned());
                }
            }
        }
        Value::Array(items) => items
            .iter()
            .for_each(|item| collect(item, key, variables, known)),
        Value::Object(map) => map
            .iter()
            .for_each(|(key, item)| collect(item, key, variables, known)),
        _ => {}
    }
}

fn as_url(text: &str) -> Option<Url> {
    if text.contains(char::is_whitespace) {
        return None;
    }
    Url::parse(text).ok().filter(Url::has_host)
}

/// A URL's password, or else its user, and its query, each as it is written and as it is meant.
fn credentials_in(text: &str) -> Vec<String> {
    let Some(url) = as_url(text) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for part in [
        url.password().unwrap_or(url.username()),
        url.query().unwrap_or_default(),
    ] {
        found.push(part.to_owned());
        found.push(percent_decode_str(part).decode_utf8_lossy().into_owned());
    }
    let keys = url.query_pairs().filter(|(name, _)| names_a_secret(name));
    found.extend(keys.map(|(_, value)| value.into_owned()));
    found
}

fn without_credentials(text: &str) -> String {
    let Some(url) = as_url(text) else {
        return text.to_owned();
    };
    let has_user = !url.username().is_empty() || url.password().is_some();
    if !has_user && url.query().is_none() {
        return text.to_owned();
    }
    let user = if has_user {
        format!("{HIDDEN}@")
    } else {
        String::new()
    };
    let query = url
        .query()
        .map(|_| format!("?{HIDDEN}"))
        .unwrap_or_default();
    let place = &url[url::Position::BeforeHost..url::Position::AfterPath];
    format!("{}://{user}{place}{query}", url.scheme())
}
