use renamed::command;

struct Shop;

#[command]
impl Shop {
    /// Acts.
    #[command]
    fn act(self) {}
}

fn main() {}
