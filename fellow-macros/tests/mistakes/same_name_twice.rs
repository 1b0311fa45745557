use renamed::command;

struct Shop;

#[command]
impl Shop {
    /// Acts.
    #[command]
    fn act(&self) {}

    /// Acts too.
    #[command(name = "act")]
    fn other(&self) {}
}

fn main() {}
