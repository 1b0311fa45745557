//! Tells from an error whether the work that gave it may have taken effect.

use std::{error::Error, fmt};

/// Among the causes of a handler's error, this says that the call may have taken effect.
///
/// It is for an error type of your own, which cannot be a
/// [`CommandError::outcome_unknown`](crate::CommandError::outcome_unknown). A timeout or a broken
/// connection among the causes says the same.
///
/// ```
/// use fellow::OutcomeUnknown;
///
/// #[derive(Debug)]
/// enum BankError {
///     Declined,
///     NoReceipt,
/// }
///
/// impl std::error::Error for BankError {
///     fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
///         match self {
///             Self::Declined => None,
///             Self::NoReceipt => Some(&OutcomeUnknown),
///         }
///     }
/// }
/// # impl std::fmt::Display for BankError {
/// #     fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { write!(f, "{self:?}") }
/// # }
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OutcomeUnknown;

impl fmt::Display for OutcomeUnknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the outcome is unknown")
    }
}

impl Error for OutcomeUnknown {}

/// What a failure says about its call's effect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Uncertainty {
    /// Nothing happened, by the handler's word.
    #[default]
    None,
    /// Its causes hold a timeout, or a connection that broke.
    Implied,
    /// The handler says that the outcome is unknown.
    Stated,
}

/// The names of timeouts and broken connections in std, tokio, hyper, tonic and most others.
const LOSSES: &[&str] = &[
    "TimedOut",
    "Timeout",
    "TimeoutError",
    "Elapsed",
    "DeadlineExceeded",
    "ConnectionReset",
    "ConnectionAborted",
    "BrokenPipe",
    "UnexpectedEof",
    "IncompleteMessage",
    "IncompleteBody",
    "SendRequest",
    "GoAway",
    "Reset",
];
/// The names for a connection that was never made, and so carried no request.
const NEVER_CONNECTED: &[&str] = &["Connect", "ConnectError", "ConnectionRefused"];

/// A cause is known by the names in its `Debug` form. A downcast would miss every version of a crate
/// but ours, and whatever `anyhow` or a transparent wrapper holds.
pub(super) fn uncertainty_of(error: &(dyn Error + 'static)) -> Uncertainty {
    let mut found = Uncertainty::None;
    for cause in std::iter::successors(Some(error), |cause| (*cause).source()) {
        let form = without_strings(&format!("{cause:#?}"));
        let names = || form.split(|c: char| !c.is_alphanumeric());
        if names().any(|name| name == "OutcomeUnknown") {
            return Uncertainty::Stated;
        }
        // A timeout that follows the name of a failure to connect is the cause of that failure.
        let mut until_connecting = names().take_while(|name| !NEVER_CONNECTED.contains(name));
        if until_connecting.any(|name| LOSSES.contains(&name)) {
            found = Uncertainty::Implied;
        } else if names().any(|name| NEVER_CONNECTED.contains(&name)) {
            break;
        }
    }
    found
}

/// A `Debug` form without the messages that it quotes, which may say anything.
fn without_strings(form: &str) -> String {
    let unescaped = form.replace("\\\\", "").replace("\\\"", "");
    let outside: Vec<_> = unescaped.split('"').step_by(2).collect();
    outside.join(" ")
}
