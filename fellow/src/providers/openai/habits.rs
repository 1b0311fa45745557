//! How each provider departs from OpenAI's protocols, with what shows it.

use super::{api::Api, models::Model};
use crate::{
    client::CacheUse,
    providers::{preset::Provider, wire::IdForm},
    schema::forms::SchemaForm,
};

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
    pub(super) takes_output_schemas: bool,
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
    takes_output_schemas: true,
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
                // Its compatible endpoint ignores a file and a schema, and does not say so.
                habits.takes_output_schemas = false;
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
                habits.takes_output_schemas = api == Api::Responses;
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
            Some(Provider::ZAi) => {
                // It answers error 1213 or 1214 to a message without content.
                habits.takes_empty_results = false;
                habits.takes_output_schemas = false;
            }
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

/// What a provider's own service is known to report of its prompt cache.
pub(super) fn cache_use(hosted: Option<Provider>, model: &str) -> CacheUse {
    let has_writes = || {
        Model::named(model).map_or(!model.starts_with("gpt-oss"), |model| {
            model.has_cache_writes
        })
    };
    match hosted {
        Some(Provider::OpenAi) if has_writes() => CacheUse::ReadsAndWrites,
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
