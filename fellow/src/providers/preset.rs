//! The presets: what is known of each provider.

use std::{fmt, str::FromStr};

use super::options::variable;
use crate::error::Error;

const AZURE_DOMAINS: [&str; 3] = [
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
];

/// A provider whose URL, key variable and habits are known.
///
/// It needs one of the default features `openai`, `anthropic` and `gemini`.
///
/// ```
/// let provider: fellow::Provider = "groq".parse()?;
/// assert_eq!(provider.key_variable(), Some("GROQ_API_KEY"));
/// # Ok::<(), fellow::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI, at `OPENAI_BASE_URL` or else `https://api.openai.com/v1`.
    OpenAi,
    /// Anthropic, at `ANTHROPIC_BASE_URL` or else `https://api.anthropic.com/v1`.
    Anthropic,
    /// Azure OpenAI. It needs the base URL of your resource, or `AZURE_OPENAI_ENDPOINT`, to which
    /// `/openai/v1` is added.
    ///
    /// With `https://<resource>.openai.azure.com/openai/v1`, the key is sent as a bearer token.
    /// With `https://<resource>.openai.azure.com/openai/deployments/<name>?api-version=<version>`,
    /// it is sent in the header `api-key`. A token from `api_key_with` is a bearer token with both.
    Azure,
    /// OpenRouter, at `https://openrouter.ai/api/v1`.
    OpenRouter,
    /// DeepSeek, at `https://api.deepseek.com`.
    DeepSeek,
    /// xAI, at `https://api.x.ai/v1`.
    XAi,
    /// Groq, at `https://api.groq.com/openai/v1`.
    Groq,
    /// Mistral, at `https://api.mistral.ai/v1`.
    Mistral,
    /// Google's Gemini, at `https://generativelanguage.googleapis.com/v1beta`.
    Gemini,
    /// Cerebras, at `https://api.cerebras.ai/v1`.
    Cerebras,
    /// Z.ai, at `https://api.z.ai/api/paas/v4`.
    ZAi,
    /// Perplexity, at `https://api.perplexity.ai/v1`.
    Perplexity,
    /// Venice, at `https://api.venice.ai/api/v1`.
    Venice,
    /// Doubleword, at `https://api.doubleword.ai/v1`.
    Doubleword,
    /// The Hugging Face router, at `https://router.huggingface.co/v1`.
    HuggingFace,
    /// Amazon Bedrock, at `https://bedrock-mantle.<region>.api.aws/v1` for the region in
    /// `AWS_REGION`. OpenAI's models other than gpt-oss are under `/openai/v1`.
    Bedrock,
    /// Ollama, at `http://localhost:11434/v1`.
    ///
    /// Ollama drops the oldest messages of a conversation that outgrows its window, and reports no
    /// error. Fellow notices that far fewer tokens were read than it sent, and treats the reply as
    /// an overflow. It does so for this preset, and for any URL with the port 11434.
    Ollama,
    /// The llama.cpp server, at `http://localhost:8080/v1`.
    LlamaCpp,
}

