//! Whether a call has the consent that it needs, and what to ask a person if it has not.

use super::{
    check::Checked,
    edit,
    findings::{Asking, Findings},
    telling,
};
use crate::journal::{Approved, CallState, Doubt, OPEN_IN_THE_ORIGINAL, Question, Stage};

/// The ways in which a call could repeat something.
pub(super) struct Risks<'a> {
    /// Each with whether it is of an equal call.
    pub(super) doubts: &'a [(&'a Doubt, bool)],
    /// Whether the conversation's original may carry out the same call.
    pub(super) is_copied: bool,
}

impl Risks<'_> {
    fn questions(&self) -> Vec<String> {
        let mut questions = Vec::new();
        if !self.doubts.is_empty() {
            questions.push(telling::question_about(self.doubts));
        }
        if self.is_copied {
            questions.push(OPEN_IN_THE_ORIGINAL.to_owned());
        }
        questions
    }

    fn were_shown(&self, call: &CallState, approval: &Approved) -> bool {
        let was_shown =
            |(doubt, _): &(&Doubt, bool)| call.doubts_shown.contains(&doubt.effect.node.index);
        self.doubts.iter().all(was_shown)
            && (!self.is_copied || approval.shown.repeats_unknown_outcome())
    }
}

/// The question that must be answered before the call, as it now stands, may run.
pub(super) fn missing(
    call: &CallState,
    checked: &Checked,
    risks: &Risks<'_>,
    findings: &Findings,
) -> Option<Question> {
    let invocation = &checked.invocation;
    // The policies had their say before a call started.
    let of_policies = if call.start.is_some() {
        &[]
    } else {
        &checked.questions[..]
    };
    let of_risks = risks.questions();
    let has_none = of_policies.is_empty() && of_risks.is_empty();
    let problem = match &call.stage {
        Stage::Approved(approval) if !risks.were_shown(call, approval) => {
            Some("it could repeat an earlier call that the approval did not name".to_owned())
        }
        _ if findings.asking == Asking::Approved => return None,
        _ if checked.problem.is_some() => checked.problem.clone(),
        Stage::Approved(approval) => Some(objection(approval, checked, of_policies)?.to_owned()),
        // The gate alone had asked, and its doubts have ended since.
        Stage::Asked(_) if has_none && call.is_asked_for_doubts_alone => return None,
        Stage::Asked(_) => None,
        _ if has_none => return None,
        _ => None,
    };
    let reason = match call.stage.shown() {
        // A call that was asked about is not let through only because no policy asks any more.
        Some(shown) if has_none => shown.reason().to_owned(),
        _ => [of_policies, &of_risks].concat().join("\n"),
    };
    let mut question = Question {
        id: call.node.id.clone(),
        arguments: invocation.arguments().to_string(),
        reason,
        edited: None,
        problem,
        repeats_unknown_outcome: !of_risks.is_empty(),
        doubts: risks
            .doubts
            .iter()
            .map(|(doubt, _)| doubt.id().to_owned())
            .collect(),
        for_doubts_alone: of_policies.is_empty() && !risks.is_copied && !risks.doubts.is_empty(),
        in_background: checked.is_for_background && findings.can_wait,
        expires_in: checked.expires_in,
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
