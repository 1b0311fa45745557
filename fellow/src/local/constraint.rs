//! Chooses each next token among those that a grammar allows.
//!
//! This drives llguidance's parser directly, because its `Matcher` and `TokenParser` install a
//! process-wide panic hook.

use std::sync::Arc;

use llguidance::{
    Logger,
    api::{GrammarInit, ParserLimits, TopLevelGrammar},
    earley::{Parser, SlicedBiasComputer},
    toktrie::{TokEnv, TokenId},
};

use super::{
    grammar::{self, Patterns},
    vocabulary::Vocabulary,
    worker::model_failed,
};
use crate::{
    client::CommandSpec,
    error::{BoxError, Error},
};

/// Compiles grammars for one vocabulary.
pub(super) struct Constraints {
    vocabulary: Arc<Vocabulary>,
    masks: SlicedBiasComputer,
}

/// The state of one reply within its grammar.
pub(super) struct Constraint<'a> {
    shared: &'a Constraints,
    parser: Parser,
}

impl Constraints {
    pub(super) fn new(vocabulary: Arc<Vocabulary>) -> Result<Self, Error> {
        let environment: TokEnv = vocabulary.clone();
        let masks = SlicedBiasComputer::new(&environment, &[]).map_err(model_failed)?;
        Ok(Self { vocabulary, masks })
    }

    /// Allows text, and calls of these commands.
    pub(super) fn reply(&self, commands: &[CommandSpec]) -> Result<Constraint<'_>, Error> {
        if commands.is_empty() {
            return self.compile(grammar::ANY_TEXT).map_err(model_failed);
        }
        let calls: Result<Vec<_>, _> = commands.iter().map(|command| self.call(command)).collect();
        self.compile(&grammar::text_or_calls(&calls?))
            .map_err(model_failed)
    }

    /// Allows only an answer in words.
    pub(super) fn prose(&self) -> Result<Constraint<'_>, Error> {
        self.compile(grammar::PROSE).map_err(model_failed)
    }

    /// A pattern that looks around cannot be compiled, and is left to the command's validation.
    fn call(&self, command: &CommandSpec) -> Result<String, Error> {
        let checked = |patterns| {
            let call = grammar::call(command, patterns);
            self.compile(&format!("start: {call}")).map(|_| call)
        };
        checked(Patterns::Enforced)
            .or_else(|_| checked(Patterns::Ignored))
            .map_err(|error| {
                let name = command.name();
                Error::setup(format!(
                    "the embedded model cannot follow the schema of `{name}`"
                ))
                .with_source(error)
            })
    }

    fn compile(&self, lark: &str) -> Result<Constraint<'_>, BoxError> {
        let environment: TokEnv = self.vocabulary.clone();
        let limits = ParserLimits::default();
        let grammar = GrammarInit::Serialized(TopLevelGrammar::from_lark(lark.to_owned()));
        let silent = &mut Logger::new(0, 0);
        let grammar = grammar.to_cgrammar(
            Some(environment.clone()),
            silent,
            limits.clone(),
            Vec::new(),
        )?;
        let parser = Parser::new(environment, grammar, limits, Arc::default())?;
        Ok(Constraint {
            shared: self,
            parser,
        })
    }
}

impl Constraint<'_> {
    /// Takes the best-scored token that is allowed, then the tokens that must follow it, which
    /// the model can read in one batch. None means that the reply is over.
    pub(super) fn advance(&mut self, scores: &[f32]) -> Result<Vec<TokenId>, Error> {
        let vocabulary = &self.shared.vocabulary;
        let pending = self.parser.force_bytes().to_vec();
        let mut allowed = self.parser.compute_bias(&self.shared.masks, &pending);
        if let Some(error) = self.parser.get_error() {
            return Err(model_failed(error.message()));
        }
        let may_end = pending.is_empty() && self.parser.is_accepting();
        vocabulary
            .ends()
            .iter()
            .for_each(|&end| allowed.set(end as usize, may_end));

        let best = (0..)
            .zip(scores)
            .filter(|&(token, _)| allowed.is_allowed(token))
            .max_by(|(_, a), (_, b)| a.total_cmp(b));
        let (best, _) = best.ok_or_else(|| model_failed("no token fits the command's schema"))?;
        if vocabulary.ends().contains(&best) {
            return Ok(Vec::new());
        }
        self.take(best)?;
        let forced = self.forced()?;
        forced.iter().try_for_each(|&token| self.take(token))?;
        Ok([vec![best], forced].concat())
    }

    fn forced(&mut self) -> Result<Vec<TokenId>, Error> {
        let vocabulary = &self.shared.vocabulary;
        let Ok(text) = str::from_utf8(self.parser.force_bytes()) else {
            return Ok(Vec::new());
        };
        let mut tokens = vocabulary.encode(text)?;
        // The model chooses the last one, which it may want to join with what comes next.
        tokens.pop();
        // Some tokenizers put a space before any text.
        let spelled: Vec<u8> = tokens
            .iter()
            .flat_map(|&id| vocabulary.bytes(id))
            .copied()
            .collect();
        Ok(if text.as_bytes().starts_with(&spelled) {
            tokens
        } else {
            Vec::new()
        })
    }

    fn take(&mut self, token: TokenId) -> Result<(), Error> {
        let bytes = self.shared.vocabulary.bytes(token);
        self.parser
            .apply_token(bytes, token)
            .map(drop)
            .map_err(model_failed)
    }
}
