//! A model's request to run a command.

use serde::{Deserialize, Serialize};

use super::arguments::Digest;

const MAX_NAME_LENGTH: usize = 64;

/// A model's request to run a command.
///
/// It keeps what the model wrote, however broken. [`name`](Self::name) and
/// [`arguments`](Self::arguments) give forms that are always safe to send back to a provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Written")]
pub struct Call {
    id: String,
    name: String,
    arguments: String,
    #[serde(skip)]
    legal_name: Option<String>,
    #[serde(skip_serializing)]
    digest: Digest,
}

#[derive(Deserialize)]
struct Written {
    id: String,
    name: String,
    arguments: String,
}

impl From<Written> for Call {
    fn from(call: Written) -> Self {
        Self::new(call.id, call.name, call.arguments)
    }
}

impl Call {
    /// A call as the model wrote it. The id may be empty: the agent makes ids unique.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        let name = name.into();
        let arguments = arguments.into();
        Self {
            id: id.into(),
            legal_name: if is_legal_name(&name) {
                None
            } else {
                Some(legal_name(&name))
            },
            digest: Digest::of(&arguments),
            name,
            arguments,
        }
    }

    /// The id that ties the call to its result.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The command's name, in a form that providers accept.
    pub fn name(&self) -> &str {
        self.legal_name.as_deref().unwrap_or(&self.name)
    }

    /// The arguments, always as a valid JSON object: `{}` if the model's text is beyond repair.
    pub fn arguments(&self) -> &str {
        self.digest.stand_in.as_deref().unwrap_or(&self.arguments)
    }

    /// The arguments exactly as the model wrote them.
    pub fn raw_arguments(&self) -> &str {
        &self.arguments
    }

    /// The name to look up: what the model wrote, less any token of its chat template.
    pub(crate) fn intended_name(&self) -> &str {
        if self.legal_name.is_some() {
            without_template_tokens(&self.name)
        } else {
            &self.name
        }
    }

    /// A hash of [`Self::arguments`] that ignores their spacing and the order of their keys.
    pub(crate) fn arguments_hash(&self) -> u64 {
        self.digest.hash
    }

    pub(crate) fn with_id(self, id: String) -> Self {
        Self { id, ..self }
    }
}

/// Whether providers accept this as a tool's name.
pub(crate) fn is_legal_name(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

fn legal_name(name: &str) -> String {
    let characters = without_template_tokens(name).chars().take(MAX_NAME_LENGTH);
    let legal: String = characters
        .map(|c| if is_name_character(c) { c } else { '_' })
        .collect();
    if legal.is_empty() {
        "unnamed".to_owned()
    } else {
        legal
    }
}

/// Finds `look` in `<tool_call>look`, `look<|channel|>commentary` and `functions.look:0`.
fn without_template_tokens(name: &str) -> &str {
    let mut rest = name.trim();
    while let Some((_, after)) = rest
        .strip_prefix(['<', '['])
        .and_then(|r| r.split_once(['>', ']']))
    {
        rest = after.trim_start();
    }
    rest = rest.split(['<', '[']).next().unwrap_or(rest).trim_end();
    if let Some(qualified) = rest.strip_prefix("functions.") {
        rest = match qualified.split_once(':') {
            Some((name, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => name,
            _ => qualified,
        };
    }
    if rest.is_empty() { name } else { rest }
}
