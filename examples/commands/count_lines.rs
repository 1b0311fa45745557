#[fellow::input]
struct CountLinesInput {
    /// Path to the file
    filepath: String,
}

/// Counts the lines of a file.
#[fellow::command(read_only)]
fn count_lines(args: CountLinesInput) -> std::io::Result<String> {
    Ok(std::fs::read_to_string(&args.filepath)?
        .lines()
        .count()
        .to_string())
}
