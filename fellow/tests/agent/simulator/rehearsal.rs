//! Rehearses whatever a scenario has left, in a world of its own in which nothing may happen.

use fellow::{Conversation, testing::Rehearsal};

use super::{agents::root_agent, judge::Rule, scenario::Payer, trace::Trace, world::World};

pub(super) async fn rehearse(chat: &Conversation, payers: &[Payer], world: &World) {
    let untouched = World::new(world.scenario.clone(), Trace::default());
    let candidate = root_agent(&untouched, payers);
    let before = chat.timeline().to_string();
    let report = Rehearsal::new(move |chat| candidate.resume(chat))
        .run(chat)
        .await;

    let fail = |details: String| world.fail(Rule::HarmlessRehearsals, details);
    match report {
        Ok(report) if untouched.state().has_run_a_handler() => {
            fail(format!("a handler ran: {report}"))
        }
        Ok(_) if chat.timeline().to_string() != before => {
            fail("it changed the conversation".into())
        }
        Ok(_) => {}
        Err(_) if chat.timeline().steps() == 0 => {}
        Err(error) => fail(error.to_string()),
    }
    if let Some(violation) = untouched.state().judge.violation() {
        fail(format!("{violation:?}"));
    }
}
