use renamed::{command, commands};

/// Acts.
#[command]
async fn act() -> String {
    let shared = std::rc::Rc::new(7);
    tokio::task::yield_now().await;
    shared.to_string()
}

fn main() {
    commands![act];
}
