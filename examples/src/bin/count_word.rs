//! One command, and a model that calls it. The task comes from the command line.

use fellow::{Agent, Context, command, commands};
use fellow_examples::{client, plain, show, task};

const DEFAULT_TASK: &str =
    "How often does the word 'lantern' appear in examples/data/lighthouse.txt?";

#[fellow::input]
struct CountWordInput {
    /// Path to the file
    filepath: String,
    /// The word to count
    word: String,
}

/// Counts how often a given word appears in a file.
#[command(read_only)]
fn count_word(args: CountWordInput, ctx: &Context) -> std::io::Result<String> {
    ctx.log(format!("reading {}", args.filepath));
    let text = std::fs::read_to_string(&args.filepath)?;
    let is_whole_word = |start: usize| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + args.word.len()..].starts_with(char::is_alphanumeric)
    };
    let count = text
        .match_indices(&args.word)
        .filter(|(start, _)| is_whole_word(*start))
        .count();
    Ok(format!("The word '{}' appears {count} times.", args.word))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let agent = Agent::builder(client()?)
        .commands(commands![count_word])
        .build()?;
    let outcome = show(agent.run(task().unwrap_or_else(|| DEFAULT_TASK.to_owned()))).await?;
    let answer = plain(outcome.finished()?);
    println!(
        "{}",
        answer.split_whitespace().collect::<Vec<_>>().join(" ")
    );
    Ok(())
}
