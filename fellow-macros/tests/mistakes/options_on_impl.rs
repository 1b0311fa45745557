use renamed::command;

struct Shop;

#[command(read_only)]
impl Shop {
    /// Acts.
    #[command]
    fn act(&self) {}
}

fn main() {}
