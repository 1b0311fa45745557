//! Whether a call has the consent that it needs, and what to ask a person if it has not.

use super::{
    check::Checked,
    edit,
    findings::{Asking, Findings},
};
use crate::journal::{Approved, CallState, Question, Stage, Unsettled};

/// The question that must be answered before the call, as it now stands, may run.
pub(super) fn missing(
    call: &CallState,
    checked: &Checked,
    unknown: &[&Unsettled],
    findings: &Findings,
) -> Option<Question> {
    if findings.asking == Asking::Approved {
        return None;
    }
    let invocation = &checked.invocation;
    let mut questions = checked.questions.clone();
    questions.extend(unknown.iter().map(|earlier| {
        format!(
            "An earlier call to `{}` with the same arguments ({}) was cut short. Its outcome is \
             unknown, so it may have taken effect. Run it again?",
            invocation.name(),
            earlier.node.id
        )
    }));
    let problem = match &call.stage {
        _ if checked.problem.is_some() => checked.problem.clone(),
        Stage::Approved(approval) => Some(objection(approval, checked, &questions)?.to_owned()),
        Stage::Asked(_) => None,
        _ if questions.is_empty() => return None,
        _ => None,
    };
    let reason = match call.stage.shown() {
        // A call that was asked about is not let through only because no policy asks any more.
        Some(shown) if questions.is_empty() => shown.reason().to_owned(),
        _ => questions.join("\n"),
    };
    let is_the_root_models = findings.can_wait && call.node.parent.is_none();
    let mut question = Question {
        id: call.node.id.clone(),
        arguments: invocation.arguments().to_string(),
        reason,
        edited: None,
        problem,
        repeats_unknown_outcome: !unknown.is_empty(),
        in_background: call.in_background || checked.is_for_background && is_the_root_models,
    };
    if checked.is_edited {
        question.edited = Some(invocation.json().to_owned());
    }
    Some(question)
}

/// Why an approval of the call that was shown does not cover the call as it now stands.
fn objection(approval: &Approved, now: &Checked, questions: &[String]) -> Option<&'static str> {
    let shown = &approval.shown;
    let arguments = now.invocation.arguments();
    if now.has_unseen_default || approval.arguments.is_none() && shown.arguments() != arguments {
        return Some("its arguments or their defaults have changed since it was approved");
    }
    // If a manager changes 500 to 50, the question "Pay 500?" becomes "Pay 50?", which is answered.
    let requoted = edit::requote(shown.reason(), shown.arguments(), arguments);
    let was_asked = |question: &String| {
        let lines = format!("\n{question}\n");
        let asked = [shown.reason(), &requoted];
        asked
            .iter()
            .any(|asked| format!("\n{asked}\n").contains(&lines))
    };
    if !questions.iter().all(was_asked) {
        return Some("there is a question that the approval did not answer");
    }
    None
}
