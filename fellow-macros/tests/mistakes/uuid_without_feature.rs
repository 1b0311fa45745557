#[renamed::input]
struct Input {
    value: Option<uuid::Uuid>,
}

fn main() {}
