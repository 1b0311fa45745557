#[renamed::input]
struct Input {
    value: chrono::NaiveDate,
}

fn main() {}
