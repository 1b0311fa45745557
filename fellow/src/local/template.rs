//! Lays out a conversation with the model's own chat template.

use std::{fs, path::Path};

use llguidance::toktrie::TokenId;
use minijinja::{Environment, context, syntax::SyntaxConfig};
use serde::Deserialize;

use super::{
    files::{self, cannot_read},
    prompt::{Speaker, Turn},
    vocabulary::Vocabulary,
};
use crate::error::{Error, ErrorKind};

const NAME: &str = "chat";
/// A private-use character. Two of them around a turn's number stand for that turn's text.
const SLOT: char = '\u{F8FF}';

pub(super) struct Template {
    environment: Environment<'static>,
    start_token: String,
    end_token: String,
}

#[derive(Deserialize)]
struct TokenizerConfig {
    chat_template: Option<Templates>,
    bos_token: Option<Token>,
    eos_token: Token,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Templates {
    One(String),
    Several(Vec<Named>),
}

#[derive(Deserialize)]
struct Named {
    name: String,
    template: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Token {
    Plain(String),
    Detailed { content: String },
}

impl Templates {
    fn default_one(self) -> Option<String> {
        match self {
            Self::One(template) => Some(template),
            Self::Several(all) => Some(all.into_iter().find(|one| one.name == "default")?.template),
        }
    }
}

impl Token {
    fn spelling(self) -> String {
        let (Self::Plain(content) | Self::Detailed { content }) = self;
        content
    }
}

impl Template {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(files::TOKENIZER_CONFIG);
        let config: TokenizerConfig = files::read_json(&path)?;
        let own_file = folder.join(files::CHAT_TEMPLATE);
        let (source, path) = if own_file.exists() {
            (
                Some(fs::read_to_string(&own_file).map_err(cannot_read(&own_file))?),
                own_file,
            )
        } else {
            (config.chat_template.and_then(Templates::default_one), path)
        };
        let source = source.ok_or_else(|| {
            Error::setup("the model has no chat template; choose its instruction-tuned version")
        })?;
        Ok(Self {
            environment: compile(&source).map_err(cannot_read(&path))?,
            start_token: config.bos_token.map(Token::spelling).unwrap_or_default(),
            end_token: config.eos_token.spelling(),
        })
    }

    pub(super) fn end_token(&self) -> &str {
        &self.end_token
    }

    /// The prompt's tokens. The template sees a slot in place of each text, and special tokens are
    /// looked for before the slots are filled, so that only the template can write one.
    pub(super) fn encode(
        &self,
        turns: &[Turn],
        vocabulary: &Vocabulary,
    ) -> Result<Vec<TokenId>, Error> {
        let frame = self.render_slots(turns).map_err(|error| {
            Error::new(
                ErrorKind::BadRequest,
                "the model's chat template refused the conversation",
            )
            .with_source(error)
        })?;
        let mut tokens = Vec::new();
        let mut plain_from = 0;
        for (at, _) in frame.char_indices() {
            if at >= plain_from
                && let Some((special, length)) = vocabulary.leading_special(&frame[at..])
            {
                tokens.extend(vocabulary.encode(&fill(&frame[plain_from..at], turns))?);
                tokens.push(special);
                plain_from = at + length;
            }
        }
        tokens.extend(vocabulary.encode(&fill(&frame[plain_from..], turns))?);
        Ok(tokens)
    }

    fn render_slots(&self, turns: &[Turn]) -> Result<String, minijinja::Error> {
        let messages = turns.iter().enumerate().map(|(number, turn)| {
            let role = match turn.speaker {
                Speaker::System => "system",
                Speaker::User => "user",
                Speaker::Assistant => "assistant",
            };
            context! { role, content => format!("{SLOT}{number}{SLOT}") }
        });
        self.environment.get_template(NAME)?.render(context! {
            messages => messages.collect::<Vec<_>>(),
            add_generation_prompt => true,
            bos_token => self.start_token.as_str(),
            eos_token => self.end_token.as_str(),
        })
    }
}

/// Sets Jinja up as Hugging Face's `transformers` does, which is what templates are written for.
fn compile(source: &str) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build()?,
    );
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| {
        Err::<String, _>(minijinja::Error::new(
            minijinja::ErrorKind::InvalidOperation,
            message,
        ))
    });
    // Git on Windows, or an editor there, would otherwise change the prompt's tokens.
    let source = source.trim_start_matches('\u{FEFF}').replace("\r\n", "\n");
    environment.add_template_owned(NAME, source)?;
    Ok(environment)
}

fn fill(frame: &str, turns: &[Turn]) -> String {
    let pieces = frame.split(SLOT).enumerate().map(|(index, piece)| {
        let number = piece.parse::<usize>().ok().filter(|_| index % 2 == 1);
        number
            .and_then(|number| turns.get(number))
            .map_or(piece, |turn| &turn.text)
    });
    pieces.collect()
}
