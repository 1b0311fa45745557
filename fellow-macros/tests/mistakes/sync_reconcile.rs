use renamed::command;

#[renamed::input]
struct Input {
    text: String,
}

fn find(_args: Input) -> std::io::Result<Option<String>> {
    Ok(None)
}

/// Acts.
#[command(reconcile = find)]
async fn act(_args: Input) {}

fn main() {}
