use renamed::{command, commands};

#[derive(renamed::serde::Deserialize, old_schemars::JsonSchema)]
#[serde(crate = "renamed::serde")]
#[schemars(crate = "old_schemars")]
struct Input {
    text: String,
}

/// Acts.
#[command]
fn act(args: Input) -> String {
    args.text
}

fn main() {
    commands![act];
}
