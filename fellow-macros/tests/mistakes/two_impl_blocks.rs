use renamed::command;

struct Shop;

#[command]
impl Shop {
    /// Buys.
    #[command]
    fn buy(&self) {}
}

#[command]
impl Shop {
    /// Sells.
    #[command]
    fn sell(&self) {}
}

fn main() {}
