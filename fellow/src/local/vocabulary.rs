//! Turns text into tokens and back.

use std::{collections::HashMap, path::Path};

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenId, TokenizerEnv};
use serde_json::Value;
use tokenizers::Tokenizer;

use super::{
    files::{self, cannot_read},
    worker::model_failed,
};
use crate::error::Error;

/// A model's tokens.
pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    special: HashMap<String, TokenId>,
}

impl Vocabulary {
    /// `size` is the number of tokens that the model scores. It ends a reply with `end`, or with
    /// any of `other_ends`.
    pub(super) fn read(
        folder: &Path,
        size: usize,
        end: &str,
        other_ends: &[TokenId],
    ) -> Result<Self, Error> {
        let path = folder.join(files::TOKENIZER);
        let json: Value = files::read_json(&path)?;
        let mut tokenizer = Tokenizer::from_file(&path).map_err(cannot_read(&path))?;
        // Despite its name, this makes the spelling of a special token ordinary text.
        tokenizer.set_encode_special_tokens(true);
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(cannot_read(&path))?;

        let mut words =
            llguidance::token_bytes_from_tokenizer_json(&json).map_err(cannot_read(&path))?;
        if words.len() > size {
            return Err(cannot_read(&path)("it has more tokens than the model"));
        }
        words.resize(size, Vec::new());
        let end = tokenizer
            .token_to_id(end)
            .filter(|&id| (id as usize) < size);
        let end = end.ok_or_else(|| cannot_read(&path)("it lacks the model's `eos_token`"))?;
        let mut ends = vec![end];
        ends.extend(other_ends.iter().filter(|&&id| (id as usize) < size));
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, end), &words).with_eos_tokens(&ends);

        let added = tokenizer.get_added_tokens_decoder().into_iter();
        let special = added.filter(|(_, token)| token.special && !token.content.is_empty());
        let special = special.map(|(id, token)| (token.content, id)).collect();
        Ok(Self {
            tokenizer,
            trie,
            special,
        })
    }

    /// The tokens of plain text. None of them is special, whatever the text spells.
    pub(super) fn encode(&self, text: &str) -> Result<Vec<TokenId>, Error> {
        Ok(self
            .tokenizer
            .encode_fast(text, false)
            .map_err(model_failed)?
            .get_ids()
            .to_vec())
    }

    /// The special token that `text` starts with, and the length of its spelling.
    pub(super) fn leading_special(&self, text: &str) -> Option<(TokenId, usize)> {
        let found = self
            .special
            .iter()
            .filter(|(spelling, _)| text.starts_with(*spelling));
        found
            .map(|(spelling, &id)| (id, spelling.len()))
            .max_by_key(|&(_, length)| length)
    }

    pub(super) fn bytes(&self, token: TokenId) -> &[u8] {
        self.trie.token(token)
    }

    pub(super) fn longest_token(&self) -> usize {
        self.trie.max_token_len()
    }

    pub(super) fn ends(&self) -> &[TokenId] {
        self.trie.eos_tokens()
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<TokenId> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            self.encode(text)
                .unwrap_or_else(|_| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
