fn list(clerk: renamed::Agent) {
    renamed::commands![clerk.into_command("clerk", "Helps.")];
}

fn main() {}
