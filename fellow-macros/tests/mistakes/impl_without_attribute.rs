use renamed::command;

struct Shop;

impl Shop {
    /// Acts.
    #[command]
    fn act(&self) {}
}

fn main() {}
