//! Keeps secrets out of results and out of the files of a run.

use std::{cmp::Reverse, env, sync::Arc};

use serde_json::{Value, json};

use super::secrets::Secrets;
use crate::{
    config::Config,
    providers::Provider,
    yaml::variables::{Variables, in_environment, next_reference},
};

const HIDDEN: &str = "[hidden]";
/// Hiding anything shorter would garble ordinary text.
const MIN_SECRET_BYTES: usize = 6;

/// The secrets that are known, longest first, since one may contain another.
#[derive(Clone)]
pub(super) struct Redactor(Arc<[String]>);

impl Redactor {
    pub(super) fn new(config: &Config, secrets: &Secrets) -> Self {
        let mut known: Vec<String> = secrets.values().map(String::from).collect();
        let keys = Provider::all()
            .iter()
            .filter_map(|provider| provider.key_variable());
        known.extend(keys.filter_map(in_environment));
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        known.extend(
            names
                .filter(|name| names_a_secret(name))
                .filter_map(|name| in_environment(&name)),
        );
        let connections = json!([config.ai_client.config, config.mcp_servers]);
        collect(&connections, false, &secrets.variables(), &mut known);

        let mut forms = Vec::new();
        for secret in known.iter().map(|secret| secret.trim()) {
            let quoted = Value::from(secret).to_string();
            if secret.len() >= MIN_SECRET_BYTES {
                forms.extend([secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
            }
        }
        forms.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        forms.dedup();
        Self(forms.into())
    }

    pub(super) fn text(&self, text: impl Into<String>) -> String {
        self.0
            .iter()
            .fold(text.into(), |text, secret| match text.contains(secret) {
                true => text.replace(secret, HIDDEN),
                false => text,
            })
    }

    pub(super) fn value(&self, value: &mut Value) {
        each_text(value, false, &mut |text, _| *text = self.text(&*text));
    }

    /// Also hides what is a secret by its place, however short.
    pub(super) fn config(&self, config: &mut Value) {
        each_text(config, false, &mut |text, is_secret| {
            let hide = |text: String, part: &str| text.replace(part, HIDDEN);
            *text = match is_secret {
                true => HIDDEN.to_owned(),
                false => self.text(credentials_in_url(text).fold(text.clone(), hide)),
            };
        });
    }
}

fn names_a_secret(name: &str) -> bool {
    let endings = [
        "key",
        "token",
        "secret",
        "password",
        "passwd",
        "authorization",
        "cookie",
    ];
    endings
        .iter()
        .any(|ending| name.to_lowercase().ends_with(ending))
}

/// The part before `@`, and the query.
fn credentials_in_url(text: &str) -> impl Iterator<Item = &str> {
    let url = text
        .split_once("://")
        .filter(|_| !text.contains(char::is_whitespace));
    let rest = url.map_or("", |(_, rest)| rest);
    let user = rest
        .split('/')
        .next()
        .and_then(|host| host.rsplit_once('@'))
        .map(|(user, _)| user);
    let query = rest.split_once('?').map(|(_, query)| query);
    user.into_iter()
        .chain(query)
        .filter(|part| !part.is_empty())
}

fn collect(value: &Value, is_secret: bool, variables: &Variables, known: &mut Vec<String>) {
    match value {
        Value::String(text) => {
            known.extend(credentials_in_url(text).map(String::from));
            let references =
                std::iter::successors(next_reference(text), |found| next_reference(found.2));
            let names = references.map(|(_, name, _)| name);
            known.extend(
                names
                    .filter(|_| is_secret)
                    .filter_map(|name| variables.get(name)),
            );
            // The last word leaves out a scheme, such as `Bearer`.
            let written = text
                .split_whitespace()
                .last()
                .filter(|word| !word.contains("${"));
            known.extend(written.filter(|_| is_secret).map(String::from));
        }
        Value::Array(items) => items
            .iter()
            .for_each(|item| collect(item, is_secret, variables, known)),
        Value::Object(map) => {
            map.iter()
                .for_each(|(key, item)| collect(item, names_a_secret(key), variables, known));
        }
        _ => {}
    }
}

/// Visits each string, with whether it is under a key that holds secrets.
fn each_text(value: &mut Value, is_secret: bool, visit: &mut impl FnMut(&mut String, bool)) {
    match value {
        Value::String(text) => visit(text, is_secret),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| each_text(item, is_secret, visit)),
        Value::Object(map) => {
            for (key, item) in map {
                let holds_secrets = item.is_object() && ["headers", "env"].contains(&key.as_str());
                let is_one = item.is_string() && names_a_secret(key);
                each_text(item, is_secret || holds_secrets || is_one, visit);
            }
        }
        _ => {}
    }
}
