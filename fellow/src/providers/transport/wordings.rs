//! The ways in which providers word each kind of failure.
//!
//! A pattern is matched against an error's type, code and message, in lowercase. The comment above
//! it names who is known to say so, from recorded replies and from public bug reports.

use std::sync::OnceLock;

use regex_lite::Regex;

/// The patterns that have one meaning.
pub(super) struct Wordings {
    patterns: &'static [&'static str],
    compiled: OnceLock<Regex>,
}

impl Wordings {
    const fn new(patterns: &'static [&'static str]) -> Self {
        Self {
            patterns,
            compiled: OnceLock::new(),
        }
    }

    pub(super) fn are_in(&self, clues: &str) -> bool {
        let compile = || Regex::new(&self.patterns.join("|")).expect("the patterns are valid");
        self.compiled.get_or_init(compile).is_match(clues)
    }
}

/// The credit is used up, so waiting does not help.
pub(super) static QUOTA: Wordings = Wordings::new(&[
    // OpenAI
    "insufficient_quota|credit_balance_exhausted|billing_not_active|billing_hard_limit",
    // OpenAI, Anthropic
    "(spend|usage)_limit_(exceeded|reached)",
    // DeepSeek, Z.ai, OpenRouter
    "insufficient (balance|credits)",
    // Anthropic
    "billing_error|credit balance is too low|reached your specified .{0,20}usage limits",
    // Moonshot
    "exceeded_current_quota_error",
    // DashScope
    "arrearage|free allocated quota exceeded",
]);

/// A throttle that is worded like an exhausted quota.
pub(super) static THROTTLED_QUOTA: Wordings = Wordings::new(&[
    // DashScope, with the code `insufficient_quota`
    "error-code#(token|rate)-limit|allocated quota exceeded, please increase",
]);

/// The key is wrong, whatever the status says.
pub(super) static BAD_KEY: Wordings = Wordings::new(&[
    // Anthropic, OpenAI, xAI, Mistral
    "authentication_error|invalid_api_key|(incorrect|invalid) api key",
    // Gemini, with a 400
    "api key (not valid|expired)|pass a valid api key",
]);

/// Fewer requests are wanted, whatever the status says.
pub(super) static THROTTLE: Wordings = Wordings::new(&[
    // OpenAI, Anthropic, Cerebras, Gemini
    "rate[ _]limit|too[ _]many[ _]requests|resource_exhausted",
    "(tokens|requests)( per | an? |/)(sec|min|hour|day)",
    // Bedrock: "Too many tokens, please wait before trying again."
    "throttl|please wait before",
]);

/// This one request is larger than the account may ever send in a minute.
pub(super) static LARGER_THAN_THE_RATE: Wordings = Wordings::new(&[
    // OpenAI with a 429, Groq with a 413
    "request too large for",
]);

/// The request is larger than the window.
pub(super) static OVERFLOW: Wordings = Wordings::new(&[
    // OpenAI, MiniMax: "context_length_exceeded", "context window exceeds limit"
    "context[ _](length|window|size|limit)[ _](is |was |has been )?(exceed|overflow|full)",
    // llama.cpp, Anthropic, Together: "is longer than the model's context length"
    "(exceed|longer than|greater than|larger than|fit in)[^.]{0,60}context",
    // OpenAI, vLLM, OpenRouter, Mistral, xAI
    "max(imum)? (allowed )?(context|prompt|input|model) length",
    // Anthropic, Bedrock, Ollama, Mistral: "Prompt too long"
    "(prompt|input|conversation|request|messages)( is| are| was)?[ _]too[ _](long|large)",
    // DashScope
    "range of input length",
    // Groq
    "reduce the length of the (messages|prompt|input)",
    // Text Generation Inference
    r"`inputs` (tokens \+|must have less than)",
]);

/// The request is larger than the window, unless this is about [`ANOTHER_LIMIT`].
pub(super) static MAYBE_OVERFLOW: Wordings = Wordings::new(&[
    // Copilot, Gemini, Moonshot: "prompt token count of 140000 exceeds the limit"
    r"tokens?\b[^.]{0,60}exceed|exceed[^.]{0,60}\btokens?\b",
    // Z.ai: "Prompt exceeds max length"
    r"\b(prompt|input)( length| size)? exceed",
]);

/// Beside [`A_LIMIT`], this is taken like [`MAYBE_OVERFLOW`], whoever says it and in whichever
/// words. If that is wrong, it costs a summary, and the error still reaches the host.
pub(super) static TOKENS: Wordings =
    Wordings::new(&[r"\btokens\b|\btoken[ _](count|limit|length)"]);

/// There is too much of something.
pub(super) static A_LIMIT: Wordings = Wordings::new(&[
    r"too (many|long|large|big)|\b(max|maximum|limit|at most|only|over|above)\b",
    "(more|less|fewer|greater|larger|longer) than",
]);

/// A limit that a shorter conversation does not help with.
pub(super) static ANOTHER_LIMIT: Wordings = Wordings::new(&[
    // Anthropic, OpenAI, Gemini
    "max_(completion_|output_|new_)?tokens|maxoutputtokens|budget_tokens|logit_bias",
    r"thinking.?budget|\b(minimum|at least)\b",
    // OpenRouter, when a reply has used up its own limit
    "^ *token limit reached$",
    // Groq: "output tokens per minute"; Bedrock
    "output tokens (per|exceed)|maximum tokens you requested|(completion|output) token limit",
]);

