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
        text.to_lowercase()
            .matches(&args.word.to_lowercase())
            .count()
    } else {
        text.matches(&args.word).count()
    };
    Ok(format!("The word '{}' appears {count} times.", args.word))
}
