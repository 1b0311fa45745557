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
    text.split(|character: char| !character.is_alphanumeric() && !is_thai_tone(character))
        .flat_map(words_in)
        .map(str::to_lowercase)
        .filter(|word| COMMON_WORDS.binary_search(&word.as_str()).is_err())
        .flat_map(move |word| terms_of(&word, &stemmer))
}

/// Only English endings are known, so a word in another script also counts by its pieces, which
/// stay the same when something is joined to it.
fn terms_of(word: &str, stemmer: &Stemmer) -> Vec<String> {
    let Some(length) = word.chars().find_map(piece_length) else {
        return vec![stemmer.stem(word).into_owned()];
    };
    let letters: Vec<char> = word.chars().collect();
    let mut terms: Vec<String> = letters.windows(length).map(String::from_iter).collect();
    // A short word, such as a Korean one of one syllable, starts each of its longer forms.
    terms.push(letters.iter().take(length - 1).collect());
    terms
}

/// How many characters of this script say about as much as a short stem. `None` for Latin letters,
/// and for the scripts in which each character is a term.
fn piece_length(character: char) -> Option<usize> {
    match character {
        '\u{AC00}'..='\u{D7A3}' => Some(2),
        ..='\u{36F}' | '\u{1E00}'..='\u{1EFF}' => None,
        _ if is_unspaced(character) => None,
        _ => Some(3),
    }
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

/// These marks stand within words, and Unicode does not count them as letters.
fn is_thai_tone(character: char) -> bool {
    matches!(character, '\u{E47}'..='\u{E4C}')
}

/// Chinese and Japanese have no spaces between words, so each character counts as one.
fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30FF}' | '\u{3400}'..='\u{9FFF}')
}
