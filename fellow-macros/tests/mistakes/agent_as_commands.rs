fn desk(clerk: renamed::Agent, desk: renamed::AgentBuilder) -> renamed::AgentBuilder {
    desk.commands(clerk)
}

fn main() {}
