use fellow::{Context, command};

#[fellow::input]
struct CountWordInput {
    /// Path to the file
    filepath: String,
    /// The word to count
    word: String,
}

/// The `settings` of the config file.
#[fellow::input]
struct Settings {
    ignore_case: bool,
}

/// Counts how often a given word appears in a file.
#[command(read_only)]
fn count_word(args: CountWordInput, ctx: &Context) -> anyhow::Result<String> {
    let settings: Settings = ctx.config().settings()?;
    let text = std::fs::read_to_string(&args.filepath)?;
    let count = if settings.ignore_case {
        count_whole_words(&text.to_lowercase(), &args.word.to_lowercase())
    } else {
        count_whole_words(&text, &args.word)
    };
    Ok(format!("The word '{}' appears {count} times.", args.word))
}

fn count_whole_words(text: &str, word: &str) -> usize {
    let is_whole_word = |start: usize| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    };
    text.match_indices(word)
        .filter(|(start, _)| is_whole_word(*start))
        .count()
}
