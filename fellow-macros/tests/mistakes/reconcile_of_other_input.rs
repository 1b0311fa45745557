use renamed::command;

#[renamed::input]
struct Input {
    text: String,
}

async fn find(_id: u32) -> std::io::Result<Option<String>> {
    Ok(None)
}

/// Acts.
#[command(reconcile = find)]
async fn act(_args: Input) {}

fn main() {}