/// An image or a document is refused, unless this is about [`A_TOOL`].
pub(super) static MEDIA: Wordings = Wordings::new(&[
    // OpenAI, Anthropic, Gemini, DeepSeek, llama.cpp, OpenRouter
    r"image|\bpdfs?\b|\bdocuments?\b|\bvision\b|multi-?modal|(media|mime)[ _]?type",
    // OpenAI, DeepSeek
    r"file[ _](type|data|content|input)|(invalid|unsupported|input)_file|[`'.]file[`']",
    // Vertex, OpenAI, Anthropic, for a URL that cannot be fetched
    "cannot fetch content|while downloading|unable to download",
    // Groq, for a model that takes only text
    "content must be a string",
]);

/// A tool's name may have any word in it.
pub(super) static A_TOOL: Wordings = Wordings::new(&[
    r"invalid schema|\btools[.\[]|function_declarations|tool_use_failed|tool call validation",
]);

/// The provider's filter refuses what was sent.
pub(super) static FILTERED: Wordings = Wordings::new(&[
    // Azure, OpenAI
    "content_filter|content_policy_violation|content management policy",
    // OpenAI, OpenRouter with a 403
    "(prompt|input|request|content) was flagged|requires moderation",
    // DashScope, DeepSeek, Z.ai, Moonshot, xAI
    "data_?inspection_?failed|content exists risk|unsafe or sensitive content",
    "considered high risk|violates usage guidelines",
]);

/// The provider's safety policy has stopped the task, or the reply.
pub(super) static POLICY_STOP: Wordings = Wordings::new(&[
    // OpenAI
    "misalignment_policy|(cyber|bio)_policy",
    // Anthropic, DashScope
    "output blocked by|output data may contain",
]);

/// The [`POLICY_STOP`] is for what was sent, and would meet every later prompt too.
pub(super) static PROMPT_AGAINST_POLICY: Wordings = Wordings::new(&["(cyber|bio)_policy"]);

/// What was sent back from an earlier reply is refused.
pub(super) static REASONING: Wordings = Wordings::new(&[
    // OpenAI, xAI
    "invalid_encrypted_content|encrypted.content.{0,200}could not be|could not decrypt",
    "type 'reasoning' was provided without|required 'reasoning' item|item with id 'rs_",
    // Anthropic
    "invalid .?(signature|data).? in .?(redacted_)?thinking|thinking.? blocks?.{0,60}(modified|must contain)",
    "tool use with id .{0,80} was found without|bound to a different conversation",
    // Gemini
    "(corrupted|invalid) thought.?signature|thought.?signature is (not |in)valid",
    // Groq, Cerebras, Mistral
    r"reasoning(_content|_details)?\b.{0,40}(is unsupported|extra inputs are not permitted)",
]);

/// The model wrote something that the server could not parse, so another sample may pass.
pub(super) static BAD_GENERATION: Wordings = Wordings::new(&[
    // Groq
    "tool_use_failed|output_parse_failed",
]);

/// An error without a status that is the request's fault.
pub(super) static INVALID: Wordings =
    Wordings::new(&["invalid_(request|prompt|image|argument)|not_found"]);

/// There is no model of that name, or no longer.
pub(super) static NO_SUCH_MODEL: Wordings = Wordings::new(&[
    // OpenAI, Groq, Azure
    "model_not_found|model_decommissioned|deploymentnotfound",
    // OpenAI, xAI, Venice, Ollama, Gemini, Vertex, DeepSeek
    r"\bmodels?[ /](\S+ )?(is |was |does |has been )?(not found|not exist|no longer available|deprecated|decommissioned|retired|shut down)",
    // Mistral, OpenRouter, Z.ai
    "(invalid|unknown|no such) model|not a valid model",
    // Anthropic
    "not_found_error +model:",
]);

/// The model does this only on Responses.
pub(super) static NEEDS_RESPONSES: Wordings = Wordings::new(&[
    // OpenAI, Azure: "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
    "v1/responses",
]);

/// The model has no encrypted reasoning to include.
pub(super) static NO_ENCRYPTED_REASONING: Wordings = Wordings::new(&[
    // OpenAI
    "encrypted content is not supported",
    // Other servers, which name the value
    r"reasoning\.encrypted_content",
]);

/// The server does not know the field that makes Claude stream a call's arguments at once.
pub(super) static NO_EAGER_ARGUMENTS: Wordings = Wordings::new(&[
    // Bedrock and Vertex, for older models
    "eager_input_streaming",
]);

/// The server cannot make one grammar of the strict tools, or does not know of such tools.
pub(super) static NO_STRICT_TOOLS: Wordings = Wordings::new(&[
    // Anthropic
    r"schema is too complex|schemas contains? too many|compiled grammar|\bstrict\b",
    r"tools\.\d+\.custom(\.input_schema)?:",
    // Vertex, where an organization's policy may turn them off
    "structured.output",
]);

/// The server cannot hold the answer to this schema, or to any.
pub(super) static NO_OUTPUT_SCHEMA: Wordings = Wordings::new(&[
    // OpenAI, DeepSeek, Groq, llama.cpp
    r"response.?format|text\.format|json.?(schema|mode)|grammar|structured.output",
    // Anthropic
    r"output_config(\.format|:)|schema is too complex|schemas contains? too many",
    // Gemini
    "response.?(schema|mime.?type)|too many states",
]);

/// The container of an earlier reply has expired, or does not go with this request.
pub(super) static NO_CONTAINER: Wordings = Wordings::new(&[
    // Anthropic: "Container not found"
    r"\bcontainer\b",
]);
