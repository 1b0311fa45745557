//! A loaded model, which answers one request at a time. Everything here blocks.

use std::{path::Path, sync::Arc};

use super::{
    architecture::Architecture,
    constraint::{Constraint, Constraints},
    draft::Draft,
    llama::Llama,
    prompt::Turn,
    settings::Limits,
    template::Template,
    vocabulary::Vocabulary,
    worker::{Interest, model_failed},
};
use crate::{
    client::{CommandSpec, Finish, Reply, Usage},
    error::{Error, ErrorKind},
};

/// The tokens read between two checks for cancellation. From 32 on, candle would keep a third copy
/// of the weights on processors with AMX.
const BATCH: usize = 28;

/// All of a model but its weights.
pub(super) struct Description {
    pub(super) architecture: Architecture,
    template: Template,
    vocabulary: Arc<Vocabulary>,
}

pub(super) struct Engine {
    network: Network,
    template: Template,
    vocabulary: Arc<Vocabulary>,
    constraints: Constraints,
    limits: Limits,
}

struct Network {
    llama: Llama,
    /// The tokens whose keys and values the network holds.
    seen: Vec<u32>,
}

impl Description {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let architecture = Architecture::read(folder)?;
        let template = Template::read(folder)?;
        let size = architecture.vocab_size;
        let ends = architecture.end_tokens();
        let vocabulary = Arc::new(Vocabulary::read(folder, size, template.end_token(), &ends)?);
        Ok(Self {
            architecture,
            template,
            vocabulary,
        })
    }
}

impl Engine {
    pub(super) fn load(model: Description, weights: &Path, limits: Limits) -> Result<Self, Error> {
        let Description {
            architecture,
            template,
            vocabulary,
        } = model;
        let window = limits.window.min(architecture.max_position_embeddings);
        let llama = Llama::load(weights, architecture).map_err(|error| {
            let path = weights.display();
            Error::setup(format!(
                "cannot read the cached weights; delete {path} and try again"
            ))
            .with_source(error)
        })?;
        Ok(Self {
            network: Network {
                llama,
                seen: Vec::new(),
            },
            template,
            constraints: Constraints::new(vocabulary.clone())?,
            vocabulary,
            limits: Limits { window, ..limits },
        })
    }

    pub(super) fn answer(
        &mut self,
        turns: &[Turn],
        commands: &[CommandSpec],
        reply_limit: Option<usize>,
        listener: &dyn Fn(&str),
        interest: &Interest,
    ) -> Result<Reply, Error> {
        let prompt = self.encode(turns)?;
        let mut constraint = self.constraints.reply(commands)?;
        let cached = self.network.keep_prefix_of(&prompt);
        let scores = self.network.read(&prompt[cached..], interest)?;

        let budget = reply_limit
            .unwrap_or(self.limits.reply)
            .min(self.limits.window - prompt.len());
        let mut writer = Writer {
            network: &mut self.network,
            vocabulary: &self.vocabulary,
            interest,
            budget,
            written: 0,
        };
        let mut draft = Draft::new(!commands.is_empty(), listener);
        let mut finish = writer.write(&mut draft, &mut constraint, scores.clone())?;
        if draft.declines_to_call() {
            // The model's way of saying that no command fits is no answer, so ask it for words.
            writer.network.seen.truncate(prompt.len());
            draft = Draft::new(false, listener);
            finish = writer.write(&mut draft, &mut self.constraints.prose()?, scores)?;
        }
        let usage = Usage::new(prompt.len() as u64, writer.written as u64);
        Ok(Reply::new(draft.finish())
            .with_finish(finish)
            .with_usage(usage.with_cached_tokens(cached as u64)))
    }

    /// The prompt's tokens: at least one, and leaving room for at least one more.
    fn encode(&self, turns: &[Turn]) -> Result<Vec<u32>, Error> {
        let window = self.limits.window;
        let overflow = |size| {
            let message = format!("the prompt has {size}, and the window is {window} tokens");
            Error::new(ErrorKind::ContextOverflow, message)
        };
        // Tokenizing takes many times a text's size in memory, so a hopeless one is spared it.
        let bytes: usize = turns.iter().map(|turn| turn.text.len()).sum();
        if bytes > window.saturating_mul(self.vocabulary.longest_token()) {
            return Err(overflow(format!("{bytes} bytes")));
        }
        let prompt = self.template.encode(turns, &self.vocabulary)?;
        match prompt.len() {
            0 => Err(Error::new(ErrorKind::BadRequest, "the prompt is empty")),
            tokens if tokens >= window => Err(overflow(format!("{tokens} tokens"))),
            _ => Ok(prompt),
        }
    }
}

impl Network {
    /// Forgets what does not lead up to the prompt's last token, and returns how much is left.
    fn keep_prefix_of(&mut self, prompt: &[u32]) -> usize {
        let shared = self
            .seen
            .iter()
            .zip(prompt)
            .take_while(|(seen, new)| seen == new)
            .count();
        self.seen
            .truncate(shared.min(prompt.len().saturating_sub(1)));
        self.seen.len()
    }

    /// Reads more tokens, and scores those that might follow.
    fn read(&mut self, tokens: &[u32], interest: &Interest) -> Result<Vec<f32>, Error> {
        candle_core::utils::with_threadpool(|| {
            let mut state = None;
            for batch in tokens.chunks(BATCH) {
                interest.check()?;
                state = Some(
                    self.llama
                        .read(batch, self.seen.len())
                        .map_err(model_failed)?,
                );
                self.seen.extend(batch);
            }
            let state = state.ok_or_else(|| model_failed("there was nothing to read"))?;
            self.llama.scores(&state).map_err(model_failed)
        })
    }
}

/// The decoding loop of one request.
struct Writer<'a> {
    network: &'a mut Network,
    vocabulary: &'a Vocabulary,
    interest: &'a Interest,
    budget: usize,
    written: usize,
}

impl Writer<'_> {
    fn write(
        &mut self,
        draft: &mut Draft<'_>,
        constraint: &mut Constraint<'_>,
        mut scores: Vec<f32>,
    ) -> Result<Finish, Error> {
        while self.written < self.budget {
            let mut tokens = constraint.advance(&scores)?;
            tokens.truncate(self.budget - self.written);
            self.written += tokens.len();
            tokens
                .iter()
                .for_each(|&token| draft.push(self.vocabulary.bytes(token)));
            if tokens.is_empty() || draft.has_all_calls() || draft.declines_to_call() {
                return Ok(Finish::Complete);
            }
            if self.written < self.budget {
                scores = self.network.read(&tokens, self.interest)?;
            }
        }
        Ok(Finish::Length)
    }
}
