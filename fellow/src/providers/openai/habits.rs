//! How each provider departs from OpenAI's protocols, with what shows it.

use super::api::Api;
use crate::{
    client::CacheUse,
    providers::{preset::Provider, wire::IdForm},
    schema::forms::SchemaForm,
};

/// OpenAI answers "Encrypted content is not supported with this model" for these.
const PLAIN_MODELS: [&str; 3] = ["gpt-3", "gpt-4", "chatgpt-4"];
/// OpenAI's models before `gpt-5.6`, which is the first that is recorded with cache writes.
const MODELS_WITHOUT_CACHE_WRITES: [&str; 13] = [
    "gpt-3", "gpt-4", "chatgpt-", "o1", "o3", "o4", "gpt-oss", "gpt-5-", "gpt-5.1", "gpt-5.2",
    "gpt-5.3", "gpt-5.4", "gpt-5.5",
];

#[derive(Clone, Copy)]
pub(super) struct Habits {
    pub(super) wants_max_completion_tokens: bool,
    pub(super) takes_stream_options: bool,
    pub(super) takes_reasoning_back: bool,
    pub(super) has_encrypted_reasoning: bool,
    /// The `reasoning_content` that is sent for a message that has none.
    pub(super) reasoning_stand_in: Option<&'static str>,
    /// Google's `thought_signature` for the calls of a message that has none.
    pub(super) signature_stand_in: Option<&'static str>,
    pub(super) ids: IdForm,
    pub(super) schemas: SchemaForm,
    pub(super) documents: Documents,
    /// User and assistant must alternate, and no user message may follow a result.
    pub(super) alternates_roles: bool,
    pub(super) takes_empty_results: bool,
    pub(super) wants_typed_messages: bool,
}

/// How a server takes a document that is not text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Documents {
    AsFile,
    ByUrl,
    NotAtAll,
}

const USUAL: Habits = Habits {
    wants_max_completion_tokens: false,
    takes_stream_options: true,
    takes_reasoning_back: true,
    has_encrypted_reasoning: true,
    reasoning_stand_in: None,
    signature_stand_in: None,
    ids: IdForm::Any,
    schemas: SchemaForm::OpenAi,
    documents: Documents::AsFile,
    alternates_roles: false,
    takes_empty_results: true,
    wants_typed_messages: false,
};

impl Habits {
    pub(super) fn of(preset: Option<Provider>, api: Api) -> Self {
        let mut habits = USUAL;
        match preset {
            Some(Provider::OpenAi | Provider::Azure) => {
                // Reasoning models refuse `max_tokens`.
                habits.wants_max_completion_tokens = true;
                // "string too long. Expected a string with maximum length 40"
                habits.ids = IdForm::AtMost(if api == Api::Chat { 40 } else { 64 });
            }
            Some(Provider::Anthropic) => {
                habits.ids = IdForm::Word;
                habits.schemas = SchemaForm::Anthropic;
                habits.takes_empty_results = false;
                // Its compatible endpoint ignores a file, and does not say so.
                habits.documents = Documents::NotAtAll;
            }
            Some(Provider::Gemini) => {
                // "Function call is missing a thought_signature". Google's manual gives this value.
                habits.signature_stand_in = Some("skip_thought_signature_validator");
                habits.schemas = SchemaForm::Gemini;
                // "Invalid content part type: file"
                habits.documents = Documents::NotAtAll;
            }
            Some(Provider::DeepSeek) => {
                // "The `reasoning_content` in the thinking mode must be passed back to the API."
                habits.reasoning_stand_in = Some("No reasoning was recorded.");
            }
            Some(Provider::Mistral) => {
                // It reports usage unasked, and is never recorded with `stream_options`.
                habits.takes_stream_options = false;
                // "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9."
                habits.ids = IdForm::NineCharacters;
                // "Unexpected role 'user' after role 'tool'"
                habits.alternates_roles = true;
                habits.documents = Documents::ByUrl;
            }
            // It is not known to take its `reasoning` field back.
            Some(Provider::Groq) => habits.takes_reasoning_back = false,
            // It answers error 1213 or 1214 to a message without content.
            Some(Provider::ZAi) => habits.takes_empty_results = false,
            Some(Provider::Perplexity) => {
                habits.takes_stream_options = false;
                habits.has_encrypted_reasoning = false;
                habits.wants_typed_messages = true;
            }
            // They take only text and images.
            Some(Provider::Cerebras | Provider::LlamaCpp | Provider::Ollama) => {
                habits.documents = Documents::NotAtAll;
            }
            _ => {}
        }
        habits
    }
}

/// Whether the model may have reasoning to encrypt.
pub(super) fn may_reason(model: &str) -> bool {
    !PLAIN_MODELS
        .iter()
        .any(|name| base_model(model).starts_with(name))
}

/// What a provider's own service is known to report of its prompt cache.
pub(super) fn cache_use(hosted: Option<Provider>, model: &str) -> CacheUse {
    let model = base_model(model);
    let is_older = model == "gpt-5"
        || MODELS_WITHOUT_CACHE_WRITES
            .iter()
            .any(|name| model.starts_with(name));
    match hosted {
        Some(Provider::OpenAi) if !is_older => CacheUse::ReadsAndWrites,
        Some(
            Provider::OpenAi
            | Provider::Azure
            | Provider::DeepSeek
            | Provider::Gemini
            | Provider::XAi
            | Provider::ZAi,
        ) => CacheUse::Reads,
        _ => CacheUse::None,
    }
}

/// A fine-tuned model is named `ft:<base>:<owner>::<id>`.
fn base_model(model: &str) -> &str {
    model.strip_prefix("ft:").unwrap_or(model)
}
