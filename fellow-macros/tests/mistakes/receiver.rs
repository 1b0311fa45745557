struct Robot;

impl Robot {
    /// Acts.
    #[renamed::command]
    fn act(&self) {}
}

fn main() {
    Robot.act();
}
