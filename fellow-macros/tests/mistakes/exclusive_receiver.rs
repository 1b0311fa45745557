use renamed::command;

struct Shop;

#[command]
impl Shop {
    /// Acts.
    #[command]
    fn act(&mut self) {}
}

fn main() {}
