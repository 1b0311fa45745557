//! Splits a text into the terms that are compared.

use rust_stemmers::{Algorithm, Stemmer};

/// English words that say nothing about a task, in order.
#[rustfmt::skip]
const COMMON_WORDS: &[&str] = &[
    "a", "about", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been", "but", "by", "can",
    "could", "d", "did", "do", "does", "for", "from", "had", "has", "have", "he", "her", "his", "how", "i", "if",
    "in", "into", "is", "it", "its", "just", "like", "ll", "m", "me", "my", "need", "of", "on", "or", "our",
    "please", "re", "s", "she", "should", "so", "some", "t", "than", "that", "the", "their", "them", "then",
    "there", "these", "they", "this", "those", "to", "us", "ve", "want", "was", "we", "were", "what", "when",
    "where", "which", "who", "will", "with", "would", "you", "your",
];

/// The stems of a text's words. `listOpenOrders` and `list_open_orders` are three words each.
pub(super) fn terms(text: &str) -> impl Iterator<Item = String> {
    let stemmer = Stemmer::create(Algorithm::English);
    text.split(|character: char| !character.is_alphanumeric())
        .flat_map(words_in)
        .map(str::to_lowercase)
        .filter(|word| COMMON_WORDS.binary_search(&word.as_str()).is_err())
        .map(move |word| stemmer.stem(&word).into_owned())
}

fn words_in(mut run: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (word, rest) = run.split_at(first_word_length(run)?);
        run = rest;
        Some(word)
    })
}

fn first_word_length(run: &str) -> Option<usize> {
    let mut characters = run.char_indices();
    let (_, mut previous) = characters.next()?;
    for (at, current) in characters {
        // As in `HTTPServer`, and not in `URLs`.
        let lower_case_follows = || {
            let next = run[at..].chars().skip(1).take(2);
            next.filter(|next| next.is_lowercase()).count() == 2
        };
        let starts_word =
            current.is_uppercase() && (previous.is_lowercase() || lower_case_follows());
        if starts_word || is_unspaced(previous) || is_unspaced(current) {
            return Some(at);
        }
        previous = current;
    }
    Some(run.len())
}

/// Chinese and Japanese have no spaces between words, so each character counts as one.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}')
}