impl Provider {
    /// Every preset.
    pub fn all() -> &'static [Self] {
        use Provider::*;
        &[
            OpenAi,
            Anthropic,
            Azure,
            OpenRouter,
            DeepSeek,
            XAi,
            Groq,
            Mistral,
            Gemini,
            Cerebras,
            ZAi,
            Perplexity,
            Venice,
            Doubleword,
            HuggingFace,
            Bedrock,
            Ollama,
            LlamaCpp,
        ]
    }

    /// The environment variable that holds the key, if the provider has one.
    pub fn key_variable(self) -> Option<&'static str> {
        Some(match self {
            Self::OpenAi => "OPENAI_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Azure => "AZURE_OPENAI_API_KEY",
            Self::OpenRouter => "OPENROUTER_API_KEY",
            Self::DeepSeek => "DEEPSEEK_API_KEY",
            Self::XAi => "XAI_API_KEY",
            Self::Groq => "GROQ_API_KEY",
            Self::Mistral => "MISTRAL_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
            Self::Cerebras => "CEREBRAS_API_KEY",
            Self::ZAi => "ZAI_API_KEY",
            Self::Perplexity => "PERPLEXITY_API_KEY",
            Self::Venice => "VENICE_API_KEY",
            Self::Doubleword => "DOUBLEWORD_API_KEY",
            Self::HuggingFace => "HF_TOKEN",
            Self::Bedrock => "AWS_BEARER_TOKEN_BEDROCK",
            Self::Ollama => "OLLAMA_API_KEY",
            Self::LlamaCpp => return None,
        })
    }

    /// Every variable that the provider's own client reads its key from, in order.
    pub(crate) fn key_variables(self) -> Vec<&'static str> {
        match self {
            Self::Gemini => vec!["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            _ => Vec::from_iter(self.key_variable()),
        }
    }

    /// The environment variable that says where the provider's server is, if it has one.
    pub(crate) fn url_variable(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("OPENAI_BASE_URL"),
            Self::Anthropic => Some("ANTHROPIC_BASE_URL"),
            Self::Azure => Some("AZURE_OPENAI_ENDPOINT"),
            _ => None,
        }
    }

    /// The base URL that the provider's [variable](Self::url_variable) gives, if `read` finds it.
    pub(crate) fn url_from(self, read: impl Fn(&str) -> Option<String>) -> Option<String> {
        let url = read(self.url_variable()?)?;
        if self == Self::Azure && !url.contains("/openai/") {
            return Some(format!("{}/openai/v1", url.trim().trim_end_matches('/')));
        }
        Some(url)
    }

    /// The name, and the base URL for OpenAI's protocols. A part in angle brackets is for the host to fill in.
    fn name_and_url(self) -> (&'static str, &'static str) {
        match self {
            Self::OpenAi => ("openai", "https://api.openai.com/v1"),
            Self::Anthropic => ("anthropic", "https://api.anthropic.com/v1"),
            Self::Azure => ("azure", "https://<resource>.openai.azure.com/openai/v1"),
            Self::OpenRouter => ("openrouter", "https://openrouter.ai/api/v1"),
            Self::DeepSeek => ("deepseek", "https://api.deepseek.com"),
            Self::XAi => ("xai", "https://api.x.ai/v1"),
            Self::Groq => ("groq", "https://api.groq.com/openai/v1"),
            Self::Mistral => ("mistral", "https://api.mistral.ai/v1"),
            Self::Gemini => (
                "gemini",
                "https://generativelanguage.googleapis.com/v1beta/openai",
            ),
            Self::Cerebras => ("cerebras", "https://api.cerebras.ai/v1"),
            Self::ZAi => ("zai", "https://api.z.ai/api/paas/v4"),
            Self::Perplexity => ("perplexity", "https://api.perplexity.ai/v1"),
            Self::Venice => ("venice", "https://api.venice.ai/api/v1"),
            Self::Doubleword => ("doubleword", "https://api.doubleword.ai/v1"),
            Self::HuggingFace => ("huggingface", "https://router.huggingface.co/v1"),
            Self::Bedrock => ("bedrock", "https://bedrock-mantle.<region>.api.aws/v1"),
            Self::Ollama => ("ollama", "http://localhost:11434/v1"),
            Self::LlamaCpp => ("llamacpp", "http://localhost:8080/v1"),
        }
    }

    pub(super) fn name(self) -> &'static str {
        self.name_and_url().0
    }

    /// The base URL for this model in OpenAI's protocols, where the host has set none.
    pub(super) fn default_url(self, model: &str) -> Result<String, Error> {
        let (name, url) = self.name_and_url();
        let missing = |variable: &str| {
            Error::setup(format!(
                "{name} needs {variable}, or a base URL such as `{url}`"
            ))
        };
        if let Some(url) = self.url_from(variable) {
            return Ok(url);
        }
        match self {
            Self::Azure => Err(missing("AZURE_OPENAI_ENDPOINT")),
            Self::Bedrock => {
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
                match variable("AWS_REGION") {
                    Some(region) if region.bytes().all(is_plain) => {
                        // OpenAI's closed models have a path of their own.
                        let is_closed = model.contains("openai.") && !model.contains("gpt-oss");
                        let path = if is_closed { "/openai/v1" } else { "/v1" };
                        Ok(url.replace("/v1", path).replace("<region>", &region))
                    }
                    _ => Err(missing("AWS_REGION")),
                }
            }
            _ => Ok(url.to_owned()),
        }
    }

    /// The provider whose hosted service is at `host`.
    pub(super) fn at_host(host: &str) -> Option<Self> {
        Self::all().iter().copied().find(|provider| match provider {
            Self::OpenAi => host == "api.openai.com" || host.ends_with(".api.openai.com"),
            Self::Azure => AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain)),
            Self::Bedrock => host.starts_with("bedrock-mantle.") && host.ends_with(".api.aws"),
            Self::Ollama => host == "ollama.com",
            Self::LlamaCpp => false,
            _ => provider.name_and_url().1.split('/').nth(2) == Some(host),
        })
    }

    /// OpenTelemetry's `gen_ai.provider.name`, or the preset's name if it defines none.
    pub(super) fn telemetry_name(self) -> &'static str {
        match self {
            Self::Azure => "azure.ai.openai",
            Self::Bedrock => "aws.bedrock",
            Self::Gemini => "gcp.gemini",
            Self::Mistral => "mistral_ai",
            Self::XAi => "x_ai",
            _ => self.name(),
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Reads a preset's name. Case and punctuation do not count, so `llama.cpp` is `llamacpp`.
impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let plain = name.replace([' ', '.', '-', '_'], "").to_ascii_lowercase();
        Self::all()
            .iter()
            .copied()
            .find(|provider| provider.name() == plain)
            .ok_or_else(|| {
                let names: Vec<_> = Self::all().iter().map(|provider| provider.name()).collect();
                Error::setup(format!(
                    "no provider is named `{name}`; use one of: {}",
                    names.join(", ")
                ))
            })
    }
}
